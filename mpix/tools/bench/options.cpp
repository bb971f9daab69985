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

// Each family at each size.
Names grid(const Names& families, const Names& sizes) {
  Names names;
  for (const std::string& family : families) {
    for (const std::string& size : sizes) names.emplace_back(family).append("-").append(size);
  }
  return names;
}

Names join(std::initializer_list<Names> parts) {
  Names names;
  for (const Names& part : parts) names.insert(names.end(), part.begin(), part.end());
  return names;
}

// A set may name other sets.
const std::map<std::string, Names> sets{
    {"messages", {"transfers", "halos", "modes", "matching", "requests", "datatypes"}},
    {"transfers", join({{"latency-8", "latency-1k", "pingpong-4m"},
                        grid({"rate"}, {"8", "1k", "64k"}),
                        grid({"touched"}, {"4k", "16k", "64k", "1m"}),
                        grid({"skewed"}, {"77", "5003", "20011", "300007"})})},
    {"halos", join({grid({"halo"}, {"256", "4k", "16k", "64k", "512k"}),
                    grid({"sendrecv", "replace"}, {"8", "3001", "100003"})})},
    {"modes",
     join({grid({"ssend", "bsend", "rsend", "across"}, {"8", "3001", "100003"}), {"issend-32"}})},
    {"matching", join({grid({"any", "iprobe", "mprobe"}, {"8"}),
                       grid({"probe"}, {"8", "3001", "100003"}),
                       {"deep-4096", "unexpected-16", "wild-4096"}})},
    {"requests", join({grid({"persistent"}, {"8", "3001", "100003"}),
                       grid({"partitioned"}, {"8", "1000", "64k"}),
                       grid({"waitany", "testsome"}, {"4", "200"}),
                       {"test-8", "waitsome-32", "testall-32"}})},
    {"datatypes", join({{"contiguous-24", "face-8", "face-64"},
                        grid({"vector", "indexed", "struct"}, {"64", "3000", "200k"}),
                        grid({"rows"}, {"4k", "200k"})})},
    {"main",
     {"latency-8", "latency-1k", "rate-8", "deep-4096", "halo-4k", "touched-64k", "pingpong-4m",
      "barrier", "allreduce-8", "allreduce-1m", "face-64"}},
    {"collectives", {"movements", "reductions", "forms", "constructors"}},
    {"movements",
     join({{"barrier", "bcast-8", "bcast-256k", "alltoall-128k"},
           grid({"bcast", "allgather", "alltoall"}, {"1k", "20011"}),
           grid({"scatter", "gather", "neighbours"}, {"8", "3001", "100003"}),
           grid({"scatterv", "gatherv", "allgatherv", "alltoallv", "alltoallw"}, {"77", "100003"}),
           {"allgather-8", "alltoall-8"}})},
    {"reductions", join({{"allreduce-1m"},
                         grid({"reduce", "allreduce", "userop", "inter", "scan", "redscat"},
                              {"8", "3000", "200k"})})},
    {"forms", join({{"ibarrier", "pbarrier"},
                    grid({"ibcast", "pbcast", "iallreduce", "pallreduce", "ialltoall", "palltoall",
                          "igather", "ineighbours"},
                         {"8", "20000"})})},
    {"constructors", {"split", "dup", "dup-barrier", "subgroup"}},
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

void add_choices(const std::string& name, const std::vector<Family>& families,
                 std::vector<Choice>& choices) {
  if (!sets.contains(name)) return choices.push_back(choose(name, families));
  for (const std::string& member : sets.at(name)) add_choices(member, families, choices);
}

std::string describe(const std::vector<Family>& families) {
  std::ostringstream text;
  text << "Workloads (N is a size such as 8, 4k or 1m), and what one operation is:\n" << std::left;
  for (const Family& family : families) {
    if (family.help.empty()) continue;
    text << "  " << std::setw(16) << family.name + (family.sized ? "-N" : "") << family.help
         << '\n';
  }
  text << "Sets (main is the default, and sweep is touched-1 to touched-16m):\n ";
  for (const auto& set : sets) text << ' ' << set.first;
  return text.str();
}

// The name without its size.
std::string stem_of(const std::string& workload) {
  const auto dash = workload.rfind('-');
  const bool sized = dash != std::string::npos && std::isdigit(workload[dash + 1]) != 0;
  return sized ? workload.substr(0, dash) : workload;
}

}  // namespace

std::string group_of(const std::string& workload) {
  for (const auto& [name, members] : sets) {
    const auto is_kin = [&](const std::string& each) { return stem_of(each) == stem_of(workload); };
    if (name != "main" && name != "sweep" && std::any_of(members.begin(), members.end(), is_kin))
      return name;
  }
  return stem_of(workload);
}

std::optional<Options> parse_options(int argc, char** argv, const std::vector<Family>& families,
                                     int processes, bool speaker, int& status) {
  const std::map<std::string, Mode> modes{{"endpoints", Mode::endpoints},
                                          {"static", Mode::attached},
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
    const bool threads_are_ranks = options.mode != Mode::processes && options.mode != Mode::threads;
    if (threads->empty() && threads_are_ranks && processes == 1) options.threads = 2;
    if (options.mode == Mode::processes && options.threads > 1) {
      throw CLI::ValidationError("--threads", "processes have one thread each");
    }
    if (processes * (threads_are_ranks ? options.threads : 1) < 2) {
      throw CLI::ValidationError(
          "there must be two ranks at least: start more processes with mpiexec -n");
    }
    for (const std::string& typed : names)
      add_choices(CLI::detail::to_lower(typed), families, options.workloads);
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
