// The library's messages to the user.
#pragma once

#include <fmt/core.h>

#include <string>

namespace mpix {

// Writes one line, under the library's name, to standard error.
void warn(const std::string& message);

}  // namespace mpix
