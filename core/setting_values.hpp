// Reads values as people type them, in settings and in hints. settings.cpp defines these.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mpix::core {

std::string_view trimmed(std::string_view value);
std::string lower_case(std::string_view value);
// Decimal or hexadecimal, with an optional k or m. Nothing for any other value, or for 0.
std::optional<int> positive_integer(std::string_view value);

}  // namespace mpix::core
