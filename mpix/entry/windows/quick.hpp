// Operations on built-in types, at a target that is reached by loads and stores. Each does the
// whole job, or changes nothing and leaves all that is unusual or wrong to the general path.
#pragma once

#include <mutex>

#include "core/window/window.hpp"

namespace mpix::entry {

inline std::optional<core::rma::Action> action_of(MPI_Op op) {
  using core::rma::Action;
  if (abi::op_of(op) != core::Op::other) return static_cast<Action>(abi::op_of(op));
  if (op == MPI_REPLACE) return Action::replace;
  return op == MPI_NO_OP ? std::optional(Action::no_op) : std::nullopt;
}

class QuickTarget {
 public:
  // Larger operations gain nothing here, and have their own ways to copy and to lock.
  static constexpr std::size_t most_items = 1024;

  [[gnu::always_inline]] QuickTarget(MPI_Win handle, int rank, MPI_Aint displacement,
                                     MPI_Count count, MPI_Datatype type)
      : type_(core::find_built_in_datatype(type)), count_(count) {
    core::Window* window = core::window_handles.find(handle);
    if (window == nullptr || type_ == nullptr || count_ - 1 >= most_items) return;
    target_ = window->table().direct(rank);
    std::uint64_t offset = 0;
    if (target_ == nullptr || !window->epochs().is_open(*target_) ||
        __builtin_mul_overflow(displacement, target_->unit, &offset))
      return;
    if (core::rma::ByteRange{offset, bytes()}.lies_within(target_->size))
      memory_ = target_->at(offset);
  }

  // Null unless the operation can be done here.
  std::byte* memory() const { return memory_; }
  std::size_t bytes() const { return count_ * type_->size(); }

  [[gnu::always_inline]] bool update(std::optional<core::rma::Action> action, const void* operand,
                                     void* result) const {
    if (memory_ == nullptr || !action) return false;
    const auto update = core::rma::Update::of(*action, type_->arithmetic());
    if (!update || update->unit() != type_->size()) return false;
    const std::lock_guard lock(target_->control->accumulating);
    update->apply(memory_, static_cast<const std::byte*>(operand), static_cast<std::byte*>(result),
                  count_);
    return true;
  }

 private:
  const core::Datatype* type_;
  std::size_t count_;
  const core::rma::Exposure* target_ = nullptr;
  std::byte* memory_ = nullptr;
};

template <bool puts>
struct QuickMove {
  [[gnu::always_inline]] static bool run(const void* buffer, MPI_Count count, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Count target_count,
                                         MPI_Datatype target_type, MPI_Win handle) {
    if (count != target_count || type != target_type || buffer == nullptr) return false;
    const QuickTarget target(handle, rank, displacement, count, type);
    if (target.memory() == nullptr) return false;
    auto* own = static_cast<std::byte*>(const_cast<void*>(buffer));
    core::copy_bytes(puts ? target.memory() : own, puts ? own : target.memory(), target.bytes());
    return true;
  }
};

struct QuickAccumulate {
  [[gnu::always_inline]] static bool run(const void* operand, MPI_Count count, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Count target_count,
                                         MPI_Datatype target_type, MPI_Op op, MPI_Win handle) {
    return count == target_count && type == target_type && operand != nullptr && op != MPI_NO_OP &&
           QuickTarget(handle, rank, displacement, count, type)
               .update(action_of(op), operand, nullptr);
  }
};

struct QuickFetchAndOp {
  [[gnu::always_inline]] static bool run(const void* operand, void* result, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Op op,
                                         MPI_Win handle) {
    return result != nullptr && (operand != nullptr || op == MPI_NO_OP) &&
           QuickTarget(handle, rank, displacement, 1, type).update(action_of(op), operand, result);
  }
};

// The operand of a compare-and-swap.
struct ValuePair {
  ValuePair(const void* value, const void* compared, std::size_t size) {
    core::copy_few_bytes(bytes.data(), static_cast<const std::byte*>(value), size);
    core::copy_few_bytes(&bytes[size], static_cast<const std::byte*>(compared), size);
  }
  std::array<std::byte, 2 * core::rma::Update::most_bytes> bytes;
};

struct QuickCompareAndSwap {
  [[gnu::always_inline]] static bool run(const void* value, const void* compared, void* result,
                                         MPI_Datatype type, int rank, MPI_Aint displacement,
                                         MPI_Win handle) {
    const QuickTarget target(handle, rank, displacement, 1, type);
    return target.memory() != nullptr && value != nullptr && compared != nullptr &&
           result != nullptr &&
           target.update(core::rma::Action::compare_and_swap,
                         ValuePair(value, compared, target.bytes()).bytes.data(), result);
  }
};

}  // namespace mpix::entry
