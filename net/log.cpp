// Writes to standard error.
#include "net/log.hpp"

#include <cstdio>

namespace mpix {

void warn(const std::string& message) {
  std::fprintf(stderr, "MPIX Endpoints: %s\n", message.c_str());
}

}  // namespace mpix
