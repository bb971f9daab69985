// A stand-in for libibverbs that is as strict as hardware where Soft-RoCE is lenient, and that
// fails on request. A breach of its rules aborts the process. Packets reach only QPs of the same
// process.
//
// Link it, or preload it and describe it in FAKE_VERBS with the names below, as in
// FAKE_VERBS="profile=irdma fail=ibv_create_cq nth=2". It then holds the process to its real
// memlock limit, unless any_memlock=1.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <string>

namespace fake {

struct Design {
  // Takes on what the sources of a provider say of it: mlx5-ib, mlx5-roce, bnxt_re, irdma or hfi1.
  // Set `devices` first.
  void imitate(const std::string& profile);

  std::string prefix = "fake";  // of the devices' names
  int vendor = 0;
  int devices = 1;
  int infiniband = 0;  // how many of them, counted from the last; the others are RoCE
  int mtu = 4096;
  int second_mtu = 4096;  // of the other devices
  int second_read_depth = 16;
  int lane_speed = 64;  // as ibv_port_attr codes it, on four lanes: 200 Gb/s
  int second_lane_speed = 64;
  int islands = 0;  // 1: the devices look alike, but each is on a network of its own
  int host = 0;     // changes the addresses, as for another node
  int efa = 0;      // 1: the node also has an EFA device of 400 Gb/s
  std::string sysfs = "/nonexistent";  // in place of /sys/class
  int limited_default_partition = 0;
  int srqs = 1;
  int xrc = 0;
  int memory_windows = 0;
  int extended_cqs = 0;
  int rounds_inline = 0;        // to 16 bytes; and a QP with too much is refused without an errno
  int fails_qps_when_down = 0;  // a QP that sends on a port that is down fails, as on Soft-RoCE
  int flap =
      0;  // milliseconds: the first two ports go down in turn, for this long and as far apart
  int max_qp = 4096;
  int max_cq = 4096;
  int max_cqe = 65535;
  int max_inline = 220;
  int max_message = 1 << 20;
  int thread_domains = 1;
  int loss = 0;  // percent of datagrams that are lost; as many are doubled, and as many delayed
  int seed = 1;
  std::string fail;  // this call fails from its nth use on
  int nth = 1;
  std::uint64_t memlock = UINT64_MAX;  // charged with queues and registered memory
};

struct Census {
  int objects = 0;  // of all kinds
  int cqs = 0;
  int ud_qps = 0;
  int rc_qps = 0;
  int running_rc_qps = 0;
  int xrc_sending_qps = 0;
  int xrc_receiving_qps = 0;
  int thread_domains = 0;
  int remote_regions = 0;  // and bound memory windows
  int reading_qps = 0;     // that have done an RDMA read
  int last_cq_size = 0;
  std::uint64_t pinned = 0;
  std::uint64_t sends = 0;
  std::uint64_t rc_sends = 0;
  std::uint64_t inline_sends = 0;
  std::uint64_t signalled_sends = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t system_calls = 0;
  std::uint64_t registrations = 0;
  std::uint64_t relaxed_registrations = 0;
  std::uint64_t registered_bytes = 0;
  std::uint64_t bytes_read_at_last_registration = 0;
  std::uint64_t most_pinned = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t fruitful_polls = 0;  // of a CQ that had entries
  std::uint64_t locked_polls = 0;    // with ibv_poll_cq
  std::uint64_t overrun_datagrams = 0;
  std::uint64_t rnr_waits = 0;
  ibv_ah_attr last_path{};
  int last_partition_index = 0;
};

// Only while no device is open. Starts the census afresh.
void build(const Design& design);
Census census();

void set_loss(int percent);
void fail_from_now(const std::string& call);
// While a port is down its datagrams are lost, and connected QPs retry until they are told to stop.
void set_port(int device, bool up);
void exhaust_retries();
// Called with the name of each call that would enter the kernel, on the thread that makes it.
void watch_system_calls(std::function<void(const std::string&)> watcher);
void break_rc_qps();
void break_ud_qps();
void break_cqs();

// A datagram from nowhere, with the right Q_Key.
void inject(std::uint32_t queue_pair, const void* bytes, std::size_t length);

}  // namespace fake
