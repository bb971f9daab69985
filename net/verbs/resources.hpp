// How many queues of what size an endpoint takes. Pure functions, so that a job can be planned
// without a device.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "net/transport.hpp"
#include "net/verbs/options.hpp"

namespace mpix::net::verbs {

inline constexpr int no_limit = std::numeric_limits<int>::max();
inline constexpr std::uint64_t unlimited_memlock = std::numeric_limits<std::uint64_t>::max();

// One adapter's limits, and one process's on locked memory.
struct Limits {
  int max_qp = no_limit;
  int max_cq = no_limit;
  int max_srq = no_limit;
  int max_cqe = no_limit;
  int max_qp_wr = no_limit;
  int max_srq_wr = no_limit;
  int mtu = 4096;
  std::uint64_t memlock = unlimited_memlock;
};

// The CQ holds send_slots + datagram_receives + shared_receives entries, so it cannot overrun.
struct QueueSizes {
  int cq_entries = 0;
  int send_slots = 0;         // one budget for all of the endpoint's QPs
  int datagram_receives = 0;  // on the UD QP
  int shared_receives = 0;    // on the SRQ; zero without RC
  int slot_bytes = 0;         // of a send slot and an SRQ buffer
  int datagram_bytes = 0;     // the longest UD packet
  int rc_depth = 0;           // of each RC QP's send queue
  int inline_bytes = 0;       // to ask for; the device may give less
  int rc_peers = 0;           // the most peers with RC QPs
  int qps_per_peer = 0;

  // A UD buffer has room for the 40-byte routing header, and is a whole number of cache lines.
  int datagram_buffer_bytes() const { return (datagram_bytes + 40 + 63) / 64 * 64; }
  std::uint64_t buffer_bytes() const;
};

// Clamps to the limits. Throws Failure if the CQ would be too small to work.
QueueSizes size_queues(const Options& options, const Limits& limits);

// How many packets an endpoint sends to a peer before it asks for RC.
int packets_before_rc(Mode mode, std::int64_t remote_peers);

// The QPs of an endpoint that is busy with that many peers.
std::int64_t queue_pairs(const QueueSizes& sizes, std::int64_t peers);

// The memory that such an endpoint pins, buffers and queues together. Queues are counted as an
// mlx5 adapter lays them out. Large messages pin their own buffers while they travel.
std::uint64_t pinned_bytes(const QueueSizes& sizes, std::int64_t peers);

// The most endpoints that one of the node's processes may open.
EndpointCap cap_endpoints(const Options& options, const Limits& limits, int node_processes);

}  // namespace mpix::net::verbs
