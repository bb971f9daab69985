// Packet handlers that a higher folder registers, between two endpoints without any communicator.
#include "core/endpoint/packets.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

constexpr auto question = static_cast<std::uint8_t>(PacketKind::first_free);
constexpr std::uint8_t answer = question + 1;
constexpr std::uint8_t unknown = question + 2;

std::vector<std::uint64_t> answers;
bool declines = false;

bool on_question(Endpoint& endpoint, const Packet& packet) {
  if (declines) return false;
  const std::uint64_t square = packet.envelope.first * packet.envelope.first;
  endpoint.sender().queue_reply(net::find_card(packet.from), {0, 0, answer},
                                std::as_bytes(std::span(&square, 1)));
  return true;
}

bool on_answer(Endpoint& /*endpoint*/, const Packet& packet) {
  answers.push_back(packet.payload_as<std::uint64_t>().value_or(0));
  return true;
}

class Packets : public testing::Test {
 protected:
  Packets() {
    answers.clear();
    declines = false;
    register_packet_handler(PacketKind{question}, on_question);
    register_packet_handler(PacketKind{answer}, on_answer);
    net::TransportOptions options;
    options.transports.add(net::TransportId::thread);
    transports.start_devices(options, {}, {});
    for (auto* endpoint : {&asker, &server}) {
      net::TransportFailures failures;
      *endpoint =
          std::make_unique<Endpoint>(transports, transports.open(0, failures), 0, false, nullptr);
      cards.push_back(remember_card((*endpoint)->card()));
    }
  }

  void send(std::uint8_t kind, std::uint64_t number) {
    const auto went = [&] {
      const Endpoint::Guard guard(asker->lock());
      return asker->peers().get(cards[1]).emit({number, 0, kind}, 0, [](std::span<std::byte>) {});
    };
    while (!went()) server->progress_fully(true);
  }

  void settle() {
    for (bool worked = true; worked;) {
      worked = server->progress_fully(true);
      worked |= asker->progress_fully(true);
    }
  }

  net::Transports transports;
  std::vector<net::Contact> cards;
  std::unique_ptr<Endpoint> asker, server;
};

TEST_F(Packets, RepliesWaitForRoomAndKeepTheirOrder) {
  std::vector<std::uint64_t> squares;
  for (std::uint64_t i = 0; i < 10'000; ++i) {
    send(question, i);
    squares.push_back(i * i);
  }
  EXPECT_FALSE(server->sender().idle());
  settle();
  EXPECT_EQ(answers, squares);
  EXPECT_TRUE(server->sender().idle());
}

TEST_F(Packets, ADeclinedOneComesAgain) {
  declines = true;
  send(question, 3);
  settle();
  EXPECT_TRUE(answers.empty());
  declines = false;
  settle();
  EXPECT_EQ(answers, std::vector<std::uint64_t>{9});
}

TEST_F(Packets, AnUnknownKindIsDropped) {
  send(unknown, 1);
  send(question, 2);
  settle();
  EXPECT_EQ(answers, std::vector<std::uint64_t>{4});
}

}  // namespace
}  // namespace mpix::core
