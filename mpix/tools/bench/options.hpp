// mpix-bench's command line.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace mpix::bench {

// What the ranks are.
enum class Mode {
  endpoints,
  attached,  // endpoints of the static model
  processes,
  threads,     // share their process's rank, each on a communicator of its own
  threadcomm,  // MPIX_Threadcomm_*: ours, or the base's own in a plain build
};

// A workload as it is named: "latency-8" is the family "latency" at size 8.
struct Choice {
  std::string name;
  std::string family;
  std::size_t size = 0;
};

struct Family {
  std::string name;
  std::string help;  // empty for a variant that another's help explains
  bool sized = true;
};

struct Options {
  Mode mode = Mode::endpoints;
  int threads = 1;
  std::vector<Choice> workloads;
  int samples = 25;
  double seconds = 2;
  bool pin = true;
  bool quiet = false;
  std::string label;
  std::string json_file;
  std::string csv_file;
};

// The set that holds the workload at some size, or else its name without the size.
std::string group_of(const std::string& workload);

// Returns nothing, and sets `status`, after help or an error, which only a `speaker` prints.
std::optional<Options> parse_options(int argc, char** argv, const std::vector<Family>& families,
                                     int processes, bool speaker, int& status);

}  // namespace mpix::bench
