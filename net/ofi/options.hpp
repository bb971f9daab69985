// The user's choices for the ofi transport, beside libfabric's own FI_* variables.
#pragma once

#include <chrono>

namespace mpix::net::ofi {

struct Options {
  std::chrono::milliseconds timeout{60'000};  // zero: never
};

}  // namespace mpix::net::ofi
