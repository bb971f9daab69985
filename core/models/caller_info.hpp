// What the callers of a creation tell each other, apart from their cards.
#pragma once

#include "core/communicator/roster.hpp"

namespace mpix::core {

// How a caller has fared. The text of a complaint travels only if somebody has one.
struct CallerStatus {
  int error_class = MPI_SUCCESS;
  int text_bytes = 0;
  net::TransportSet failed;
  bool awaits_probes = false;
};

struct CallerInfo {
  std::uint64_t job = 0;
  Identity identity{};
  Context context{};
  net::Process process{};
  net::Process node{};
  int count = 0;
  int card_bytes = 0;
  int alive = 0;  // in the process, with these
  bool same_count_promised = false;
  CallerStatus status;
};

}  // namespace mpix::core
