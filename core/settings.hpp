// The MPIX_* environment variables: one table feeds the parser, the docs and mpix-info.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "net/transport_options.hpp"

namespace mpix::core {

struct Settings : net::TransportOptions {
  std::optional<int> max_endpoints;
  bool ordinary_lock = false;
  std::chrono::milliseconds stall{};
  bool check = false;
  bool bind_to_cores = false;
  bool statistics = false;
  std::map<std::string_view, std::string> given;  // the environment's values, by name
  std::vector<std::string> warnings;              // for the caller to print
};

// A row of the table.
struct Setting {
  std::string_view name;
  std::string_view default_value;  // goes through `read` too
  std::string_view accepts;
  std::string_view help;
  // Takes the value without surrounding spaces, and throws if it is not one that `accepts` names.
  void (*read)(Settings& settings, std::string_view value);
};

std::span<const Setting> all_settings();

// `environment` is a null-terminated list of "NAME=value", like environ. An empty value means
// the default. A bad one is an Error that names the setting and what it accepts.
Settings read_settings(const char* const* environment);

}  // namespace mpix::core
