// Applies an update with the kernels of the reductions.
#include "core/window/update.hpp"

#include <array>
#include <cstring>

#include "core/endpoint/region.hpp"

namespace mpix::core::rma {
namespace {

constexpr std::size_t packed_size(Number number) {
  using enum Number;
  switch (number) {
    case int16:
    case uint16:
    case float16: return 2;
    case int32:
    case uint32:
    case float32:
    case complex16: return 4;
    case int64:
    case uint64:
    case float64:
    case complex32:
    case int_int:
    case float_int:
    case float_float: return 8;
    case int128:
    case uint128:
    case float128:
    case complex64:
    case double_double: return 16;
    case complex128: return 32;
    case long_double: return sizeof(long double);
    case complex_long_double: return 2 * sizeof(long double);
    case short_int: return sizeof(short) + sizeof(int);
    case long_int: return sizeof(long) + sizeof(int);
    case double_int: return sizeof(double) + sizeof(int);
    case long_double_int: return sizeof(long double) + sizeof(int);
    default: return 1;
  }
}

// A kernel steps over such a pair's padding, which packed data lacks.
bool is_padded(Number number) {
  return number == Number::long_int || number == Number::double_int ||
         number == Number::long_double_int;
}

}  // namespace

std::optional<Update> Update::of(Action action, Arithmetic arithmetic) {
  const Number number = arithmetic.number;
  if (number >= Number::end || action > Action::compare_and_swap) return {};
  Update update(action);
  update.number_ = number;
  update.unit_ = packed_size(number);
  if (action < Action::replace) {
    update.kernel_ = find_kernel(static_cast<Op>(action), arithmetic);
    if (update.kernel_ == nullptr) return {};
  } else if (action == Action::compare_and_swap) {
    if (number < Number::int8 || number > Number::uint128) return {};
  }
  return update;
}

void Update::apply(std::byte* target, const std::byte* operand, std::byte* result,
                   std::size_t count) const {
  if (gap() != 0) [[unlikely]]
    return apply_around_gap(target, operand, result);
  if (result == nullptr) return change(target, operand, count);
  const std::size_t bytes = count * unit_;
  if (bytes > most_bytes) {
    threads::bulk_copy(result, target, bytes);
    return change(target, operand, count);
  }
  // Programs often name one variable as both the operand and the result.
  std::array<std::byte, most_bytes> old;
  copy_few_bytes(old.data(), target, bytes);
  change(target, operand, count);
  copy_few_bytes(result, old.data(), bytes);
}

inline void Update::change(std::byte* target, const std::byte* operand, std::size_t count) const {
  if (kernel_ != nullptr) {
    if (!is_padded(number_)) [[likely]]
      return kernel_(operand, target, target, count);
    for (std::size_t at = 0; at < count * unit_; at += unit_)
      kernel_(operand + at, target + at, target + at, 1);
  } else if (action_ == Action::replace || (action_ == Action::compare_and_swap &&
                                            std::memcmp(target, operand + unit_, unit_) == 0)) {
    copy_bytes(target, operand, count * unit_);
  }
}

void Update::apply_around_gap(std::byte* target, const std::byte* operand,
                              std::byte* result) const {
  constexpr std::size_t value = sizeof(short);
  constexpr std::size_t index = sizeof(int);
  const auto move = [](std::byte* to, std::size_t to_index, const std::byte* from,
                       std::size_t from_index) {
    std::memcpy(to, from, value);
    std::memcpy(to + to_index, from + from_index, index);
  };
  std::array<std::byte, 2 * index> spread{};
  if (action_ != Action::no_op) move(spread.data(), index, operand, value);
  if (result != nullptr) move(result, value, target, index);
  if (kernel_ != nullptr) kernel_(spread.data(), target, target, 1);
  if (action_ == Action::replace) move(target, index, spread.data(), index);
}

}  // namespace mpix::core::rma
