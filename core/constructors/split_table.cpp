// Packs a split's entries, and picks out the ranks of a color.
#include "core/constructors/split_table.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

namespace mpix::core {

bool SplitTable::Run::extend(const SplitEntry& entry) {
  const std::array columns{std::pair(&rank, entry.rank), std::pair(&color, entry.color),
                           std::pair(&key, entry.key)};
  const auto gap = [&](const auto& column) {
    return std::int64_t{column.second} - column.first->at(count - 1);
  };
  for (const auto& column : columns) {
    if (count == 1 ? !std::in_range<int>(gap(column)) : gap(column) != column.first->stride)
      return false;
  }
  for (const auto& column : columns) column.first->stride = static_cast<int>(gap(column));
  ++count;
  return true;
}

// In the order of colors, so that ranks which take a few of them in turn make one run for each.
std::vector<std::byte> SplitTable::pack(std::span<SplitEntry> entries) {
  std::ranges::sort(entries, {},
                    [](const SplitEntry& entry) { return std::pair(entry.color, entry.rank); });
  Header header{entries[0].verdict};
  std::vector<std::byte> packed(sizeof header);
  Run run;
  for (const SplitEntry& entry : entries) {
    header.verdict.merge(entry.verdict);
    if (header.runs == 0 || !run.extend(entry)) {
      run = {{entry.rank}, {entry.color}, {entry.key}};
      packed.resize(sizeof header + ++header.runs * sizeof run);
    }
    std::memcpy(&packed[packed.size() - sizeof run], &run, sizeof run);
  }
  std::memcpy(packed.data(), &header, sizeof header);
  return packed;
}

SplitTable::SplitTable(Roster::Pointer parent, std::span<const std::byte> packed)
    : parent_(std::move(parent)) {
  runs_.reserve(packed.size() / sizeof(Run));
  while (!packed.empty()) {
    Header header;
    std::memcpy(&header, packed.data(), sizeof header);
    verdict_.merge(header.verdict);
    runs_.resize(runs_.size() + header.runs);
    std::memcpy(&runs_[runs_.size() - header.runs], &packed[sizeof header],
                header.runs * sizeof(Run));
    packed = packed.subspan(sizeof header + header.runs * sizeof(Run));
  }
}

Roster::Pointer SplitTable::roster(int color) const {
  std::unique_lock lock(mutex_);
  Selected& selected = selected_[color];
  lock.unlock();
  const std::lock_guard making(selected.mutex);
  if (!selected.roster) selected.roster = select(color);
  return selected.roster;
}

// Each comes with its keys in ascending order.
std::vector<SplitTable::Run> SplitTable::runs_with(int color) const {
  std::vector<Run> found;
  for (const Run& run : runs_) {
    const int step =
        Runs<>::Run{0, run.color.first, run.color.stride, run.count, {}}.step_of(color);
    if (step < 0) continue;
    if (run.color.stride != 0) {
      found.push_back({{run.rank.at(step)}, {color}, {run.key.at(step)}});
    } else if (run.key.stride >= 0 || run.key.stride == INT_MIN) {
      found.push_back(run);
    } else {
      const int last = run.count - 1;
      found.push_back({{run.rank.at(last), -run.rank.stride},
                       {color},
                       {run.key.at(last), -run.key.stride},
                       run.count});
    }
  }
  return found;
}

Roster::Pointer SplitTable::select(int color) const {
  const auto order = [](const Run& run, int step) {
    return std::pair(run.key.at(step), run.rank.at(step));
  };
  std::vector<Run> runs = runs_with(color);
  std::ranges::sort(runs, {}, [&](const Run& run) { return order(run, 0); });
  bool in_order = true;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    in_order &= runs[i].key.stride >= 0 &&
                (i == 0 || order(runs[i - 1], runs[i - 1].count - 1) < order(runs[i], 0));
  }

  Runs<> ranks;
  if (in_order) {
    for (const Run& run : runs) ranks.append(run.rank.first, run.count, run.rank.stride);
  } else {
    std::vector<std::pair<int, int>> members;
    for (const Run& run : runs) {
      for (int step = 0; step < run.count; ++step) members.push_back(order(run, step));
    }
    std::ranges::sort(members);
    for (const auto& member : members) ranks.append(member.second);
  }
  return Roster::select(parent_, ranks);
}

}  // namespace mpix::core
