// The rig's traffic and its checks.
#include "tests/verbs/rig.hpp"

#include <sched.h>

#include <cstring>

#include "tests/verbs/shortage.hpp"

namespace mpix::net::verbs {
namespace {

using Clock = std::chrono::steady_clock;

// Around the inline limits, the fragments' sizes, and the largest.
constexpr std::array sizes{0,   8,   9, 16,   17,   1,    48,   49, 128,  129,
                           896, 897, 8, 1024, 1025, 3968, 3969, 8,  8191, 8192};

}  // namespace

std::span<const std::byte> pattern(std::size_t number, std::size_t bytes) {
  static std::vector<std::byte> noise;
  for (std::size_t i = noise.size(); i < bytes + 251; ++i) {
    noise.push_back(static_cast<std::byte>(i * 2654435761U >> 13));
  }
  return {noise.data() + number % 251, bytes};
}

bool Node::deliver(Address from, const Envelope& envelope, std::span<const std::byte> payload) {
  if (declines.contains(from)) return false;
  const Shortage::Exposure own_allocations(false);
  const std::uint64_t number = received[from]++;
  EXPECT_EQ(envelope.first, number);
  EXPECT_EQ(envelope.second, payload.size());
  EXPECT_EQ(envelope.kind, number % 128);
  EXPECT_EQ(std::memcmp(payload.data(), pattern(number, payload.size()).data(), payload.size()), 0);
  return true;
}

void Node::fetched(void* cookie, bool succeeded) {
  EXPECT_TRUE(fetches.emplace(cookie, succeeded).second);
}

void Node::lost(Address /*peer*/, const std::string& reason) { losses += reason; }

PortReport Node::report() const {
  PortReport report;
  port->report(report);
  return report;
}

bool Node::try_send(const Node& peer, std::optional<std::size_t> bytes) {
  const std::uint64_t number = sent[peer.card->address];
  const std::size_t size = bytes.value_or(sizes[number % sizes.size()]);
  std::byte* room = nullptr;
  Shortage::attempt([&] { room = link(peer).reserve(size); });
  if (room == nullptr) return false;
  std::memcpy(room, pattern(number, size).data(), size);
  Link& to_peer = link(peer);
  {
    const Shortage::Exposure commit_does_not_throw(true);
    to_peer.commit({number, size, static_cast<std::uint8_t>(number % 128)});
  }
  ++sent[peer.card->address];
  return true;
}

Rig::Rig(const Options& options, int count, std::uint64_t memlock, int remote_peers)
    : transport_(Transport::create(options, {}, memlock)) {
  if (!transport_) throw std::runtime_error("there is no RDMA device");
  for (int i = 0; i < count; ++i) add(remote_peers);
}

Rig::Rig(net::Transport& served, int count) : served_(&served) {
  for (int i = 0; i < count; ++i) add();
}

Node& Rig::add(int remote_peers) {
  static std::uint32_t serial = 0;
  net::Card card;
  card.address = make_address(Process{0}, ++serial);
  const int home = static_cast<int>(nodes_.size());
  Node& node = nodes_.emplace_back();
  node.port = (transport_ ? *transport_ : *served_).open({card.address, home, &node.doorbell});
  node.port->expect_peers(remote_peers);
  node.port->describe(card);
  node.card = remember_card(card);
  return node;
}

void Rig::until(const std::function<bool()>& condition) {
  const auto deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    bool worked = false;
    if (served_ != nullptr) Shortage::attempt([&] { worked = served_->serve(); });
    if (transport_) transport_->serve();
    for (Node& node : nodes_) {
      if (!node.port || node.stopped) continue;
      Shortage::attempt([&] { worked |= node.port->poll(node); });
      const Shortage::Exposure unlocked_work_does_not_throw(true);
      works_unlocked = true;
      worked |= node.port->work_unlocked();
      works_unlocked = false;
    }
    if (worked) continue;
    if (Clock::now() > deadline) throw std::runtime_error("the rig waited for a minute");
    sched_yield();
  }
}

void Rig::pass(std::chrono::milliseconds time) {
  const auto end = Clock::now() + time;
  until([&] { return Clock::now() >= end; });
}

void Rig::send(Node& from, Node& to, int packets, std::optional<std::size_t> bytes) {
  until([&] {
    while (packets > 0 && from.try_send(to, bytes)) --packets;
    return packets == 0 && to.received_from(from) == from.sent[to.card->address];
  });
}

int Rig::fill(Node& from, Node& to, std::size_t bytes) {
  constexpr std::size_t most_bytes = 2 << 20, overhead = 256;
  int packets = 0;
  for (int before = -1; packets != before; pass(std::chrono::milliseconds(30))) {
    for (before = packets; from.try_send(to, bytes);) {
      if (++packets * (bytes + overhead) > most_bytes) throw std::runtime_error("room without end");
    }
  }
  return packets;
}

void Rig::all_to_all(int packets) {
  std::map<std::pair<Node*, Node*>, int> done;
  until([&] {
    bool all = true;
    for (Node& from : nodes_) {
      for (Node& to : nodes_) {
        int& count = done[{&from, &to}];
        while (count < packets && from.try_send(to)) ++count;
        all = all && count == packets && to.received_from(from) == from.sent[to.card->address];
      }
    }
    return all;
  });
}

void Rig::connect(Node& from, Node& to) {
  // Only a connection that is ready carries a transfer.
  until([&] { return transfer(from, to, large_bytes); });
}

bool Rig::transfer(Node& from, Node& to, std::size_t bytes,
                   const std::function<void()>& meanwhile) {
  const std::span<const std::byte> wanted = pattern(bytes, bytes);
  const std::vector<std::byte> source(wanted.begin(), wanted.end());
  std::vector<std::byte> target(bytes);
  return transfer(from, to, source, target, meanwhile);
}

bool Rig::transfer(Node& from, Node& to, std::span<const std::byte> source,
                   std::span<std::byte> target, const std::function<void()>& meanwhile) {
  std::optional<RemoteKey> rkey;
  until([&] { return Shortage::attempt([&] { rkey = from.link(to).expose(source); }); });
  if (!rkey) return false;
  send(from, to, 1, sizeof(RemoteKey));
  bool fetched = false;
  until([&] {
    return Shortage::attempt([&] { fetched = to.link(from).fetch(*rkey, target, &target); });
  });
  if (fetched) {
    until([&] {
      meanwhile();
      return to.fetches.contains(&target);
    });
    fetched = to.fetches.extract(&target).mapped();
  }
  from.link(to).withdraw(*rkey);
  until([&] { return from.link(to).is_withdrawn(*rkey); });
  EXPECT_TRUE(!fetched || std::memcmp(target.data(), source.data(), target.size()) == 0);
  return fetched;
}

void Rig::close(Node& node) {
  bool drained = false;
  until([&] { return Shortage::attempt([&] { drained = node.port->drain(); }) && drained; });
  const Shortage::Exposure closing_does_not_throw(true);
  node.port.reset();
}

Options in_mode(Mode mode) {
  Options options;
  options.mode = mode;
  return options;
}

}  // namespace mpix::net::verbs
