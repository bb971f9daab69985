// How many queues of what size an endpoint takes. Pure functions, so that a job can be planned
// without a device.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "net/transport.hpp"
#include "net/verbs/options.hpp"
#include "net/verbs/port_address.hpp"

namespace mpix::net::verbs {

inline constexpr int no_limit = std::numeric_limits<int>::max();
inline constexpr std::uint64_t unlimited_memlock = std::numeric_limits<std::uint64_t>::max();

// One adapter's limits, and one process's on locked memory.
struct Limits {
  bool has_ample_memlock() const { return memlock >= std::uint64_t{1} << 30; }

  int max_qp = no_limit;
  int max_cq = no_limit;
  int max_srq = no_limit;
  int max_cqe = no_limit;
  int max_qp_wr = no_limit;
  int max_srq_wr = no_limit;
  int mtu = 4096;
  std::uint64_t memlock = unlimited_memlock;
  int adapters = 1;  // with several, each endpoint has a standby rail
};

// One rail's. The CQ has an entry for each send slot and each receive, so it cannot overrun.
struct QueueSizes {
  Connections connections = Connections::none;
  int cq_entries = 0;
  int send_slots = 0;         // one budget for all of the endpoint's QPs
  int datagram_receives = 0;  // on the UD QP
  int shared_receives = 0;    // on the SRQ, if there is one
  int own_receives = 0;       // otherwise, on the first QP of each connection
  int slot_bytes = 0;         // of a send slot and an SRQ buffer
  int datagram_bytes = 0;     // the longest UD packet
  int rc_depth = 0;           // of each RC QP's send queue
  int inline_bytes = 0;       // to ask for; the device may give less
  int rc_peers = 0;           // the most peers with RC QPs; for XRC, remote processes
  int qps_per_peer = 0;

  // A UD buffer has room for the 40-byte routing header, and is a whole number of cache lines.
  int datagram_buffer_bytes() const { return (datagram_bytes + 40 + 63) / 64 * 64; }
  std::uint64_t buffer_bytes() const;
  int entries_needed() const;
};

// Clamps to the limits. Throws Failure if the CQ would be too small to work.
QueueSizes size_queues(const Options& options, const Limits& limits);

// For the rail that an endpoint moves to when its home rail fails. It is smaller, and has no SRQ,
// so that it pins little until it is used.
QueueSizes size_standby(const Options& options, const Limits& limits);
// What that rail pins while it is idle. Zero with one adapter.
std::uint64_t standby_bytes(const Options& options, const Limits& limits);

// The size of the pieces in which a large buffer is registered.
std::size_t piece_bytes(std::size_t buffer_bytes, const Limits& limits);

// How many packets an endpoint sends to a peer before it asks for RC.
int packets_before_rc(Mode mode, std::int64_t remote_peers);

// The QPs on the rail of an endpoint that is busy with that many peers.
std::int64_t queue_pairs(const QueueSizes& sizes, std::int64_t peers);

// The memory that such a rail pins, buffers and queues together. Queues are counted as an
// mlx5 adapter lays them out. Large messages pin their own buffers while they travel.
std::uint64_t pinned_bytes(const QueueSizes& sizes, std::int64_t peers);

// The most endpoints that one of the node's processes may open.
EndpointCap cap_endpoints(const Options& options, const Limits& limits, int node_processes);

}  // namespace mpix::net::verbs
