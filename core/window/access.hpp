// A part of a one-sided operation that describes itself, so that it can travel in a packet and be
// checked by its target.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "core/window/exposure.hpp"
#include "core/window/update.hpp"

namespace mpix::core::rma {

enum class Verb : std::uint8_t {
  put,
  get,
  accumulate,
  get_accumulate,  // also fetch-and-op, and compare-and-swap
  check,           // only asks whether the target has that memory
};
constexpr bool fetches(Verb verb) { return verb == Verb::get || verb == Verb::get_accumulate; }
constexpr bool is_atomic(Verb verb) {
  return verb == Verb::accumulate || verb == Verb::get_accumulate;
}

// `count` blocks of a target's memory, each with `length` bytes of data.
struct Segment {
  std::uint64_t offset;
  std::int64_t stride;
  std::uint32_t length;
  std::uint32_t count;
};

// It owns nothing. In a packet the operand comes first, and then the segments.
class Access {
 public:
  // Every link can carry an answer of this size.
  static constexpr std::size_t most_fetched = 8192;
  static constexpr std::size_t most_fetched_on_node = 16384;

  Access(Verb verb, const Update& update, std::span<const Segment> segments,
         const std::byte* operand)
      : Access(verb, update, std::as_bytes(segments), operand) {}
  // Nothing for a payload that no origin would send.
  static std::optional<Access> decode(Verb verb, Action action, Number number, std::size_t segments,
                                      std::span<const std::byte> payload);

  // What apply() gives back. Only a decoded access knows it.
  std::size_t fetched_bytes() const { return fetched_bytes_; }
  // The first block that the target does not expose.
  std::optional<ByteRange> find_outside(const Exposure& target) const;
  // No block may be outside. `result` is null unless the verb fetches.
  void apply(const Exposure& target, std::byte* result) const;

 private:
  Access(Verb verb, const Update& update, std::span<const std::byte> segments,
         const std::byte* operand)
      : verb_(verb), update_(update), segments_(segments), operand_(operand) {}
  std::size_t segment_count() const { return segments_.size() / sizeof(Segment); }
  Segment segment(std::size_t index) const;

  Verb verb_;
  Update update_;
  std::span<const std::byte> segments_;  // at any alignment
  const std::byte* operand_;
  std::size_t fetched_bytes_ = 0;
};

}  // namespace mpix::core::rma
