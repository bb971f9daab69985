// mpix-info: its command line.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <climits>

#include "mpix/tools/info/reports.hpp"
#include "net/log.hpp"

namespace mpix::info {
namespace {

constexpr int usage_error = 2;

// Decimal digits, and perhaps k, m, g or t for a power of 1,024, with or without "b" or "ib".
std::optional<std::uint64_t> read_size(const std::string& value) {
  const std::string lower = CLI::detail::to_lower(value);
  std::uint64_t number = 0;
  const auto [rest, error] = std::from_chars(lower.data(), lower.data() + lower.size(), number);
  if (error != std::errc{}) return {};
  std::string_view unit = rest;
  if (unit.empty() || unit == "b") return number;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  if (power == std::string_view::npos || !(unit.empty() || unit == "b" || unit == "ib")) return {};
  const std::size_t shift = 10 * (power + 1);
  if (number > UINT64_MAX >> shift) return {};
  return number << shift;
}

template <class Target>
CLI::Option* add_number(CLI::App& command, const std::string& name, Target& target,
                        const std::string& help, int most = INT_MAX) {
  const auto read = [name, most, &target](const std::string& value) {
    const std::uint64_t number = read_size(value).value_or(0);
    if (number < 1 || number > static_cast<std::uint64_t>(most)) {
      throw std::invalid_argument(
          fmt::format("{} accepts a whole number from 1 to {}, not '{}'", name, most, value));
    }
    target = static_cast<int>(number);
  };
  return command.add_option_function<std::string>(name, read, help)->type_name("N");
}

struct PlanRequest {
  void add_options(CLI::App& command) {
    add_number(command, "--nodes", job.nodes, "Nodes in the job")->required();
    add_number(command, "--processes-per-node", job.processes_per_node, "Processes on each node")
        ->required();
    add_number(command, "--endpoints-per-process", job.endpoints_per_process,
               "Endpoints in each process", 65536)
        ->required();
    command.add_option("--mode", mode, "In place of MPIX_VERBS_MODE")
        ->transform(CLI::IsMember({"ud", "rc", "xrc", "auto"}, CLI::ignore_case));
    add_number(command, "--rails", job.rails, "Adapters that share a node's endpoints (default 1)",
               1024);
    add_number(command, "--qps-per-peer", qps_per_peer, "In place of MPIX_VERBS_QPS_PER_PEER",
               net::verbs::Options::most_qps_per_peer);
    add_number(command, "--max-qp", max_qp, "An adapter's limit on QPs");
    add_number(command, "--max-cqe", max_cqe, "An adapter's limit on the entries of one CQ");
    const auto read_memlock = [this](const std::string& value) {
      memlock = CLI::detail::to_lower(value) == "unlimited" ? net::verbs::unlimited_memlock
                                                            : read_size(value);
      if (memlock) return;
      throw std::invalid_argument(fmt::format(
          "--memlock accepts bytes, a size such as 64k or 8m, or unlimited, not '{}'", value));
    };
    command
        .add_option_function<std::string>("--memlock", read_memlock,
                                          "A process's locked memory: bytes, 8m, 1g or unlimited")
        ->type_name("SIZE");
    command.footer(
        "Limits that are not given are those of this node's first adapter, if it has one.\n"
        "MPIX_* settings count as they would in the job. The exit status is 0 whether or not the\n"
        "job fits, and 2 for a bad argument.");
  }

  void answer(core::Settings settings, bool as_json) const {
    using net::verbs::Mode;
    if (!mode.empty()) {
      settings.verbs.mode = mode == "ud"    ? Mode::ud
                            : mode == "rc"  ? Mode::rc
                            : mode == "xrc" ? Mode::xrc
                                            : Mode::automatic;
    }
    settings.verbs.qps_per_peer = qps_per_peer.value_or(settings.verbs.qps_per_peer);

    const Adapters adapters = find_adapters(settings);
    if (!adapters.problem.empty()) warn(adapters.problem);
    net::verbs::Limits limits;
    std::string from = "no local adapter";
    if (!adapters.usable.empty()) {
      limits = adapters.usable.front().limits;
      from = adapters.usable.front().name;
    }
    limits.adapters = job.rails;
    limits.max_qp = max_qp.value_or(limits.max_qp);
    limits.max_cqe = max_cqe.value_or(limits.max_cqe);
    limits.memlock = memlock.value_or(limits.memlock);
    if (max_qp || max_cqe || memlock) {
      from = adapters.usable.empty() ? "as given" : "as given, else of " + from;
    }
    print_plan(make_plan(job, settings, limits), from, as_json);
  }

  Job job;
  std::string mode;
  std::optional<int> qps_per_peer, max_qp, max_cqe;
  std::optional<std::uint64_t> memlock;
};

int run(int argc, char** argv) {
  CLI::App app("Shows what MPIX Endpoints finds on this node, or what a job would take.",
               "mpix-info");
  bool as_json = false;
  int processes = 1;
  PlanRequest request;
  app.set_version_flag("--version", "MPIX Endpoints " MPIX_VERSION);
  app.add_flag("--json", as_json, "Print JSON");
  CLI::Option* sharing = add_number(app, "--processes-per-node", processes,
                                    "How many would share this node (default 1)", 65536);
  CLI::App* plan = app.add_subcommand("plan", "Count the queues and pinned memory of a job");
  request.add_options(*plan);
  plan->add_flag("--json", as_json, "Print JSON");
  plan->excludes(sharing);
  const CLI::App* page = app.add_subcommand("settings", "Print the settings as a Markdown page");
  app.require_subcommand(0, 1);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& early_end) {
    return app.exit(early_end);
  }

  if (page->parsed()) {
    print_settings_page();
    return 0;
  }
  const core::Settings settings = core::read_settings(environ);
  for (const std::string& warning : settings.warnings) warn(warning);
  if (plan->parsed()) {
    request.answer(settings, as_json);
  } else {
    print_node(Node(settings, processes), as_json);
  }
  return 0;
}

}  // namespace
}  // namespace mpix::info

int main(int argc, char** argv) {
  try {
    return mpix::info::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mpix-info: %s\nRun with --help for the options.\n", error.what());
    return mpix::info::usage_error;
  }
}
