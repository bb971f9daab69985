// Parses the command line, and expands sets of workloads.
#include "mpix/tools/bench/options.hpp"

#include <CLI/CLI.hpp>
#include <map>

namespace mpix::bench {
namespace {

using Names = std::vector<std::string>;

Names sweep(const std::string& family, std::size_t from, std::size_t to) {
  Names names;
  for (std::size_t bytes = from; bytes <= to; bytes *= 2) {
    const int unit = bytes >= 1 << 20 ? 2 : bytes >= 1 << 10 ? 1 : 0;
    names.push_back(family + "-" + std::to_string(bytes >> 10 * unit) +
                    std::array{"", "k", "m"}[unit]);
  }
  return names;
}

const std::map<std::string, Names> sets{
    {"main",
     {"latency-8", "latency-1k", "rate-8", "deep-4096", "halo-4k", "touched-64k", "pingpong-4m",
      "barrier", "allreduce-8", "allreduce-1m", "face-64"}},
    {"collectives",
     {"barrier", "bcast-8", "bcast-1m", "reduce-8", "reduce-1m", "allreduce-8", "allreduce-1m",
      "allgather-8", "allgather-64k", "alltoall-8", "alltoall-64k"}},
    {"windows",
     {"put-8", "put-8-own", "put-1m-own", "put-rate", "fetch-add", "fetch-add-own", "acc-64k",
      "lock-8", "fence-4k", "pscw-4k"}},
    {"files", {"file-1m", "file-striped", "file-shared"}},
    {"sweep", sweep("touched", 1, 16 << 20)},
};

Choice choose(const std::string& name, const std::vector<Family>& families) {
  if (name.starts_with("put-") && name.size() > 8 && name.ends_with("-own")) {
    Choice choice = choose("put-own-" + name.substr(4, name.size() - 8), families);
    choice.name = name;
    return choice;
  }
  // A family that takes no size may have a dash in its own name.
  const bool whole = std::any_of(families.begin(), families.end(),
                                 [&](const Family& known) { return known.name == name; });
  const auto dash = whole ? std::string::npos : name.rfind('-');
  Choice choice{name, name.substr(0, dash)};
  const auto family = std::find_if(families.begin(), families.end(), [&](const Family& known) {
    return known.name == choice.family;
  });
  if (family == families.end()) throw CLI::ValidationError(name, "no such workload; see --help");
  if (family->sized != (dash != std::string::npos)) {
    throw CLI::ValidationError(
        name, family->sized ? "it needs a size, as in " + name + "-8" : "it takes no size");
  }
  if (!family->sized) return choice;
  std::string size = name.substr(dash + 1);
  if (!CLI::AsSizeValue(false)(size).empty() || !CLI::Range(1, 1 << 30)(size).empty()) {
    throw CLI::ValidationError(name, "the size must be from 1 to 1g");
  }
  choice.size = std::stoul(size);
  return choice;
}

std::string describe(const std::vector<Family>& families) {
  std::ostringstream text;
  text << "Workloads (N is a size such as 8, 4k or 1m), and what one operation is:\n" << std::left;
  for (const Family& family : families) {
    text << "  " << std::setw(16) << family.name + (family.sized ? "-N" : "") << family.help
         << '\n';
  }
  text << "Sets: main (the default), collectives, windows, files, and sweep (touched-1 to "
          "touched-16m).";
  return text.str();
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv, const std::vector<Family>& families,
                                     int processes, bool speaker, int& status) {
  const std::map<std::string, Mode> modes{{"endpoints", Mode::endpoints},
                                          {"processes", Mode::processes},
                                          {"threads", Mode::threads},
                                          {"threadcomm", Mode::threadcomm}};
  Options options;
  std::string mode = "endpoints";
  Names names{"main"};
  CLI::App app("Measures MPI on endpoints, processes or threads. Start it with mpiexec.",
               "mpix-bench");
  app.footer(describe(families));
  app.add_option("workloads", names, "Workloads, or sets of them");
  app.add_option("-m,--mode", mode, "What the ranks are")
      ->transform(CLI::IsMember(modes, CLI::ignore_case))
      ->capture_default_str();
  const auto* threads =
      app.add_option("-t,--threads", options.threads,
                     "Threads in each process (default: 1, or 2 in a lone process)")
          ->check(CLI::Range(1, 4096));
  app.add_option("--samples", options.samples, "Samples of each workload")
      ->check(CLI::Range(1, 100000))
      ->capture_default_str();
  app.add_option("--seconds", options.seconds, "Stop sampling a workload after this long")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_flag("!--no-pin", options.pin, "Do not pin each rank to a hardware thread");
  app.add_flag("-q,--quiet", options.quiet, "Print neither progress nor the table");
  app.add_option("--label", options.label, "The contender's name in the files (default: the mode)");
  app.add_option("--json", options.json_file, "Write every sample to this file");
  app.add_option("--csv", options.csv_file, "The same, as CSV");
  try {
    app.parse(argc, argv);
    options.mode = modes.at(mode);
    if (options.label.empty()) options.label = mode;
    const bool threads_are_ranks =
        options.mode == Mode::endpoints || options.mode == Mode::threadcomm;
    if (threads->empty() && threads_are_ranks && processes == 1) options.threads = 2;
    if (options.mode == Mode::processes && options.threads > 1) {
      throw CLI::ValidationError("--threads", "processes have one thread each");
    }
    if (processes * (threads_are_ranks ? options.threads : 1) < 2) {
      throw CLI::ValidationError(
          "there must be two ranks at least: start more processes with mpiexec -n");
    }
    for (const std::string& typed : names) {
      const std::string name = CLI::detail::to_lower(typed);
      for (const std::string& each : sets.contains(name) ? sets.at(name) : Names{name}) {
        options.workloads.push_back(choose(each, families));
      }
    }
    for (const std::string& file : {options.json_file, options.csv_file}) {
      if (speaker && !file.empty() && !std::ofstream(file, std::ios::app))
        throw CLI::ValidationError(file, "cannot be written");
    }
  } catch (const CLI::ParseError& error) {
    if (speaker) app.exit(error);
    status = error.get_exit_code() == 0 ? 0 : 2;
    return {};
  }
  return options;
}

}  // namespace mpix::bench
