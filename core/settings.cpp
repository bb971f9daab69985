// The table of settings, and readers for values as people type them.
#include "core/settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <initializer_list>

#include "core/error.hpp"
#include "core/setting_values.hpp"

namespace mpix::core {
namespace {

using net::verbs::Options;
using Value = std::string_view;

// Thrown by a reader; read_settings() knows which setting it was.
struct BadValue {};

// Which of the words the value is.
int choice(Value value, std::initializer_list<Value> words) {
  const auto* const found = std::find(words.begin(), words.end(), lower_case(value));
  if (found == words.end()) throw BadValue{};
  return static_cast<int>(found - words.begin());
}

bool flag(Value value) {
  return choice(value, {"off", "on", "no", "yes", "false", "true", "0", "1"}) % 2 == 1;
}

// Decimal or 0x hexadecimal, with an optional k or m for 1,024 or 1,048,576.
int integer(Value value, int least, int most = INT_MAX) {
  const std::string lower = lower_case(value);
  const bool hexadecimal = lower.starts_with("0x");
  const char* const end = lower.data() + lower.size();
  unsigned number = 0;
  const auto [rest, error] =
      std::from_chars(lower.data() + (hexadecimal ? 2 : 0), end, number, hexadecimal ? 16 : 10);
  if (error != std::errc{}) throw BadValue{};
  const long long scaled = static_cast<long long>(number)
                           << 10 * choice(trimmed({rest, end}), {"", "k", "m"});
  if (scaled < least || scaled > most) throw BadValue{};
  return static_cast<int>(scaled);
}

std::optional<int> integer_or_auto(Value value, int least, int most = INT_MAX) {
  if (lower_case(value) == "auto") return {};
  return integer(value, least, most);
}

// Seconds, perhaps with a fraction or a unit. Rounds up, since zero turns a limit off.
std::chrono::milliseconds duration(Value value) {
  constexpr std::array milliseconds_in{1e3, 1e3, 1.0, 6e4, 36e5};
  constexpr double longest = 1e12;  // 31 years, which still fits a count of nanoseconds
  const char* const end = value.data() + value.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(value.data(), end, number);
  if (error != std::errc{}) throw BadValue{};
  number *= milliseconds_in[choice(trimmed({rest, end}), {"", "s", "ms", "min", "h"})];
  if (!(number >= 0 && number <= longest)) throw BadValue{};
  return std::chrono::milliseconds(std::llround(std::ceil(number)));
}

// One or more words between commas or spaces.
std::vector<std::string> words(Value value, std::string_view separators = ", \t") {
  std::vector<std::string> result;
  while (!value.empty()) {
    const std::size_t length = std::min(value.find_first_of(separators), value.size());
    if (length > 0) result.emplace_back(value.substr(0, length));
    value.remove_prefix(std::min(length + 1, value.size()));
  }
  if (result.empty()) throw BadValue{};
  return result;
}

net::TransportSet transports(Value value) {
  net::TransportSet result;
  for (const std::string& word : words(lower_case(value))) {
    const auto* const id = std::find_if(net::all_transports.begin(), net::all_transports.end(),
                                        [&](net::TransportId id) { return name_of(id) == word; });
    if (id == net::all_transports.end()) throw BadValue{};
    result.add(*id);
  }
  return result;
}

std::vector<std::string> devices(Value value) {
  if (lower_case(value) == "all") return {};
  std::vector<std::string> result = words(value);
  for (std::string& device : result) {
    const std::size_t colon = device.find(':');
    if (colon == 0) throw BadValue{};
    if (colon == std::string::npos) continue;
    device =
        fmt::format("{}:{}", device.substr(0, colon), integer(device.substr(colon + 1), 1, 255));
  }
  return result;
}

static_assert(Options::least_cq_size == 32 && Options::most_qps_per_peer == 8,
              "the table spells these numbers out");

constexpr Setting table[] = {
    {"MPIX_TRANSPORTS", "thread,shm,verbs,ofi,mpi", "a list of thread, shm, verbs, ofi and mpi",
     "The allowed transports. The first in that order that reaches a peer carries its traffic.",
     [](Settings& to, Value value) { to.transports = transports(value); }},
    {"MPIX_MAX_ENDPOINTS", "auto", "auto, or a number from 1 to 65536",
     "The most endpoints that a process may have alive. auto shares the node among its processes.",
     [](Settings& to, Value value) { to.max_endpoints = integer_or_auto(value, 1, 65536); }},
    {"MPIX_LOCK", "biased", "biased or ordinary",
     "An endpoint's lock. biased costs its usual thread no atomic instruction.",
     [](Settings& to, Value value) {
       to.ordinary_lock = choice(value, {"biased", "ordinary"}) == 1;
     }},
    {"MPIX_STALL_SECONDS", "300", "seconds from 0, or a time such as 500ms or 2min",
     "A blocking call that makes no progress for this long prints a report, and goes on waiting. 0 "
     "turns that off.",
     [](Settings& to, Value value) { to.stall = duration(value); }},
    {"MPIX_CHECK", "0", "0 or 1",
     "1 makes errors of collectives that disagree or overlap, and lists unreceived messages and "
     "unfinished requests at finalize.",
     [](Settings& to, Value value) { to.check = flag(value); }},
    {"MPIX_BIND", "none", "none or core",
     "core binds each endpoint's thread to a core, within the launcher's mask and apart from the "
     "node's other processes.",
     [](Settings& to, Value value) {
       to.bind_to_cores = choice(value, {"none", "core"}) == 1;
     }},
    {"MPIX_STATS", "0", "0 or 1, off or on, no or yes, false or true",
     "Prints a line of statistics for each endpoint at MPI_Finalize, on standard error.",
     [](Settings& to, Value value) { to.statistics = flag(value); }},
    // mpix-run reads this one itself, before MPI_Init.
    {"MPIX_SHARED_LIBRARIES", "none", "none, or a list of names such as libfoo, foo or libfoo.so.2",
     "Further libraries that the ranks of an mpix-run process share, with all that those need. "
     "Each rank has its own copy of the others.",
     [](Settings& /*to*/, Value value) { words(value, ", :\t\n"); }},
    {"MPIX_VERBS_MODE", "auto", "auto, ud, rc or xrc",
     "ud: one QP for each endpoint. rc: also an RC QP for each peer. auto: RC for the first 64 "
     "peers of a small job, and for busy peers in a large one. xrc: a sending QP for each remote "
     "process.",
     [](Settings& to, Value value) {
       to.verbs.mode = static_cast<net::verbs::Mode>(choice(value, {"auto", "ud", "rc", "xrc"}));
     }},
    {"MPIX_VERBS_RC_LIMIT", "64", "a number from 0",
     "In auto mode, the most peers to which an endpoint holds RC QPs.",
     [](Settings& to, Value value) { to.verbs.rc_limit = integer(value, 0); }},
    {"MPIX_VERBS_CQ_SIZE", "auto", "auto, or a number from 32, the least that works",
     "Entries in each endpoint's CQ, at most the device's max_cqe. The queues shrink to fit.",
     [](Settings& to, Value value) {
       to.verbs.cq_size = integer_or_auto(value, Options::least_cq_size);
     }},
    {"MPIX_VERBS_DEVICES", "all", "all, or a list of DEVICE or DEVICE:PORT",
     "The adapters to use; all takes the fastest. Each endpoint takes the one nearest its core, "
     "and can fail over to another.",
     [](Settings& to, Value value) { to.verbs.devices = devices(value); }},
    {"MPIX_VERBS_QPS_PER_PEER", "1", "a number from 1 to 8",
     "RC QPs for each peer. Large messages are striped over them.",
     [](Settings& to, Value value) {
       to.verbs.qps_per_peer = integer(value, 1, Options::most_qps_per_peer);
     }},
    {"MPIX_VERBS_COPY_LIMIT", "256k", "a number of bytes from 0",
     "Messages up to this size are copied through registered buffers. Larger ones are registered, "
     "and move by RDMA.",
     [](Settings& to, Value value) { to.verbs.copy_limit = integer(value, 0); }},
    {"MPIX_VERBS_GID_INDEX", "auto", "auto, or a number from 0 to 255",
     "The port's GID. auto prefers RoCE v2 with IPv4, and on InfiniBand routes by LID alone.",
     [](Settings& to, Value value) { to.verbs.gid_index = integer_or_auto(value, 0, 255); }},
    {"MPIX_VERBS_SERVICE_LEVEL", "0", "a number from 0 to 15", "The service level of all packets.",
     [](Settings& to, Value value) { to.verbs.service_level = integer(value, 0, 15); }},
    {"MPIX_VERBS_TRAFFIC_CLASS", "auto", "auto, or a number from 0 to 255",
     "The traffic class of all packets; on RoCE v2, the IP header's DSCP and ECN bits. There, auto "
     "takes the port's configured class, or else 106.",
     [](Settings& to, Value value) { to.verbs.traffic_class = integer_or_auto(value, 0, 255); }},
    {"MPIX_VERBS_PKEY", "auto", "auto, or a number from 0x1 to 0xffff",
     "The partition's P_Key. auto takes the first full membership in the port's table.",
     [](Settings& to, Value value) { to.verbs.partition_key = integer_or_auto(value, 1, 0xffff); }},
    {"MPIX_VERBS_TIMEOUT", "60", "seconds from 0, or a time such as 500ms or 2min",
     "How long traffic may stay unacknowledged before its operations fail. 0 waits for ever.",
     [](Settings& to, Value value) { to.verbs.timeout = duration(value); }},
    {"MPIX_OFI_TIMEOUT", "60", "seconds from 0, or a time such as 500ms or 2min",
     "The same over libfabric. FI_PROVIDER and libfabric's other variables choose the network.",
     [](Settings& to, Value value) { to.ofi.timeout = duration(value); }},
};

}  // namespace

Value trimmed(Value value) {
  constexpr Value spaces = " \t\r\n";
  value.remove_prefix(std::min(value.find_first_not_of(spaces), value.size()));
  return value.substr(0, value.find_last_not_of(spaces) + 1);
}

// Not std::tolower, whose answer depends on the program's locale.
std::string lower_case(Value value) {
  std::string result(value);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::optional<int> positive_integer(Value value) try {
  return integer(value, 1);
} catch (const BadValue&) {
  return {};
}

std::span<const Setting> all_settings() { return table; }

Settings read_settings(const char* const* environment) {
  Settings settings;
  for (const Setting& setting : table) setting.read(settings, setting.default_value);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const Value entry = *environment;
    if (!entry.starts_with("MPIX_")) continue;
    const Value name = entry.substr(0, entry.find('='));
    const Value value = trimmed(entry.substr(std::min(name.size() + 1, entry.size())));
    const auto* const setting = std::find_if(std::begin(table), std::end(table),
                                             [&](const Setting& row) { return row.name == name; });
    if (setting == std::end(table)) {
      settings.warnings.push_back(
          fmt::format("{} is not a setting and is ignored; mpix-info lists the settings", name));
    } else if (!value.empty()) {
      try {
        setting->read(settings, value);
        settings.given[setting->name] = value;
      } catch (const BadValue&) {
        fail(MPI_ERR_ARG, "{} accepts {}, not '{}'", name, setting->accepts, value);
      }
    }
  }
  return settings;
}

}  // namespace mpix::core
