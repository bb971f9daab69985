// Large and synchronous messages between two endpoints, which the test polls one at a time.
#include <gtest/gtest.h>

#include <random>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

struct Anyone final : Client {
  bool awaits(int /*source*/, net::Address /*peer*/) const override { return true; }
  void strike_peers(std::unordered_set<net::Address>& /*addresses*/) const override {}
};

struct Side {
  explicit Side(net::Transports& transports) {
    net::TransportFailures failures;
    endpoint =
        std::make_unique<Endpoint>(transports, transports.open(0, failures), 0, false, nullptr);
    card = remember_card(endpoint->card());
  }

  Request& request(Request::Kind kind, std::vector<char>& bytes) {
    Request& made = endpoint->requests().create(kind, client, Request::State::pending);
    made.key = {Context{16}, 0, 0};
    endpoint->requests().set_region(made, bytes_at(bytes.data(), bytes.size()));
    return made;
  }
  Request& send(std::vector<char>& bytes, const Side& to) {
    const Endpoint::Guard guard(endpoint->lock());
    Request& made = request(Request::Kind::send, bytes);
    endpoint->sender().start(made, endpoint->peers().get(to.card), true);
    return made;
  }
  Request& receive(std::vector<char>& bytes) {
    const Endpoint::Guard guard(endpoint->lock());
    Request& made = request(Request::Kind::receive, bytes);
    endpoint->matcher().post(made);
    return made;
  }

  void poll() const { endpoint->progress_fully(true); }
  bool completes_alone(const Request& request) const {
    for (int polls = 0; polls < 100000 && !request.complete(); ++polls) poll();
    return request.complete();
  }

  Anyone client;
  std::unique_ptr<Endpoint> endpoint;
  net::Contact card;
};

class Transfers : public testing::Test {
 protected:
  net::Transports& started() {
    net::TransportOptions options;
    options.transports.add(net::TransportId::thread);
    transports.start_devices(options, {}, {});
    return transports;
  }

  // Enough messages of one size for the tuner to try every method.
  template <class Test>
  void for_each_method(std::size_t bytes, Test test) {
    for (char round = 1; round < 20 && !HasFailure(); ++round) {
      std::vector<char> out(bytes, round), in(bytes);
      Request& receive = receiver.receive(in);
      test(sender.send(out, receiver), receive, out);
      EXPECT_TRUE(in == std::vector<char>(bytes, round));
    }
  }

  // Small synchronous messages make packets go both ways.
  void earn_rings() {
    for (int turn = 0; turn < 2; ++turn) {
      for_each_method(8, [&](Request& send, Request& receive, std::vector<char>&) {
        EXPECT_TRUE(receiver.completes_alone(receive) && sender.completes_alone(send));
      });
    }
  }

  net::Transports transports;
  Side sender{started()};
  Side receiver{transports};
};

TEST_F(Transfers, TheReceiverFinishesWithoutTheSender) {
  for (const std::size_t bytes : {0, 8, 5000, 16384, 20011, 70001, 600000}) {
    for_each_method(bytes, [&](Request& send, Request& receive, std::vector<char>&) {
      EXPECT_TRUE(receiver.completes_alone(receive)) << bytes;
      EXPECT_FALSE(send.complete());
      EXPECT_TRUE(sender.completes_alone(send));
    });
  }
}

TEST_F(Transfers, TheSenderCopiesIntoAPostedReceiveAndWaitsForNothing) {
  for_each_method(70001, [&](Request& send, Request& receive, std::vector<char>& out) {
    receiver.poll();
    EXPECT_TRUE(sender.completes_alone(send));
    out.assign(out.size(), 0);
    EXPECT_TRUE(receiver.completes_alone(receive));
  });
}

TEST_F(Transfers, AMiddleSizeFollowsItsRtsWhole) {
  earn_rings();
  for_each_method(20011, [&](Request& send, Request& receive, std::vector<char>& out) {
    out.assign(out.size(), 0);
    receiver.poll();
    EXPECT_TRUE(receive.complete());
    sender.poll();
    EXPECT_TRUE(send.complete());
  });
}

TEST_F(Transfers, ALateReceiverDropsTheHeadAndStillFinishesAlone) {
  earn_rings();
  for (char round = 1; round < 20; ++round) {
    std::vector<char> out(20011, round), in(out.size());
    Request& send = sender.send(out, receiver);
    receiver.poll();
    sender.poll();
    EXPECT_FALSE(send.complete());
    EXPECT_TRUE(receiver.completes_alone(receiver.receive(in)));
    EXPECT_TRUE(in == out);
    EXPECT_TRUE(sender.completes_alone(send));
  }
}

TEST_F(Transfers, TheReceiverFinishesWhatTheSenderLeft) {
  std::vector<char> out(5 << 20, 1), in(out.size());
  Request& receive = receiver.receive(in);
  Request& send = sender.send(out, receiver);
  receiver.poll();
  sender.poll();
  ASSERT_FALSE(send.complete());
  EXPECT_TRUE(receiver.completes_alone(receive));
  EXPECT_TRUE(in == out);
  EXPECT_TRUE(sender.completes_alone(send));
}

TEST_F(Transfers, ManyMessagesBothWaysSurviveAnyOrderOfPollsAndTruncation) {
  std::mt19937 random;
  for (int round = 0; round < 20; ++round) {
    std::vector<std::vector<char>> outs(24), ins(outs.size());
    std::vector<Request*> requests;
    const auto poll = [&] { (random() % 2 == 0 ? sender : receiver).poll(); };
    for (std::size_t i = 0; i < outs.size(); ++i) {
      outs[i].assign(random() % 50000, static_cast<char>(i + 1));
      ins[i].resize(i % 4 == 0 ? random() % 200 : outs[i].size());
      Side& from = random() % 2 == 0 ? sender : receiver;
      Side& to = &from == &sender ? receiver : sender;
      requests.push_back(&from.send(outs[i], to));
      if (random() % 3 == 0) poll();
      requests.push_back(&to.receive(ins[i]));
    }
    for (const Request* request : requests) {
      for (int polls = 0; !request->complete(); ++polls, poll()) ASSERT_LT(polls, 1000000);
    }
    for (std::size_t i = 0; i < outs.size(); ++i) {
      outs[i].resize(ins[i].size());
      ASSERT_TRUE(ins[i] == outs[i]) << "round " << round << ", message " << i;
    }
  }
}

}  // namespace
}  // namespace mpix::core
