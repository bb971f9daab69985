// What mpix-bench can measure.
#pragma once

#include <functional>
#include <vector>

#include "mpix/tools/bench/results.hpp"
#include "mpix/tools/bench/team.hpp"

namespace mpix::bench {

// One rank's part of a timed workload.
struct Loop {
  enum class Before { nothing, compute, new_thread };

  std::function<void()> round;
  double operations = 1;  // in a round
  Before before_sample = Before::nothing;
};

struct Timed {
  Family family;
  std::function<Loop(const Rank& rank, std::size_t size)> prepare;
};
const std::vector<Timed>& timed_workloads();
std::vector<Timed> message_workloads();
std::vector<Timed> collective_workloads();
std::vector<Timed> window_workloads();
std::vector<Timed> file_workloads();

// Measured once. A sample's `workload` is a suffix to the name.
struct Footprint {
  Family family;
  std::vector<Sample> (*measure)(const Rank& rank, std::size_t size);
};
const std::vector<Footprint>& footprint_workloads();

// Ends the job unless the data that a workload moved is right.
[[noreturn]] void wrong_data();
inline void verify(bool right) {
  if (!right) wrong_data();
}

}  // namespace mpix::bench
