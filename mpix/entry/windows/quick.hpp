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

// Larger operations gain nothing here, and have their own ways to copy and to lock.
inline constexpr std::size_t most_quick_items = 1024;

// The target's part of an operation.
struct QuickTarget {
  // False unless the operation can be done here.
  [[gnu::always_inline]] bool find(MPI_Win handle, int rank, std::uint64_t displacement,
                                   std::size_t items, MPI_Datatype handle_of_type) {
    type = core::find_built_in_datatype(handle_of_type);
    if (type == nullptr || items - 1 >= most_quick_items) return false;
    count = items;
    bytes = items * type->size();
    core::Window* window = core::window_handles.find(handle);
    if (window == nullptr) return false;
    exposure = window->epochs().open_target(rank);
    std::uint64_t offset = 0;
    std::uint64_t end = 0;
    if (exposure == nullptr ||
        __builtin_mul_overflow(displacement, static_cast<std::uint64_t>(exposure->unit), &offset) ||
        __builtin_add_overflow(offset, bytes, &end) || end > exposure->size) {
      return false;
    }
    memory = exposure->at(offset);
    return true;
  }

  [[gnu::always_inline]] bool update(std::optional<core::rma::Action> action, const void* operand,
                                     void* result) const {
    if (!action) return false;
    if (action == static_cast<core::rma::Action>(core::Op::sum) && count == 1 &&
        (add<std::uint64_t>(core::Number::int64, operand, result) ||
         add<std::uint32_t>(core::Number::int32, operand, result))) {
      return true;
    }
    const auto update = core::rma::Update::of(*action, type->arithmetic());
    if (!update || update->unit() != type->size()) return false;
    const std::lock_guard lock(exposure->control->accumulating);
    update->apply(memory, static_cast<const std::byte*>(operand), static_cast<std::byte*>(result),
                  count);
    core::Window::note_store();
    return true;
  }

  // For counters, on which the call of a kernel would be half of the time.
  template <class Word>
  [[gnu::always_inline]] bool add(core::Number with_sign, const void* operand, void* result) const {
    if (type->arithmetic().number != with_sign) return false;
    Word addend = 0;
    Word old = 0;
    std::memcpy(&addend, operand, sizeof addend);
    const std::lock_guard lock(exposure->control->accumulating);
    std::memcpy(&old, memory, sizeof old);
    addend += old;
    std::memcpy(memory, &addend, sizeof addend);
    if (result != nullptr) std::memcpy(result, &old, sizeof old);
    core::Window::note_store();
    return true;
  }

  const core::Datatype* type;
  std::size_t count;
  std::size_t bytes;
  const core::rma::Exposure* exposure;
  std::byte* memory;
};

// With `few`, it takes only what it can copy without a call, and so saves no registers for one.
template <bool puts, bool few>
struct QuickMove {
  [[gnu::always_inline]] static bool run(const void* buffer, MPI_Count count, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Count target_count,
                                         MPI_Datatype target_type, MPI_Win handle) {
    QuickTarget target;
    if (count != target_count || type != target_type) [[unlikely]]
      return false;
    if (buffer == nullptr || !target.find(handle, rank, displacement, count, type) ||
        (few && target.bytes > core::few_bytes)) [[unlikely]]
      return false;
    auto* own = static_cast<std::byte*>(const_cast<void*>(buffer));
    core::copy_bytes(puts ? target.memory : own, puts ? own : target.memory, target.bytes);
    if (puts) core::Window::note_store();
    return true;
  }
};

struct QuickAccumulate {
  [[gnu::always_inline]] static bool run(const void* operand, MPI_Count count, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Count target_count,
                                         MPI_Datatype target_type, MPI_Op op, MPI_Win handle) {
    QuickTarget target;
    return count == target_count && type == target_type && operand != nullptr && op != MPI_NO_OP &&
           target.find(handle, rank, displacement, count, type) &&
           target.update(action_of(op), operand, nullptr);
  }
};

struct QuickFetchAndOp {
  [[gnu::always_inline]] static bool run(const void* operand, void* result, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Op op,
                                         MPI_Win handle) {
    QuickTarget target;
    return result != nullptr && (operand != nullptr || op == MPI_NO_OP) &&
           target.find(handle, rank, displacement, 1, type) &&
           target.update(action_of(op), operand, result);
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
    QuickTarget target;
    return target.find(handle, rank, displacement, 1, type) && value != nullptr &&
           compared != nullptr && result != nullptr &&
           target.update(core::rma::Action::compare_and_swap,
                         ValuePair(value, compared, target.bytes).bytes.data(), result);
  }
};

}  // namespace mpix::entry
