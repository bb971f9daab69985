// For the tests that need the fake device.
#pragma once

#include "tests/verbs/fake/device.hpp"
#include "tests/verbs/rig.hpp"

#define EXPECT_HOLDS(whole, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, whole)

namespace mpix::net::verbs {

template <class Change>
void build(Change change) {
  fake::Design design;
  change(design);
  fake::build(design);
}

inline void build_like(const std::string& profile, int devices = 1) {
  build([&](fake::Design& design) {
    design.devices = devices;
    design.imitate(profile);
  });
}

inline std::string failure_of(const Options& options, int count = 1,
                              std::uint64_t memlock = unlimited_memlock) {
  try {
    const Rig rig(options, count, memlock);
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "no failure";
}

// What the library says on standard error meanwhile.
template <class Action>
std::string warnings_of(Action action) {
  testing::internal::CaptureStderr();
  try {
    action();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  return testing::internal::GetCapturedStderr();
}

}  // namespace mpix::net::verbs
