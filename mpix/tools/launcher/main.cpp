// mpix-run: runs an unmodified MPI program with threads as its ranks.
#include <getopt.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <system_error>

#include "mpix/tools/launcher/ranks.hpp"

namespace mpix::launcher {
namespace {

constexpr const char* usage = R"(usage: mpix-run [-n P] -e E PROGRAM [ARGUMENT...]
Runs PROGRAM, built with --thread-ranks, as E ranks that are threads of one process.

  -e, --endpoints E   ranks in each process
  -n, --processes P   start P such processes with mpiexec; leave it out under mpiexec or srun
      --mpiexec FILE  the launcher for -n, instead of )" MPIX_MPIEXEC R"(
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

[[noreturn]] void start_processes(const Options& options) {
  char self[PATH_MAX] = "";
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot find mpix-run's own file");
  std::vector<std::string> words = {options.mpiexec,
                                    "-n",
                                    std::to_string(options.processes),
                                    self,
                                    "-e",
                                    std::to_string(options.endpoints),
                                    "--"};
  words.insert(words.end(), options.command.begin(), options.command.end());
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + options.mpiexec);
}

int run(const Options& options) {
  if (options.answer != nullptr) return std::fputs(options.answer, stdout) < 0;
  // Under OMP_PROC_BIND, loading libgomp pins this thread, and every rank would inherit that.
  cpu_set_t cores;
  const bool has_cores = sched_getaffinity(0, sizeof cores, &cores) == 0;
  const auto restore_cores = [&] {
    if (has_cores) sched_setaffinity(0, sizeof cores, &cores);
  };
  std::vector<Copy> copies;
  {
    // Read here too, so that a wrong program is reported once and not by every process.
    const Image image(options.command.front());
    restore_cores();
    if (options.processes != 0) start_processes(options);
    for (int rank = 0; rank < options.endpoints; ++rank) copies.push_back(image.load());
  }
  restore_cores();
  program_invocation_name = options.command.front();
  program_invocation_short_name = basename(program_invocation_name);
  return run_ranks(copies, options.command);
}

}  // namespace
}  // namespace mpix::launcher

int main(int argc, char** argv) {
  using namespace mpix::launcher;
  try {
    return run(parse(argc, argv));
  } catch (const UsageError& error) {
    std::fprintf(stderr, "mpix-run: %s\n%s", error.what(), usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mpix-run: %s\n", error.what());
    return 1;
  }
}
