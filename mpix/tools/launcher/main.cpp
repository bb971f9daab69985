// mpix-run: runs an unmodified MPI program with threads as its ranks.
#include <getopt.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "mpix/tools/launcher/ranks.hpp"
#include "mpix/tools/launcher/restart.hpp"

namespace mpix::launcher {
namespace {

constexpr const char* usage = R"(usage: mpix-run [-n P] -e E PROGRAM [ARGUMENT...]
Runs PROGRAM, built with --thread-ranks, as E ranks that are threads of one process.

  -e, --endpoints E   ranks in each process
  -n, --processes P   start P such processes with mpiexec; leave it out under mpiexec or srun
      --mpiexec FILE  the launcher for -n, instead of )" MPIX_MPIEXEC R"(
      --preload LIB   load a copy of LIB, such as a profiler, into each rank
  -h, --help          show this text
      --version       show the version
)";

struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Options {
  int endpoints = 0;
  int processes = 0;
  std::string mpiexec = MPIX_MPIEXEC;
  std::vector<std::string> preloads;
  const char* answer = nullptr;  // to --help or --version
  std::span<char* const> command;
};

int positive(const std::string& option, const std::string& text) {
  int value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ptr != text.data() + text.size() || value < 1)
    throw UsageError(option + " takes a positive number, not '" + text + "'");
  return value;
}

Options parse(int argc, char** argv) {
  static constexpr option words[] = {{"endpoints", required_argument, nullptr, 'e'},
                                     {"processes", required_argument, nullptr, 'n'},
                                     {"mpiexec", required_argument, nullptr, 'm'},
                                     {"preload", required_argument, nullptr, 'p'},
                                     {"help", no_argument, nullptr, 'h'},
                                     {"version", no_argument, nullptr, 'v'},
                                     {}};
  Options options;
  for (int letter = 0; (letter = getopt_long(argc, argv, "+e:n:h", words, nullptr)) != -1;) {
    switch (letter) {
      case 'e': options.endpoints = positive("-e", optarg); break;
      case 'n':
        // mpiexec's other spelling, -np P.
        if (std::strcmp(optarg, "p") == 0 && optind < argc) optarg = argv[optind++];
        options.processes = positive("-n", optarg);
        break;
      case 'm': options.mpiexec = optarg; break;
      case 'p': options.preloads.emplace_back(optarg); break;
      case 'h': options.answer = usage; return options;
      case 'v': options.answer = "mpix-run " MPIX_VERSION "\n"; return options;
      default: throw UsageError("the options are not understood");
    }
  }
  if (options.endpoints == 0) throw UsageError("-e must give the number of ranks in a process");
  if (optind == argc) throw UsageError("no program is named");
  options.command = {argv + optind, argv + argc};
  optind = 1;  // for the program's shared libraries
  return options;
}

// A name without a slash is looked for in PATH, and then in the current directory.
std::string locate(const std::string& name) {
  const char* path = std::getenv("PATH");
  if (name.find('/') != std::string::npos || path == nullptr) return name;
  for (const std::filesystem::path directory : split(path, ":")) {
    if (access((directory / name).c_str(), X_OK) == 0 && is_regular_file(directory / name))
      return directory / name;
  }
  return name;
}

bool is_built_for_ranks(const std::string& program) {
  try {
    return ElfFile::at(program).defines(MPIX_RANK_PROGRAM_NAME);
  } catch (const NotSharedObject&) {
    return false;
  }
}

[[noreturn]] void start_processes(const Options& options) {
  std::vector<std::string> words = {options.mpiexec, "-n", std::to_string(options.processes),
                                    own_file(),      "-e", std::to_string(options.endpoints)};
  for (const std::string& preload : options.preloads)
    words.insert(words.end(), {"--preload", preload});
  words.emplace_back("--");
  words.insert(words.end(), options.command.begin(), options.command.end());
  execute(words);
}

// Each rank may open as many files as a process could, as far as the hard limit allows.
void raise_descriptor_limit(int ranks) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, limit.rlim_cur * (ranks + 1));
  setrlimit(RLIMIT_NOFILE, &limit);
}

void warn_of_allocators(const Namespace& libraries) {
  for (const Library& library : libraries.libraries()) {
    if (!library.is_private() || !library.file->defines("malloc")) continue;
    std::fprintf(stderr,
                 "mpix-run: %s defines malloc, but the ranks of a process have one heap, so other "
                 "libraries will not use it. Put an allocator in LD_PRELOAD instead\n",
                 library.path.c_str());
  }
}

std::deque<Rank>& load_ranks(const std::string& program, const Options& options,
                             std::span<char* const> own_command) {
  // Under OMP_PROC_BIND, loading libgomp pins this thread, and every rank would inherit that.
  cpu_set_t cores;
  const bool has_cores = sched_getaffinity(0, sizeof cores, &cores) == 0;
  static auto& ranks = *new std::deque<Rank>;
  for (int index = 0; index < options.endpoints; ++index)
    ranks.emplace_back(index, program, options.preloads);
  if (has_cores) sched_setaffinity(0, sizeof cores, &cores);
  restart_with_static_tls(own_command, ranks.front().libraries, options.endpoints);
  warn_of_allocators(ranks.front().libraries);
  raise_descriptor_limit(options.endpoints);
  for (Rank& rank : ranks) rank.libraries.load();
  return ranks;
}

int run(std::span<char* const> own_command, const Options& options) {
  if (options.answer != nullptr) return std::fputs(options.answer, stdout) < 0;
  restart_without_profilers(own_command);
  // Checked here too, so that a wrong program is reported once and not by every process.
  const std::string program = locate(options.command.front());
  if (!is_built_for_ranks(program)) {
    throw std::runtime_error(program +
                             " was not built for thread ranks. Compile and link it with `mpix-cc "
                             "--thread-ranks` or `mpix-c++ --thread-ranks`; in CMake, call "
                             "mpix_use_thread_ranks(TARGET).");
  }
  if (options.processes != 0) start_processes(options);
  std::deque<Rank>& ranks = load_ranks(program, options, own_command);
  program_invocation_name = options.command.front();
  program_invocation_short_name = basename(program_invocation_name);
  return run_ranks(ranks, options.command);
}

}  // namespace
}  // namespace mpix::launcher

int main(int argc, char** argv) {
  using namespace mpix::launcher;
  try {
    return run({argv, argv + argc}, parse(argc, argv));
  } catch (const UsageError& error) {
    std::fprintf(stderr, "mpix-run: %s\n%s", error.what(), usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mpix-run: %s\n", error.what());
    return 1;
  }
}
