// A list of integers, kept as arithmetic progressions. Tables of ranks are mostly a few of those.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <variant>
#include <vector>

namespace mpix::core {

// How many of `offset`, `offset + stride` and so on lie within 0 to `extent` - 1, up to `most`.
inline int steps_within(int offset, int stride, int extent, int most) {
  if (most == 1 || stride == 0) return most;
  return std::min(most, (stride > 0 ? extent - 1 - offset : offset) / std::abs(stride) + 1);
}

// Each integer has a tag, which is the same throughout a run.
template <class Tag = std::monostate>
class Runs {
 public:
  struct Run {
    int at(int step) const { return static_cast<int>(first + std::int64_t{step} * stride); }
    // The step that gives `value`, or -1.
    int step_of(int value) const {
      const std::int64_t distance = std::int64_t{value} - first;
      if (distance == 0) return 0;
      const bool hit = stride != 0 && distance % stride == 0 && distance / stride > 0;
      return hit && distance / stride < count ? static_cast<int>(distance / stride) : -1;
    }

    int start;  // the position of its first integer in the list
    int first;
    int stride;
    int count;
    [[no_unique_address]] Tag tag;
  };

  int size() const { return size_; }
  const std::vector<Run>& runs() const { return runs_; }

  const Run& run_at(int position) const {
    if (runs_.size() == 1) [[likely]]
      return runs_[0];
    return std::ranges::upper_bound(runs_, position, {}, &Run::start)[-1];
  }
  int operator[](int position) const {
    const Run& run = run_at(position);
    return run.at(position - run.start);
  }
  // Whether each integer is its own position.
  bool is_identity() const {
    return std::ranges::all_of(
        runs_, [](const Run& run) { return run.first == run.start && run.stride == 1; });
  }
  // The first position of `value`, or -1.
  int find(int value) const {
    for (const Run& run : runs_) {
      if (const int step = run.step_of(value); step >= 0) return run.start + step;
    }
    return -1;
  }

  void append(int first, int count = 1, int stride = 1, const Tag& tag = {}) {
    if (count == 0) return;
    if (runs_.empty() || !extend(runs_.back(), first, count, stride, tag))
      runs_.push_back({size_, first, count == 1 ? 1 : stride, count, tag});
    size_ += count;
  }
  // Appends what `from` has at a progression of positions.
  void append_from(const Runs& from, int position, int count = 1, int stride = 1) {
    for (int done = 0; done < count;) {
      const int next = position + done * stride;
      const Run& run = from.run_at(next);
      const int steps = steps_within(next - run.start, stride, run.count, count - done);
      append(run.at(next - run.start), steps, steps == 1 ? 1 : run.stride * stride, run.tag);
      done += steps;
    }
  }

 private:
  static bool extend(Run& last, int first, int count, int stride, const Tag& tag) {
    const std::int64_t gap = std::int64_t{first} - last.at(last.count - 1);
    if (!(last.tag == tag) || !std::in_range<int>(gap) || (last.count > 1 && gap != last.stride) ||
        (count > 1 && gap != stride)) {
      return false;
    }
    last.stride = static_cast<int>(gap);
    last.count += count;
    return true;
  }

  std::vector<Run> runs_;
  int size_ = 0;
};

}  // namespace mpix::core
