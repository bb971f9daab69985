// The user's choices for the verbs transport. Core fills them in from the MPIX_VERBS_* settings.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpix::net::verbs {

enum class Mode : std::uint8_t { automatic, ud, rc, xrc };

struct Options {
  // The smallest queues that work need this many CQ entries (see resources.cpp).
  static constexpr int least_cq_size = 32;
  static constexpr int most_qps_per_peer = 8;

  Mode mode = Mode::automatic;
  int rc_limit = 64;  // peers with RC QPs for each endpoint, in automatic mode
  std::optional<int> cq_size;
  std::vector<std::string> devices;  // "name" or "name:port"; empty allows all
  int qps_per_peer = 1;
  int copy_limit = 256 * 1024;  // larger messages are registered
  std::optional<int> gid_index;
  int service_level = 0;
  std::optional<int> traffic_class;
  std::optional<int> partition_key;
  std::chrono::milliseconds timeout{60'000};  // zero: never

  bool operator==(const Options&) const = default;
};

}  // namespace mpix::net::verbs
