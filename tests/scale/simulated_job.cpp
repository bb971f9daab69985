// Makes up the other processes' cards and messages.
#include "tests/scale/simulated_job.hpp"

#include <deque>
#include <numeric>
#include <random>

#include "core/collectives/sized_messages.hpp"
#include "core/collectives/wire.hpp"
#include "core/models/caller_info.hpp"
#include "net/card_table.hpp"
#include "net/local/segment.hpp"
#include "net/verbs/port_address.hpp"

namespace mpix::simulation {
namespace {

using Bytes = std::vector<std::byte>;

Bytes made_up_cards(int number) {
  const net::Process process{number};
  std::mt19937 random(number);
  net::verbs::PortAddress address;
  for (net::verbs::RailAddress& rail : address.rails) {
    for (std::uint8_t& byte : rail.location.gid) byte = random();
    rail.location.fabric = net::verbs::Fabric::roce_v2;
    rail.queue_pair = random() % 100'000;
  }
  net::local::MailboxAddress mailbox;
  net::CardTable::Packer packer;
  for (std::uint32_t index = 0; index < endpoints_in_process; ++index) {
    net::Card card{make_address(process, index + 1), process, net::TransportSet::all(), index / 64,
                   index / 8};
    mailbox.index = index % net::local::Segment::mailbox_count;
    if (mailbox.index == 0) mailbox.segment = {random(), number, mailbox.segment.descriptor + 1};
    card.set_port_address<net::TransportId::thread>(mailbox);
    for (net::verbs::RailAddress& rail : address.rails) rail.queue_pair += 1 + random() % 3;
    address.queue_key = random();
    address.key = random();
    set_address(card, address);
    const core::Identity identity =
        index == 0 ? core::identity_of(process) : core::identity_of(card.address);
    packer.add(card, static_cast<std::uint64_t>(identity));
  }
  return packer.finish();
}

struct Direction {
  void count(int rank) {
    ++messages;
    partners += std::exchange(latest, rank) != rank ? 1 : 0;
  }

  int latest = -1;
  int partners = 0;
  long messages = 0;
};

std::mutex mutex;
std::map<int, std::deque<Bytes>> scripts;
std::map<std::pair<const core::Endpoint*, bool>, Direction> directions;

// Counts the message if so.
bool is_remote(const core::Communicator& communicator, int rank, bool sends) {
  if (process_of(communicator.peers().address(rank)) == net::Process{0}) return false;
  const std::lock_guard lock(mutex);
  directions[{&communicator.endpoint(), sends}].count(rank);
  return true;
}

Bytes next_message(int source, std::size_t room) {
  const std::lock_guard lock(mutex);
  const auto scripted = scripts.find(source);
  if (scripted == scripts.end()) return Bytes(room);
  Bytes message = std::move(scripted->second.front());
  scripted->second.pop_front();
  if (scripted->second.empty()) scripts.erase(scripted);
  return message;
}

}  // namespace

SimulatedParent::SimulatedParent(int processes) {
  size = processes;
  identity = core::identity_of(net::Process{0});
  for (int process = 0; process < processes; ++process) cards_.push_back(made_up_cards(process));
}

// A creation gathers infos, then cards, and then statuses.
Bytes SimulatedParent::gather(std::span<const std::byte> own, std::span<const int> sizes) const {
  Bytes all;
  all.reserve(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}));
  const auto append = [&](std::span<const std::byte> part) {
    all.insert(all.end(), part.begin(), part.end());
  };
  append(own);
  for (int process = 1; process < size; ++process) {
    if (gathers_ > 0) {
      append(gathers_ == 1 ? cards_[process] : own);
      continue;
    }
    core::CallerInfo info;
    std::memcpy(&info, own.data(), sizeof info);
    info.process = info.node = net::Process{process};
    info.identity = core::identity_of(info.process);
    info.card_bytes = static_cast<int>(cards_[process].size());
    append(std::as_bytes(std::span(&info, 1)));
  }
  ++gathers_;
  return all;
}

void script(int source, std::span<const std::byte> message) {
  scripts[source].emplace_back(message.begin(), message.end());
}

void script_sized(int source, std::span<const std::byte> message) {
  core::collectives::SizedHead head(core::bytes_at(message.data(), message.size()));
  script(source, {head.filled().origin, head.filled().count});
  if (!head.holds_all()) script(source, message);
}

Traffic take_traffic() {
  Traffic traffic;
  for (const auto& entry : std::exchange(directions, {})) {
    traffic.rounds = std::max(traffic.rounds, entry.second.partners);
    traffic.messages += entry.second.messages;
  }
  return traffic;
}

}  // namespace mpix::simulation

namespace mpix::core::collectives {

Pending send_part(Communicator& communicator, const Buffer& data, const Partner& to) {
  if (simulation::is_remote(communicator, to.rank, true)) return {};
  return Pending(try_send(communicator, data, to));
}

// The endpoint sends the made-up message to itself, so that the receive has a real outcome.
Pending receive_part(Communicator& communicator, const Buffer& into, const Partner& from) {
  if (!simulation::is_remote(communicator, from.rank, false))
    return Pending(start_receive(communicator, into, from));
  const Partner self{communicator.rank(), 0};
  const std::vector<std::byte> message = simulation::next_message(from.rank, into.bytes());
  Pending received(start_receive(communicator, into, self));
  const auto send = [&]() -> Task {
    Pending sent(try_send(communicator, bytes_at(message.data(), message.size()), self));
    co_await sent;
  };
  run(communicator, send());
  return received;
}

}  // namespace mpix::core::collectives
