// A hash that is the same in every process.
#pragma once

#include <cstdint>

namespace mpix::core {

// Adds a value to a hash. Every bit of both reaches every bit of the result.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  hash = (hash + value + 1) * golden;
  hash = (hash ^ hash >> 29) * golden;
  return hash ^ hash >> 32;
}

}  // namespace mpix::core
