// What a one-sided operation does to each element of its target.
#pragma once

#include <optional>

#include "core/datatype/arithmetic.hpp"

namespace mpix::core::rma {

// The values before these are those of Op.
enum class Action : std::uint8_t {
  replace = static_cast<std::uint8_t>(Op::other) + 1,
  no_op,
  compare_and_swap,
};

class Update {
 public:
  // The largest element, packed or in memory.
  static constexpr std::size_t most_bytes = 32;

  // Nothing unless the action is defined on such elements. Both may come from a packet.
  static std::optional<Update> of(Action action, Arithmetic arithmetic);
  // For a put or a get, which see bytes only.
  explicit Update(Action action) : action_(action) {}

  Action action() const { return action_; }
  Number number() const { return number_; }
  // The packed size of an element.
  std::size_t unit() const { return unit_; }
  // The bytes that lie inside an element, and are not data. Only MPI_SHORT_INT has some.
  std::size_t gap() const { return number_ == Number::short_int ? sizeof(int) - sizeof(short) : 0; }
  // A compare-and-swap's operand is the new value, and then the one to compare with.
  std::size_t operand_bytes(std::size_t target_bytes) const {
    return action_ == Action::no_op              ? 0
           : action_ == Action::compare_and_swap ? 2 * target_bytes
                                                 : target_bytes;
  }

  // For `count` elements that follow each other without padding; for just one, if it has a gap or
  // is compared. Operand and result are packed. The result, if wanted, gets the old values.
  void apply(std::byte* target, const std::byte* operand, std::byte* result,
             std::size_t count) const;

 private:
  void change(std::byte* target, const std::byte* operand, std::size_t count) const;
  void apply_around_gap(std::byte* target, const std::byte* operand, std::byte* result) const;

  Kernel kernel_ = nullptr;
  Action action_;
  Number number_ = Number::none;
  std::uint8_t unit_ = 1;
};

}  // namespace mpix::core::rma
