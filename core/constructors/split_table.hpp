// The colors and keys of a split, kept as arithmetic progressions, and the rosters that they give.
#pragma once

#include <span>

#include "core/constructors/agreement.hpp"

namespace mpix::core {

// One rank's arguments.
struct SplitEntry {
  Verdict verdict;
  int rank = 0;
  int color = 0;
  int key = 0;
};

// Any thread may use it.
class SplitTable {
 public:
  // The entries of one process as they travel. Those of several may be joined end to end.
  static std::vector<std::byte> pack(std::span<SplitEntry> entries);

  // For all ranks of `parent`.
  SplitTable(Roster::Pointer parent, std::span<const std::byte> packed);

  const Verdict& verdict() const { return verdict_; }
  // Made by the first caller with that color. It may be empty.
  Roster::Pointer roster(int color) const;

 private:
  struct Progression {
    int at(int step) const { return static_cast<int>(first + std::int64_t{step} * stride); }

    int first = 0;
    int stride = 0;
  };
  struct Run {
    bool extend(const SplitEntry& entry);

    Progression rank, color, key;
    int count = 1;
  };
  struct Header {
    Verdict verdict;
    std::size_t runs = 0;
  };
  struct Selected {
    threads::AdaptiveMutex mutex;
    Roster::Pointer roster;
  };

  std::vector<Run> runs_with(int color) const;
  Roster::Pointer select(int color) const;

  Roster::Pointer parent_;
  Verdict verdict_;
  std::vector<Run> runs_;
  mutable threads::AdaptiveMutex mutex_;
  mutable std::map<int, Selected> selected_;
};

}  // namespace mpix::core
