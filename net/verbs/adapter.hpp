// One port of an RDMA device: what the process's endpoints on it share, none of which is on a
// small message's path. Any thread may call it. Calls that can block say so.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "net/verbs/errands.hpp"
#include "net/verbs/objects.hpp"
#include "net/verbs/port_address.hpp"
#include "net/verbs/resources.hpp"

namespace mpix::net::verbs {

// The context of an endpoint's CQ, through which the thread that reads events reaches it.
struct Alarm {
  std::atomic<bool> armed{false};
  std::atomic<bool> cq_failed{false};
  threads::Doorbell* doorbell = nullptr;
};

// What one side tells the other about its connected QPs.
struct ConnectRequest {
  std::uint32_t count = 0;
  std::uint32_t first_psn = 0;
  std::array<std::uint32_t, Options::most_qps_per_peer> numbers{};
};

class Adapter {
 public:
  // Throws Failure if the port cannot be used as the options ask.
  Adapter(std::shared_ptr<ibv_context> context, int port, const Options& options,
          std::uint64_t memlock);
  ~Adapter();

  const std::string& device() const { return device_; }
  std::string name() const;  // "device:port"
  const Limits& limits() const { return limits_; }
  void set_adapter_count(int count) { limits_.adapters = count; }
  const Location& location() const { return location_; }
  std::uint32_t max_message_bytes() const { return max_message_bytes_; }
  int read_depth_to(const Location& peer) const;
  // Whether ibv_poll_cq takes a lock that an extended CQ can do without.
  bool prefers_extended_cq() const { return prefers_extended_cq_; }

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  ibv_xrcd* xrc_domain() const { return xrc_domain_.get(); }
  ibv_comp_channel* channel() const { return channel_.get(); }

  // ---- Paths and connections ----

  // How long the calls that are given a peer's location can block.
  Errands::Waits resolving() const {
    return location_.fabric >= Fabric::roce_v1 ? Errands::Waits::for_network
                                               : Errands::Waits::for_kernel;
  }
  // Null until make_handle() has made it. Handles last as long as the adapter.
  ibv_ah* find_handle(const Location& peer);
  // Blocks. Null, with errno set, if it fails.
  ibv_ah* make_handle(const Location& peer);

  // These three block, and return an errno value. They take a QP from RESET to RTS, from RESET to
  // INIT, and from INIT to RTS.
  int start_datagrams(ibv_qp& qp, std::uint32_t queue_key) const;
  int prepare_connected(ibv_qp& qp) const;
  int connect(ibv_qp& qp, std::uint32_t first_psn, const Location& peer, std::uint32_t peer_qp,
              std::uint32_t peer_psn) const;

  // The QP that receives for all of the process's endpoints from a peer's XRC QP. Blocks, as does
  // dropping the last reference. Null, with errno set, if it fails.
  std::shared_ptr<ibv_qp> xrc_target(Address sender, const Location& peer,
                                     const ConnectRequest& offer);

  // ---- Memory. All of these block, and give null if they fail. ----

  Owned<ibv_mr> pin(std::span<const std::byte> memory, unsigned access) const;
  std::unique_ptr<Registration> register_window(std::span<std::byte> memory) const;
  // The one registration of the block from MPI_Alloc_mem that holds the buffer. No peer can reach
  // it but through a memory window. Counts in `registrations` if it is new.
  ibv_mr* lasting_region(std::span<const std::byte> buffer,
                         std::atomic<std::uint64_t>& registrations) const;
  bool has_memory_windows() const { return has_memory_windows_; }
  // Of type 2, and unbound. One that is unbound again may be given back.
  Owned<ibv_mw> take_memory_window();
  void give_memory_window(Owned<ibv_mw> window);

  // ---- Faults and events ----

  // Throws the Failure of a call, with the device's limit that bears on it, if any, and memlock.
  [[noreturn]] void fail(std::string_view call, int error, std::string_view limit = {},
                         int value = 0) const;

  // Whether the port is active, at the address that peers know.
  bool up() const { return up_.load(); }
  // Changes whenever up() has.
  std::uint32_t changes() const { return changes_.load(); }
  // Each is true for one caller: in each outage, and in the adapter's life.
  bool claim_outage_warning() { return !warned_of_outage_.exchange(true); }
  bool claim_connection_warning() { return !warned_of_connection_.exchange(true); }

  // Both read what waits, without blocking. The device's events are for all of its ports.
  void read_completion_events();
  void read_device_events(std::span<const std::unique_ptr<Adapter>> adapters);

 private:
  void choose_gid(const ibv_port_attr& port);
  void choose_partition(const ibv_port_attr& port);
  void choose_traffic_class();
  void open_xrc_domain(const ibv_device_attr& device);
  ibv_qp_attr initial_attributes() const;
  ibv_ah_attr path_to(const Location& peer) const;
  void refresh_state(bool fatal);

  std::shared_ptr<ibv_context> context_;  // shared with the device's other ports
  std::string device_;
  int port_;
  Options options_;
  Limits limits_;
  Location location_;
  int gid_index_ = 0;
  int partition_index_ = 0;
  int traffic_class_ = 0;
  int own_read_depth_ = 0;
  std::uint32_t max_message_bytes_ = 0;
  bool prefers_extended_cq_ = false;
  bool has_memory_windows_ = false;
  std::atomic<bool> up_{true};
  std::atomic<std::uint32_t> changes_{0};
  std::atomic<bool> warned_of_outage_{false};
  std::atomic<bool> warned_of_connection_{false};
  std::shared_ptr<ibv_pd> domain_;  // shared with windows' registrations, and keeps the context
  Owned<ibv_xrcd> xrc_domain_;
  Owned<ibv_comp_channel> channel_;

  std::mutex state_mutex_;  // so that the latest look at the port is the one that counts
  bool dead_ = false;
  std::mutex mutex_;  // for the two below; never held across a call to the device
  std::map<Location::Id, Owned<ibv_ah>> handles_;
  std::vector<Owned<ibv_mw>> memory_windows_;
  std::mutex targets_mutex_;  // taken by errands alone
  std::map<std::tuple<Address, std::uint32_t, std::uint32_t>, std::weak_ptr<ibv_qp>> targets_;
};

// Why packets cannot pass between two ports; empty if they may.
std::string fabric_mismatch(const Location& own, const Location& peer);

}  // namespace mpix::net::verbs
