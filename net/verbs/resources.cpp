// The resource policy. Queues come in two sizes: small ones keep an endpoint within 512 KiB under
// an ordinary user's memlock limit, and large ones are used once that limit is no concern.
#include "net/verbs/resources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "net/transport.hpp"

namespace mpix::net::verbs {
namespace {

constexpr std::uint64_t kibibyte = 1024;
constexpr std::uint64_t page = 4 * kibibyte;
constexpr std::uint64_t small_endpoint = 512 * kibibyte;
constexpr int small_job = 64;   // remote peers
constexpr int busy_peer = 256;  // packets
constexpr int header_room = 64;
constexpr int least_srq = 128;
constexpr int most_peers_without_srq = 256;

std::uint64_t round_up(std::uint64_t bytes, std::uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::uint64_t ring_bytes(std::uint64_t entries, std::uint64_t entry_bytes) {
  return round_up(std::bit_ceil(entries * entry_bytes), page);
}

std::uint64_t cq_bytes(int entries) { return ring_bytes(entries + std::uint64_t{1}, 64); }

std::uint64_t rc_qp_bytes(const QueueSizes& sizes) {
  return ring_bytes(sizes.rc_depth, round_up(192 + 4 + sizes.inline_bytes, 64));
}

// A connection's QPs, and without an SRQ its receives and their buffers.
std::uint64_t connection_bytes(const QueueSizes& sizes) {
  const std::uint64_t qps = sizes.qps_per_peer * rc_qp_bytes(sizes);
  if (sizes.own_receives == 0) return qps;
  return qps + ring_bytes(sizes.own_receives, 16) +
         round_up(sizes.own_receives * sizes.slot_bytes, page);
}

Connections connections_for(const Options& options, const Limits& limits) {
  if (options.mode == Mode::ud || (options.mode == Mode::automatic && options.rc_limit == 0))
    return Connections::none;
  if (options.mode == Mode::xrc) return Connections::xrc;
  return limits.max_srq > 0 && limits.max_srq_wr > 0 ? Connections::rc_with_srq
                                                     : Connections::rc_without_srq;
}

QueueSizes wanted_sizes(Connections connections, const Limits& limits) {
  const bool small = !limits.has_ample_memlock();
  QueueSizes sizes;
  sizes.connections = connections;
  // Multiples of 16, since some providers round a send up before they compare it with the limit.
  sizes.inline_bytes = small ? 64 : 176;
  if (connections == Connections::none) {
    sizes.slot_bytes = sizes.datagram_bytes = limits.mtu;
    const int slots =
        std::min((limits.adapters > 1 ? 384 : 412) * 1024 / sizes.datagram_buffer_bytes(), 384);
    sizes.send_slots = small ? slots / 4 : 128;
    sizes.datagram_receives = small ? slots - sizes.send_slots : 1024;
    return sizes;
  }
  sizes.slot_bytes = (small ? 1024 : static_cast<int>(Link::least_max_payload)) + header_room;
  sizes.datagram_bytes = small ? std::min(limits.mtu, 1024) : limits.mtu;
  sizes.send_slots = small ? 40 : 128;
  sizes.datagram_receives = small ? 32 : 512;
  sizes.rc_depth = small ? 12 : 64;
  if (connections == Connections::rc_without_srq) {
    sizes.own_receives = small ? 15 : 32;
  } else {
    sizes.shared_receives = small ? least_srq : 511;
  }
  return sizes;
}

// The receives of connections give way last: when they run dry, every sender waits for a timer.
void shrink_to_cq(QueueSizes& sizes) {
  if (sizes.entries_needed() <= sizes.cq_entries) return;
  const int half = sizes.cq_entries / 2;
  const bool has_room = sizes.cq_entries >= least_srq + Options::least_cq_size;
  sizes.shared_receives =
      std::min(sizes.shared_receives, has_room ? std::max(least_srq, half) : half);
  if (sizes.own_receives > 0) {
    sizes.own_receives = std::min(sizes.own_receives, half);
    const int spare = sizes.cq_entries - sizes.send_slots - sizes.datagram_receives;
    sizes.rc_peers = std::min(sizes.rc_peers, std::max(half, spare) / sizes.own_receives);
  }
  const int rest = sizes.cq_entries - sizes.shared_receives - sizes.rc_peers * sizes.own_receives;
  sizes.send_slots = std::min(sizes.send_slots, rest / 2);
  sizes.datagram_receives = std::min(sizes.datagram_receives, rest - sizes.send_slots);
}

// Clamps the sizes to the device and to the CQ's size, and fills in that and the count of QPs.
void fit(QueueSizes& sizes, const Options& options, const Limits& limits, int cq_size) {
  sizes.send_slots = std::min(sizes.send_slots, limits.max_qp_wr);
  sizes.datagram_receives = std::min(sizes.datagram_receives, limits.max_qp_wr);
  sizes.own_receives = std::min(sizes.own_receives, limits.max_qp_wr);
  sizes.shared_receives = std::min(sizes.shared_receives, limits.max_srq_wr);
  const int needed = std::max(sizes.entries_needed(), Options::least_cq_size);
  sizes.cq_entries = std::min({cq_size, needed, limits.max_cqe});
  if (sizes.cq_entries < Options::least_cq_size) {
    throw Failure(fmt::format("a CQ of {} entries is too small: the least that works is {}",
                              sizes.cq_entries, Options::least_cq_size));
  }
  shrink_to_cq(sizes);
  if (sizes.connections == Connections::none) return;
  sizes.rc_depth = std::min(sizes.rc_depth, sizes.send_slots / 2);
  sizes.qps_per_peer = sizes.connections == Connections::xrc ? 1 : options.qps_per_peer;
}

int peer_limit(const Options& options) {
  return options.mode == Mode::automatic ? options.rc_limit : no_limit;
}

// A sixteenth of the limit, so that 8 endpoints leave half of it to large messages.
std::uint64_t endpoint_share(const Limits& limits) {
  return std::max(small_endpoint, limits.memlock / 16);
}

}  // namespace

std::uint64_t QueueSizes::buffer_bytes() const {
  return round_up(
      (send_slots + shared_receives) * slot_bytes + datagram_receives * datagram_buffer_bytes(),
      page);
}

int QueueSizes::entries_needed() const {
  return send_slots + datagram_receives + shared_receives + rc_peers * own_receives;
}

QueueSizes size_queues(const Options& options, const Limits& limits) {
  const QueueSizes wanted = wanted_sizes(connections_for(options, limits), limits);
  const auto with_peers = [&](int peers) {
    QueueSizes sizes = wanted;
    sizes.rc_peers = sizes.own_receives > 0 ? std::min(peers, most_peers_without_srq) : peers;
    fit(sizes, options, limits, options.cq_size.value_or(no_limit));
    return sizes;
  };
  QueueSizes sizes = with_peers(0);
  if (sizes.connections != Connections::none) {
    const std::uint64_t share = endpoint_share(limits) - standby_bytes(options, limits);
    const std::uint64_t affordable = (share - pinned_bytes(sizes, 0)) / connection_bytes(sizes);
    sizes = with_peers(static_cast<int>(std::min<std::uint64_t>(affordable, peer_limit(options))));
    // Without an SRQ, the CQ has grown with the peers.
    while (sizes.rc_peers > 0 && pinned_bytes(sizes, sizes.rc_peers) > share)
      sizes = with_peers(sizes.rc_peers - 1);
  }
  // A CQ that the user made larger is on top of the share.
  sizes.cq_entries = std::min(options.cq_size.value_or(sizes.cq_entries), limits.max_cqe);
  return sizes;
}

QueueSizes size_standby(const Options& options, const Limits& limits) {
  const bool small = !limits.has_ample_memlock();
  const Connections home = connections_for(options, limits);
  const bool with_rc = !small && home != Connections::none && home != Connections::xrc;
  QueueSizes sizes =
      wanted_sizes(with_rc ? Connections::rc_without_srq : Connections::none, limits);
  sizes.send_slots = small ? 12 : 64;
  sizes.datagram_receives = small ? 20 : 256;
  if (small) sizes.slot_bytes = sizes.datagram_bytes = std::min(limits.mtu, 1024);
  if (with_rc) sizes.rc_peers = std::min(peer_limit(options), 16);
  fit(sizes, options, limits, options.cq_size.value_or(no_limit));
  return sizes;
}

std::uint64_t standby_bytes(const Options& options, const Limits& limits) {
  return limits.adapters > 1 ? pinned_bytes(size_standby(options, limits), 0) : 0;
}

// Each piece has a fixed cost, and only the last is not overlapped. The square root balances them.
std::size_t piece_bytes(std::size_t buffer_bytes, const Limits& limits) {
  constexpr double least = 256 * kibibyte;
  const double most = limits.has_ample_memlock() ? 16 * least : least;
  const auto bytes = static_cast<double>(buffer_bytes);
  const double pieces =
      std::max({1.0, std::floor(std::sqrt(bytes / least)), std::ceil(bytes / most)});
  return round_up(static_cast<std::uint64_t>(std::ceil(bytes / pieces)), page);
}

int packets_before_rc(Mode mode, std::int64_t remote_peers) {
  return mode != Mode::automatic || remote_peers <= small_job ? 1 : busy_peer;
}

std::int64_t queue_pairs(const QueueSizes& sizes, std::int64_t peers) {
  return 1 + std::min<std::int64_t>(peers, sizes.rc_peers) * sizes.qps_per_peer;
}

std::uint64_t pinned_bytes(const QueueSizes& sizes, std::int64_t peers) {
  const std::uint64_t doorbells = page;
  const std::uint64_t ud_qp =
      ring_bytes(sizes.send_slots, round_up(64 + 4 + sizes.inline_bytes, 64)) +
      ring_bytes(sizes.datagram_receives, 16);
  const std::uint64_t srq =
      sizes.shared_receives > 0 ? ring_bytes(sizes.shared_receives + 1, 32) : 0;
  return sizes.buffer_bytes() + cq_bytes(sizes.cq_entries) + doorbells + ud_qp + srq +
         std::min<std::int64_t>(peers, sizes.rc_peers) * connection_bytes(sizes);
}

EndpointCap cap_endpoints(const Options& options, const Limits& limits, int node_processes) {
  const QueueSizes sizes = size_queues(options, limits);
  EndpointCap cap;
  const auto lower_to = [&](std::uint64_t endpoints, const std::string& reason) {
    if (endpoints < static_cast<std::uint64_t>(cap.endpoints)) {
      cap = {static_cast<int>(endpoints), reason};
    }
  };
  const auto share = [&](const char* name, int limit) {
    if (limit == no_limit) return;
    lower_to(limit / node_processes, fmt::format("the device's {} of {}, shared by {} processes",
                                                 name, limit, node_processes));
  };
  share("max_qp", limits.max_qp);
  share("max_cq", limits.max_cq);
  if (sizes.shared_receives > 0) share("max_srq", limits.max_srq);
  if (limits.memlock != unlimited_memlock) {
    // A quarter stays free for large messages, and for freed endpoints that still drain.
    const std::uint64_t each = pinned_bytes(sizes, small_job) + standby_bytes(options, limits);
    lower_to(limits.memlock / 4 * 3 / each,
             fmt::format("the memlock limit of {} KiB (ulimit -l), at {} KiB for each endpoint",
                         limits.memlock / kibibyte, each / kibibyte));
  }
  return cap;
}

}  // namespace mpix::net::verbs
