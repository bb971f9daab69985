// Looks ops up, and calls users' functions.
#include "core/datatype/reduction.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>

#include "core/datatype/scratch.hpp"
#include "core/error.hpp"
#include "core/handle_table.hpp"

namespace mpix::core {
namespace {

struct OpSlot {
  std::atomic<bool> live{false};  // publishes `op`
  UserOp op;
};

constinit BaseHandleTable<OpSlot, abi::Op> user_ops;

[[noreturn]] void refuse(MPI_Op op, const Datatype& type) {
  if (abi::op_of(op) != Op::other) {
    fail(MPI_ERR_OP, "MPI_{} is not defined on datatype {:#x}", predefined_op_name(abi::op_of(op)),
         abi::number_of(type.handle()));
  }
  if (op == MPI_OP_NULL) fail(MPI_ERR_OP, "the op is MPI_OP_NULL");
  if (op == MPI_REPLACE || op == MPI_NO_OP)
    fail(MPI_ERR_OP, "MPI_REPLACE and MPI_NO_OP are for one-sided calls only");
  fail(MPI_ERR_OP, "{:#x} is not an op, or it was freed", abi::number_of(op));
}

}  // namespace

void note_op_created(MPI_Op handle, const UserOp& op) {
  OpSlot& slot = user_ops.make(handle);
  slot.op = op;
  slot.live.store(true, std::memory_order_release);
}

void note_op_proxy(MPI_Op handle, OpProxy* proxy) { user_ops.make(handle).op.proxy = proxy; }

void note_op_freed(MPI_Op handle) {
  OpSlot* slot = user_ops.find(handle);
  if (slot != nullptr && slot->live.exchange(false)) slot->op = {};
}

const char* predefined_op_name(Op op) {
  static constexpr std::array names = {"MAX", "MIN", "SUM",  "PROD", "LAND",   "BAND",
                                       "LOR", "BOR", "LXOR", "BXOR", "MINLOC", "MAXLOC"};
  return names[static_cast<std::size_t>(op)];
}

Reduction::Reduction(MPI_Op op, const Datatype& type) : op_(abi::op_of(op)), type_(&type) {
  if (op_ != Op::other) {
    kernel_ = find_kernel(op_, type.arithmetic());
    if (kernel_ == nullptr) refuse(op, type);
    return;
  }
  const OpSlot* slot = user_ops.find(op);
  if (slot == nullptr || !slot->live.load(std::memory_order_acquire)) refuse(op, type);
  user_ = slot->op;
}

// A user's function overwrites its right operand. Operands are not swapped even if it commutes,
// since the two orders need not give the same bits.
void Reduction::combine_by_user(const std::byte* left, const std::byte* right, std::byte* result,
                                std::size_t count) const {
  if (count == 0) return;
  if (result == right) return call_user(left, result, count);
  const Buffer operand{const_cast<std::byte*>(right), count, type_};
  const Buffer target{result, count, type_};
  if (result != left) {
    copy(operand, target, 0, target.bytes());
    return call_user(left, result, count);
  }
  Scratch scratch;
  const Buffer spare = scratch.like(target);
  copy(operand, spare, 0, target.bytes());
  call_user(left, spare.origin, count);
  copy(spare, target, 0, target.bytes());
}

void Reduction::call_user(const std::byte* left, std::byte* right, std::size_t count) const {
  auto* input = const_cast<std::byte*>(left);
  if (user_.closure)
    return (*user_.closure)(input, right, static_cast<MPI_Count>(count), type_->handle());
  if (user_.large_function) {
    MPI_Datatype handle = type_->handle();
    auto length = static_cast<MPI_Count>(count);
    return user_.large_function(input, right, &length, &handle);
  }
  for (std::size_t done = 0; done < count; done += INT_MAX) {
    MPI_Datatype handle = type_->handle();
    auto length = static_cast<int>(std::min<std::size_t>(count - done, INT_MAX));
    const std::ptrdiff_t offset = static_cast<std::ptrdiff_t>(done) * type_->extent();
    if (user_.proxy != nullptr) {
      user_.proxy(input + offset, right + offset, length, handle, user_.function);
    } else {
      user_.function(input + offset, right + offset, &length, &handle);
    }
  }
}

}  // namespace mpix::core
