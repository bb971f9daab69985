// An op bound to a datatype.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "core/datatype/datatype.hpp"

namespace mpix::core {

// The base's C++ bindings have an op's function called through one of these.
using OpProxy = void(void* left, void* right, int count, MPI_Datatype, MPI_User_function*);

// A user's function, in one of three forms.
struct UserOp {
  // For one with state, which lives until the op is freed and the last reduction has ended.
  using Closure = std::function<void(void* left, void* right, MPI_Count count, MPI_Datatype type)>;
  using LargeFunction = void(void* left, void* right, MPI_Count* count, MPI_Datatype* type);

  MPI_User_function* function = nullptr;
  LargeFunction* large_function = nullptr;
  std::shared_ptr<const Closure> closure{};
  OpProxy* proxy = nullptr;
  bool commutative = true;
};

// The base keeps its ops' functions to itself, so the entry points report them here.
void note_op_created(MPI_Op handle, const UserOp& op);
void note_op_proxy(MPI_Op handle, OpProxy* proxy);
void note_op_freed(MPI_Op handle);

// Without its "MPI_".
const char* predefined_op_name(Op op);

// A small value that stays usable after the user frees the op. The caller keeps the type alive.
class Reduction {
 public:
  // Throws MPI_ERR_OP if the op is invalid or not defined on the type. Takes no lock.
  Reduction(MPI_Op op, const Datatype& type);

  Op op() const { return op_; }
  bool commutative() const { return user_.commutative; }
  bool user_defined() const { return kernel_ == nullptr; }
  Kernel kernel() const { return kernel_; }

  // Pointers are origins of buffers of `count` items. A user's function may run, so hold no
  // endpoint's lock.
  // right = left op right
  void apply(const std::byte* left, std::byte* right, std::size_t count) const {
    combine(left, right, right, count);
  }
  // result = left op right, in one pass for predefined ops; `result` may be either operand.
  void combine(const std::byte* left, const std::byte* right, std::byte* result,
               std::size_t count) const {
    kernel_ ? kernel_(left, right, result, count) : combine_by_user(left, right, result, count);
  }

 private:
  void combine_by_user(const std::byte* left, const std::byte* right, std::byte* result,
                       std::size_t count) const;
  void call_user(const std::byte* left, std::byte* right, std::size_t count) const;

  Op op_;
  Kernel kernel_ = nullptr;
  UserOp user_;
  const Datatype* type_;
};

}  // namespace mpix::core
