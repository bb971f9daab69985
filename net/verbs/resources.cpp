// The resource policy. Queues come in two sizes: small ones keep an endpoint within 512 KiB under
// an ordinary user's memlock limit, and large ones are used once that limit is no concern.
#include "net/verbs/resources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "net/transport.hpp"

namespace mpix::net::verbs {
namespace {

constexpr std::uint64_t kibibyte = 1024;
constexpr std::uint64_t page = 4 * kibibyte;
constexpr std::uint64_t small_endpoint = 512 * kibibyte;
constexpr std::uint64_t ample_memlock = kibibyte * kibibyte * kibibyte;
constexpr int small_job = 64;   // remote peers
constexpr int busy_peer = 256;  // packets
constexpr int header_room = 64;
constexpr int full_srq = 128;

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

int entries_needed(const QueueSizes& sizes) {
  return sizes.send_slots + sizes.datagram_receives + sizes.shared_receives;
}

QueueSizes wanted_sizes(bool with_rc, bool small, int mtu) {
  QueueSizes sizes;
  sizes.inline_bytes = small ? 60 : 188;
  if (with_rc) {
    sizes.slot_bytes = (small ? 1024 : static_cast<int>(Link::least_max_payload)) + header_room;
    sizes.datagram_bytes = small ? std::min(mtu, 1024) : mtu;
    sizes.send_slots = small ? 40 : 128;
    sizes.datagram_receives = small ? 32 : 248;
    sizes.shared_receives = full_srq;
    sizes.rc_depth = small ? 16 : 64;
  } else {
    sizes.slot_bytes = sizes.datagram_bytes = mtu;
    const int slots = small ? std::min(416 * 1024 / sizes.datagram_buffer_bytes(), 384) : 504;
    sizes.send_slots = slots / 4;
    sizes.datagram_receives = slots - sizes.send_slots;
  }
  return sizes;
}

// The SRQ gives way last: when it runs dry, every sender waits for a timer.
void shrink_to_cq(QueueSizes& sizes) {
  if (entries_needed(sizes) <= sizes.cq_entries) return;
  if (sizes.cq_entries < full_srq + Options::least_cq_size) {
    sizes.shared_receives = std::min(sizes.shared_receives, sizes.cq_entries / 2);
  }
  const int rest = sizes.cq_entries - sizes.shared_receives;
  sizes.send_slots = std::min(sizes.send_slots, rest / 2);
  sizes.datagram_receives = std::min(sizes.datagram_receives, rest - sizes.send_slots);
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

QueueSizes size_queues(const Options& options, const Limits& limits) {
  const bool with_rc = options.mode != Mode::ud && limits.max_srq > 0 && limits.max_srq_wr > 0 &&
                       (options.mode == Mode::rc || options.rc_limit > 0);
  QueueSizes sizes = wanted_sizes(with_rc, limits.memlock < ample_memlock, limits.mtu);
  sizes.send_slots = std::min(sizes.send_slots, limits.max_qp_wr);
  sizes.datagram_receives = std::min(sizes.datagram_receives, limits.max_qp_wr);
  sizes.shared_receives = std::min(sizes.shared_receives, limits.max_srq_wr);

  const int usual_cq = std::max(entries_needed(sizes), Options::least_cq_size);
  sizes.cq_entries = std::min(options.cq_size.value_or(usual_cq), limits.max_cqe);
  if (sizes.cq_entries < Options::least_cq_size) {
    throw Failure(fmt::format("a CQ of {} entries is too small: the least that works is {}",
                              sizes.cq_entries, Options::least_cq_size));
  }
  shrink_to_cq(sizes);
  if (!with_rc) return sizes;

  sizes.rc_depth = std::min(sizes.rc_depth, sizes.send_slots / 2);
  sizes.qps_per_peer = options.qps_per_peer;
  // A CQ that the user made larger is on top of the share.
  QueueSizes usual = sizes;
  usual.cq_entries = std::min(sizes.cq_entries, usual_cq);
  const std::uint64_t affordable =
      (endpoint_share(limits) - pinned_bytes(usual, 0)) / rc_qp_bytes(sizes) / sizes.qps_per_peer;
  sizes.rc_peers = static_cast<int>(
      std::min<std::uint64_t>(affordable, options.mode == Mode::rc ? no_limit : options.rc_limit));
  return sizes;
}

int packets_before_rc(Mode mode, std::int64_t remote_peers) {
  return mode == Mode::rc || remote_peers <= small_job ? 1 : busy_peer;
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
         (queue_pairs(sizes, peers) - 1) * rc_qp_bytes(sizes);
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
    const std::uint64_t each = pinned_bytes(sizes, small_job);
    lower_to(limits.memlock / 4 * 3 / each,
             fmt::format("the memlock limit of {} KiB (ulimit -l), at {} KiB for each endpoint",
                         limits.memlock / kibibyte, each / kibibyte));
  }
  return cap;
}

}  // namespace mpix::net::verbs
