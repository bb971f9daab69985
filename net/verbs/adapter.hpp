// One port of an RDMA device: what the process's endpoints on it share, none of which is on a
// small message's path. Any thread may call it.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "net/verbs/objects.hpp"
#include "net/verbs/port_address.hpp"
#include "net/verbs/resources.hpp"
#include "threads/doorbell.hpp"

namespace mpix::net::verbs {

// The context of an endpoint's CQ, through which the thread that reads events reaches it.
struct Alarm {
  std::atomic<bool> armed{false};
  std::atomic<bool> cq_failed{false};
  threads::Doorbell* doorbell = nullptr;
};

class Adapter {
 public:
  // Throws Failure if the port cannot be used as the options ask.
  Adapter(std::shared_ptr<ibv_context> context, int port, const Options& options,
          std::uint64_t memlock);

  const std::string& device() const { return device_; }
  std::string name() const;  // "device:port"
  const Limits& limits() const { return limits_; }
  const Location& location() const { return location_; }
  std::uint32_t max_message_bytes() const { return max_message_bytes_; }
  int read_depth_to(const Location& peer) const;

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  ibv_comp_channel* channel() const { return channel_.get(); }

  // The attributes that take a new QP to INIT on this port.
  ibv_qp_attr initial_attributes() const;
  ibv_ah_attr path_to(const Location& peer) const;
  // Cached for the adapter's life. Throws Failure.
  ibv_ah* handle_for(const Location& peer);

  // Null if the memory cannot be registered.
  Owned<ibv_mr> pin(const void* memory, std::size_t bytes, unsigned access) const;

  // Throws the Failure of a call, with the device's limit that bears on it, if any, and memlock.
  [[noreturn]] void fail(std::string_view call, int error, std::string_view limit = {},
                         int value = 0) const;

  // Both read what waits, without blocking.
  void read_completion_events();
  void read_device_events();

 private:
  void choose_gid(const ibv_port_attr& port);
  void choose_partition(const ibv_port_attr& port);

  std::shared_ptr<ibv_context> context_;  // shared with the device's other ports
  std::string device_;
  int port_;
  Options options_;
  Limits limits_;
  Location location_;
  int gid_index_ = 0;
  int partition_index_ = 0;
  int own_read_depth_ = 0;
  std::uint32_t max_message_bytes_ = 0;
  Owned<ibv_pd> domain_;
  Owned<ibv_comp_channel> channel_;
  std::mutex handles_mutex_;
  std::map<std::pair<std::uint16_t, decltype(Location::gid)>, Owned<ibv_ah>> handles_;
};

// Why packets cannot pass between two ports; empty if they can.
std::string fabric_mismatch(const Location& own, const Location& peer);

// The active ports that the options allow, all on one fabric. Empty without an active port.
// Throws Failure if there are some but none is usable, or one that the user named is not.
std::vector<std::unique_ptr<Adapter>> find_adapters(const Options& options, std::uint64_t memlock);

}  // namespace mpix::net::verbs
