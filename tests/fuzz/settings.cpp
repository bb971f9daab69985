// Fuzzes the settings: any environment gives values in their ranges, or an error that names one.
#include "core/settings.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "tests/fuzz/require.hpp"

using namespace mpix;

// Each line is a variable. A first byte that numbers a setting stands for its "NAME=".
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto table = core::all_settings();
  std::vector<std::string> lines(1);
  for (const std::uint8_t byte : std::span(data, size)) {
    if (lines.back().empty() && byte < table.size()) {
      lines.back() = std::string(table[byte].name) + "=";
    } else if (byte == '\n') {
      lines.emplace_back();
    } else {
      lines.back() += static_cast<char>(byte);
    }
  }
  std::vector<const char*> environment(lines.size() + 1);
  std::transform(lines.begin(), lines.end(), environment.begin(),
                 [](const std::string& line) { return line.c_str(); });

  try {
    const core::Settings settings = core::read_settings(environment.data());
    const net::verbs::Options& verbs = settings.verbs;
    REQUIRE(settings.transports != net::TransportSet{});
    REQUIRE(settings.max_endpoints.value_or(1) >= 1 && settings.max_endpoints <= 65536);
    REQUIRE(verbs.cq_size.value_or(verbs.least_cq_size) >= verbs.least_cq_size);
    REQUIRE(verbs.qps_per_peer >= 1 && verbs.qps_per_peer <= verbs.most_qps_per_peer);
    REQUIRE(verbs.rc_limit >= 0 && verbs.service_level <= 15 && verbs.traffic_class <= 255);
    REQUIRE(std::chrono::nanoseconds(verbs.timeout).count() >= 0);
  } catch (const core::Error& error) {
    REQUIRE(error.error_class() == MPI_ERR_ARG);
    REQUIRE(std::string_view(error.what()).starts_with("MPIX_"));
  }
  return 0;
}
