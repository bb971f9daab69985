// Chooses among a few ways to do one job, by timing each of them now and then.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace mpix::threads {

// The scheduler or a hypervisor may move threads at any time, and a program may change what it does
// with its buffers, so no choice is final. Each period opens with a trial of every choice. Periods
// grow while the same choice wins, and shrink when it loses or its cost changes.
//
// A tuner reads no clock and is not thread-safe. Choice 0 is used until the first trial.
class Tuner {
 public:
  static constexpr unsigned most_choices = 4;

  struct Turn {
    enum Purpose : std::uint8_t { plain, trial, check };
    bool timed() const { return purpose != plain; }

    std::uint8_t choice = 0;
    Purpose purpose = plain;
  };

  Turn next(unsigned choices) {
    if (!is_plain(choices)) [[unlikely]]
      return next_timed(choices);
    ++uses_;
    return {best_, Turn::plain};
  }
  // Reports the cost of a timed turn. Reports may be late, or missing.
  void record(Turn turn, float cost);

  // Whether the next turn is an untimed use of the best choice.
  bool is_plain(unsigned choices) const {
    return uses_ >= choices * uses_in_trial && uses_ % uses_between_checks != 0;
  }
  unsigned best() const { return best_; }
  // In the last trial, or 0.
  float cost_of(unsigned choice) const { return costs_[choice]; }

 private:
  // The first use finds the caches as another choice left them, and an interrupt may hit a second.
  static constexpr unsigned uses_in_trial = 3;
  static constexpr unsigned uses_between_checks = 32;
  static constexpr unsigned shortest_period = 64;
  static constexpr unsigned longest_period = 1024;
  // The first uses meet page faults, and say nothing about later ones.
  static constexpr unsigned uses_before_first_trial = 6;

  Turn next_timed(unsigned choices);

  std::array<float, most_choices> costs_{};  // the least of each in this period, or 0
  std::uint16_t period_ = uses_between_checks;
  std::uint16_t uses_ = uses_between_checks - uses_before_first_trial;
  std::uint8_t best_ = 0;
  std::uint8_t defender_ = 0;  // the best of the last period
  bool drifting_ = false;      // the last check was far from the trial's cost
};

// A tuner for each class of size, from 2 KiB up by factors of four.
class Tuners {
 public:
  Tuner& of(std::size_t bytes) {
    return all_[std::min<std::size_t>(std::bit_width(bytes >> 12) / 2, all_.size() - 1)];
  }

 private:
  std::array<Tuner, 6> all_;
};

}  // namespace mpix::threads
