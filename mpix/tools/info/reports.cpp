// The text and JSON forms of the reports.
#include "mpix/tools/info/reports.hpp"

#include <fmt/core.h>
#include <hwloc.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "threads/placement.hpp"

namespace mpix::info {
namespace {

using Json = nlohmann::ordered_json;
using net::verbs::Limits;

template <class... Arguments>
void say(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  std::puts(fmt::format(format, arguments...).c_str());
}

// The environment may hold any bytes.
void say_json(const Json& json) {
  say("{}", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

// Such as "0-3,8".
std::string ranges_of(const std::vector<int>& numbers) {
  std::string list;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    list += fmt::format("{}{}", list.empty() ? "" : ",", numbers[first]);
    if (last > first) list += fmt::format("-{}", numbers[last]);
  }
  return list.empty() ? "none" : list;
}

Json memlock_json(std::uint64_t bytes) {
  return bytes == net::verbs::unlimited_memlock ? Json() : Json(bytes);
}

// A limit that is not known is null.
Json device_limits(const Limits& limits) {
  Json json;
  for (const auto& [name, value] : {std::pair{"max_qp", limits.max_qp},
                                    {"max_cq", limits.max_cq},
                                    {"max_cqe", limits.max_cqe},
                                    {"max_srq", limits.max_srq},
                                    {"max_qp_wr", limits.max_qp_wr},
                                    {"max_srq_wr", limits.max_srq_wr},
                                    {"mtu", limits.mtu}}) {
    json[name] = value == net::verbs::no_limit ? Json() : Json(value);
  }
  return json;
}

std::string limits_text(const Limits& limits) {
  std::string line;
  const Json json = device_limits(limits);
  for (const auto& limit : json.items()) {
    if (limit.value().is_null()) continue;
    line += fmt::format("{}{} {}", line.empty() ? "" : ", ", limit.key(), limit.value().dump());
  }
  return line;
}

std::vector<int> homes_served(const Node& node, std::size_t adapter) {
  std::vector<int> homes;
  for (int home = 0; home < node.topology.cores(); ++home) {
    const std::size_t chosen = node.topology.device_for(home, node.adapters.devices);
    if (chosen == adapter) homes.push_back(home);
  }
  return homes;
}

int count_of(const Node& node, hwloc_obj_type_t type) {
  return hwloc_get_nbobjs_by_type(node.topology.handle(), type);
}

// Null if the setting has its default.
const char* value_of(const core::Setting& setting) {
  const char* value = std::getenv(std::string(setting.name).c_str());
  return value != nullptr && *value != '\0' ? value : nullptr;
}

Json node_json(const Node& node) {
  Json json{{"version", MPIX_VERSION}, {"base", node.base}};
  json["topology"] = {{"packages", count_of(node, HWLOC_OBJ_PACKAGE)},
                      {"numa_nodes", count_of(node, HWLOC_OBJ_NUMANODE)},
                      {"cores", count_of(node, HWLOC_OBJ_CORE)},
                      {"hardware_threads", node.topology.hardware_threads()},
                      {"allowed", node.topology.allowed()}};
  for (int home = 0; home < node.topology.cores(); ++home) {
    json["topology"]["homes"].push_back({{"hardware_threads", node.topology.home(home)},
                                         {"numa_node", threads::memory_node(node.topology, home)}});
  }
  json["devices"] = Json::array();
  for (std::size_t i = 0; i < node.adapters.usable.size(); ++i) {
    Json device{{"name", node.adapters.usable[i].name}, {"homes", homes_served(node, i)}};
    device.update(device_limits(node.adapters.usable[i].limits));
    json["devices"].push_back(device);
  }
  json["unused_devices"] = json["unused_ports"] = Json::array();
  for (const auto& [name, reason] : node.adapters.unused) {
    json["unused_ports"].push_back({{"name", name}, {"reason", reason}});
    const std::string device = name.substr(0, name.rfind(':'));
    Json& devices = json["unused_devices"];
    if (std::ranges::count(node.adapters.devices, device) == 0 &&
        (devices.empty() || devices.back() != device))
      devices.push_back(device);
  }
  json["device_problem"] = node.adapters.problem.empty() ? Json() : Json(node.adapters.problem);
  json["provider"] = node.fabric.provider.empty() ? Json() : Json(node.fabric.provider);
  json["provider_domains"] = node.fabric.domains;
  json["provider_problem"] = node.fabric.reason.empty() ? Json() : Json(node.fabric.reason);
  json["memlock"] = memlock_json(net::verbs::memlock_limit());
  json["processes_per_node"] = node.processes;
  json["endpoints"] = node.limit.endpoints;
  json["endpoints_reason"] = node.limit.reason;
  json["endpoints_advised"] = node.advised;
  for (const core::Setting& setting : core::all_settings()) {
    const char* value = value_of(setting);
    json["settings"].push_back({{"name", setting.name},
                                {"value", value != nullptr ? value : setting.default_value},
                                {"default", setting.default_value},
                                {"accepts", setting.accepts},
                                {"help", setting.help}});
  }
  return json;
}

void say_wrapped(std::string_view words) {
  constexpr std::size_t width = 74;
  while (!words.empty()) {
    const std::size_t end = words.size() <= width ? words.size() : words.rfind(' ', width);
    say("      {}", words.substr(0, end));
    words.remove_prefix(end >= words.size() ? words.size() : end + 1);
  }
}

const char* mode_name(const Plan& plan) {
  return std::array{"auto", "ud", "rc", "xrc"}[static_cast<int>(plan.options.mode)];
}

using Scopes = std::array<std::pair<const char*, Resources>, 4>;

Scopes scopes_of(const Plan& plan) {
  return {{{"endpoint", plan.endpoint},
           {"process", plan.process},
           {"adapter", plan.adapter},
           {"node", plan.node}}};
}

Json plan_json(const Plan& plan, const std::string& limits_from) {
  Json json{{"nodes", plan.job.nodes},
            {"processes_per_node", plan.job.processes_per_node},
            {"mode", mode_name(plan)},
            {"rails", plan.job.rails},
            {"qps_per_peer", plan.options.qps_per_peer},
            {"ranks", plan.ranks},
            {"verbs_peers_per_endpoint", plan.verbs_peers},
            {"rc_peers_per_endpoint", plan.rc_peers}};
  for (const auto& [scope, needs] : scopes_of(plan)) {
    const std::string per = fmt::format("_per_{}", scope);
    if (per != "_per_endpoint") json["endpoints" + per] = needs.endpoints;
    json["qps" + per] = needs.qps;
    json["cqs" + per] = needs.cqs;
    json["srqs" + per] = needs.srqs;
    json["cq_entries" + per] = needs.cq_entries;
    json["pinned_bytes" + per] = needs.pinned_bytes;
  }
  json["limits"] = device_limits(plan.limits);
  json["limits"]["memlock"] = memlock_json(plan.limits.memlock);
  json["limits_from"] = limits_from;
  json["fits"] = plan.problems.empty();
  json["advice"] = plan.problems;
  json["notes"] = plan.notes;
  return json;
}

}  // namespace

void print_node(const Node& node, bool as_json) {
  if (as_json) return say_json(node_json(node));
  const auto row = [](const char* label, const std::string& value) {
    say("{:<24}{}", label, value);
  };
  row("MPIX Endpoints", MPIX_VERSION);
  row("Base", node.base);
  row("Topology", fmt::format("packages {}, NUMA nodes {}, cores {}, hardware threads {}",
                              count_of(node, HWLOC_OBJ_PACKAGE), count_of(node, HWLOC_OBJ_NUMANODE),
                              count_of(node, HWLOC_OBJ_CORE), node.topology.hardware_threads()));
  row("This process", fmt::format("cores {}, hardware threads {}", node.topology.cores(),
                                  ranges_of(node.topology.allowed())));
  const Adapters& adapters = node.adapters;
  for (std::size_t i = 0; i < adapters.usable.size(); ++i) {
    row("RDMA device", fmt::format("{}, serving homes {}", adapters.usable[i].name,
                                   ranges_of(homes_served(node, i))));
    row("", limits_text(adapters.usable[i].limits));
  }
  for (const auto& [name, reason] : adapters.unused)
    row("RDMA device", fmt::format("{} is not used: {}", name, reason));
  if (!adapters.problem.empty()) row("Jobs fall back", adapters.problem);
  if (adapters.usable.empty() && adapters.unused.empty()) {
    row("RDMA device", "none");
  }
  for (const std::string& domain : node.fabric.domains)
    row("libfabric provider", fmt::format("{} on {}", node.fabric.provider, domain));
  if (node.fabric.provider.empty()) row("libfabric provider", "none: " + node.fabric.reason);
  row("memlock", size_text(net::verbs::memlock_limit()));
  row("MPIX_ENDPOINTS", fmt::format("{}: {}", node.limit.endpoints, node.limit.reason));
  if (!adapters.usable.empty() || !node.fabric.provider.empty())
    row("", "In a job on one node, no limit of the network lowers it.");
  row("MPIX_ENDPOINTS_ADVISED", fmt::format("{}", node.advised));

  say("\nSettings");
  for (const core::Setting& setting : core::all_settings()) {
    if (const char* value = value_of(setting)) {
      say("  {}={} (default: {})", setting.name, value, setting.default_value);
    } else {
      say("  {}={} (default)", setting.name, setting.default_value);
    }
    say_wrapped(fmt::format("{} Accepts {}.", setting.help, setting.accepts));
  }
}

void print_plan(const Plan& plan, const std::string& limits_from, bool as_json) {
  if (as_json) return say_json(plan_json(plan, limits_from));
  say("{} ranks, all to all, in {} mode. Each has {} peers over verbs, {} of them on {}.\n",
      plan.ranks, mode_name(plan), plan.verbs_peers, plan.rc_peers,
      plan.options.mode == net::verbs::Mode::xrc ? "XRC" : "RC");
  const auto row = [](const auto&... cells) {
    say("{:<9} {:>9} {:>9} {:>6} {:>6} {:>11} {:>11}", cells...);
  };
  row("For each", "Endpoints", "QPs", "CQs", "SRQs", "CQ entries", "Pinned");
  for (const auto& [scope, needs] : scopes_of(plan)) {
    row(scope, needs.endpoints, needs.qps, needs.cqs, needs.srqs, needs.cq_entries,
        size_text(needs.pinned_bytes));
  }
  say("\nLimits ({}): {}, memlock {}", limits_from, limits_text(plan.limits),
      size_text(plan.limits.memlock));
  say("{}", plan.problems.empty() ? "The job fits." : "The job does not fit.");
  for (const std::string& problem : plan.problems) say("- {}", problem);
  for (const std::string& note : plan.notes) say("- {}", note);
}

void print_settings_page() {
  say(R"(# Settings

<!-- Written by `mpix-info settings > docs/settings.md`, from the table in core/settings.cpp. -->

Settings are environment variables, read once by `MPI_Init`. Give every process the same ones.
Words may be in either case, numbers may end in `k` or `m`, and an empty value means the default.
A bad value ends the job with a message that names the setting; an unknown `MPIX_` variable draws
a warning. `mpix-info` shows the values in force.

| Setting | Default | Accepts | Meaning |
|---|---|---|---|)");
  for (const core::Setting& setting : core::all_settings()) {
    say("| `{}` | `{}` | {} | {} |", setting.name, setting.default_value, setting.accepts,
        setting.help);
  }
}

}  // namespace mpix::info
