// Datatypes and ops are the base's. These entry points check what the base does not, pass each call
// on, and tell core which handles exist.
#include <mutex>
#include <tuple>

#include "core/datatype/reduction.hpp"
#include "core/datatype/registry.hpp"
#include "mpix/entry/datatype_attributes.hpp"
#include "mpix/entry/entry.hpp"

namespace mpix::entry {
namespace {

// MPICH reads some of a constructor's arrays without looking.
template <class Argument>
void check_array(MPI_Count count, Argument argument) {
  if constexpr (std::is_pointer_v<Argument> && !std::is_same_v<Argument, MPI_Datatype>) {
    if (count > 0) required(argument, "an array");
  }
}

void check_datatype(MPI_Datatype handle) {
  if (!abi::Datatype::is_of_base(handle))
    core::fail(MPI_ERR_TYPE, "{:#x} is not a datatype", abi::number_of(handle));
}

// For a call whose last parameter points to a handle that `note` must hear of.
template <void (*note)(MPI_Datatype)>
constexpr auto noting = [](Forward base, auto... arguments) -> int {
  const MPI_Datatype& handle =
      required(std::get<sizeof...(arguments) - 1>(std::tie(arguments...)), "the datatype");
  if (const int code = base(); code != MPI_SUCCESS) return code;
  note(handle);
  core::free_released_datatypes();
  return MPI_SUCCESS;
};

constexpr auto construct = [](Forward base, MPI_Count length, auto... others) {
  required(std::get<sizeof...(others) - 1>(std::tie(others...)), "newtype");
  (check_array(length, others), ...);
  return noting<core::note_constructed>(base, others...);
};
using Constructor = Custom<construct>;

constexpr auto construct_struct = [](Forward base, MPI_Count count, auto lengths, auto places,
                                     const MPI_Datatype* types, MPI_Datatype* result) {
  for (MPI_Count i = 0; types != nullptr && i < count; ++i) {
    if (!abi::Datatype::is_of_base(types[i]))
      core::fail(MPI_ERR_TYPE, "entry {} of array_of_types is not a datatype", i);
  }
  return construct(base, count, lengths, places, types, result);
};

template <class Number>
void check_sizes(int dimensions, const Number* sizes, int least, const char* name) {
  for (int i = 0; sizes != nullptr && i < dimensions; ++i) {
    if (sizes[i] < least) core::fail(MPI_ERR_ARG, "entry {} of {} is {}", i, name, sizes[i]);
  }
}

constexpr auto construct_subarray = [](Forward base, int dimensions, auto sizes, auto lengths,
                                       auto... others) {
  check_sizes(dimensions, sizes, 0, "array_of_sizes");
  check_sizes(dimensions, lengths, 0, "array_of_subsizes");
  check_datatype(std::get<2>(std::tie(others...)));
  return construct(base, dimensions, sizes, lengths, others...);
};

constexpr auto construct_darray = [](Forward base, int /*size*/, int /*rank*/, int dimensions,
                                     auto sizes, auto distributions, auto lengths, auto grid,
                                     auto... others) {
  check_sizes(dimensions, sizes, 0, "array_of_gsizes");
  check_sizes(dimensions, grid, 1, "array_of_psizes");
  return construct(base, dimensions, sizes, distributions, lengths, grid, others...);
};

// One call at a time: MPICH 5 may hand a thread the handle that another is still making, as 0.
std::recursive_mutex parameterised_mutex;
constexpr auto parameterised = [](Forward base, auto... arguments) {
  const std::lock_guard lock(parameterised_mutex);
  return noting<core::note_parameterised>(base, arguments...);
};

// The body of both forms. After the datatype come the lengths of some arrays, and then those
// arrays.
constexpr auto get_contents = [](Forward base, MPI_Datatype parent, auto... arguments) {
  [all = std::tie(arguments...)]<std::size_t... index>(std::index_sequence<index...>) {
    (check_array(std::get<index>(all), std::get<index + sizeof...(index)>(all)), ...);
  }
  (std::make_index_sequence<sizeof...(arguments) / 2>());
  const int code = base();
  if (code == MPI_SUCCESS)
    core::note_contents(parent, std::get<sizeof...(arguments) - 1>(std::tie(arguments...)));
  return code;
};

// The base commits every duplicate.
int duplicate(Forward base, MPI_Datatype original, MPI_Datatype* result) {
  if (const int code = noting<core::note_committed>(base, result); code != MPI_SUCCESS) return code;
  try {
    copy_datatype_attributes(original, *result);
  } catch (...) {
    PMPI_Type_free(result);
    throw;
  }
  return MPI_SUCCESS;
}

// Core hears first: once the base has freed a handle, another thread may be given it.
int free_datatype(Forward base, MPI_Datatype* type) {
  core::free_released_datatypes();
  note_freeing_rank(required(type, "datatype"));
  if (core::note_free(*type)) return base();
  *type = MPI_DATATYPE_NULL;
  return MPI_SUCCESS;
}

template <auto core::UserOp::*form, class Function>
int create_op(Forward base, Function* function, int commutative, MPI_Op* op) {
  if (function == nullptr) core::fail(MPI_ERR_ARG, "user_fn is a null pointer");
  required(op, "op");
  const int code = base();
  if (code != MPI_SUCCESS) return code;
  core::UserOp user{.commutative = commutative != 0};
  user.*form = function;
  core::note_op_created(*op, user);
  return MPI_SUCCESS;
}

int free_op(Forward base, MPI_Op* op) {
  core::note_op_freed(required(op, "op"));
  return base();
}

// Uses the collectives' kernels, so that both give the same bits. The base has the users' ops too,
// and raises the errors.
int reduce_local(Forward base, const void* left, void* right, MPI_Count count, MPI_Datatype handle,
                 MPI_Op op) {
  const core::Datatype* type = core::find_predefined_datatype(handle);
  if (count < 0) core::fail(MPI_ERR_COUNT, "the count is {}", count);
  if (count > 0) check_datatype(handle);
  if (type == nullptr || count == 0) return base();
  // With a predefined type neither can be MPI_BOTTOM.
  if (left == nullptr || right == nullptr) core::fail(MPI_ERR_BUFFER, "a buffer is a null pointer");
  if (left == MPI_IN_PLACE || right == MPI_IN_PLACE || left == right) return base();
  const core::Kernel kernel = core::find_kernel(abi::op_of(op), type->arithmetic());
  if (kernel == nullptr) return base();
  auto* result = static_cast<std::byte*>(right);
  kernel(static_cast<const std::byte*>(left), result, result, count);
  return MPI_SUCCESS;
}

}  // namespace

MPIX_ENTRY_WITH_LARGE(Type_contiguous, 3, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_vector, 5, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_create_hvector, 5, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_indexed, 5, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_create_hindexed, 5, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_create_indexed_block, 5, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_create_hindexed_block, 5, Constructor)
MPIX_ENTRY_WITH_LARGE(Type_create_struct, 5, Custom<construct_struct>)
MPIX_ENTRY_WITH_LARGE(Type_create_subarray, 7, Custom<construct_subarray>)
MPIX_ENTRY_WITH_LARGE(Type_create_darray, 10, Custom<construct_darray>)
MPIX_ENTRY_WITH_LARGE(Type_create_resized, 4, Custom<noting<core::note_constructed>>)
MPIX_ENTRY(Type_hvector, 5, Constructor)
MPIX_ENTRY(Type_hindexed, 5, Constructor)
MPIX_ENTRY(Type_struct, 5, Custom<construct_struct>)
MPIX_ENTRY(Type_create_f90_integer, 2, Custom<parameterised>)
MPIX_ENTRY(Type_create_f90_real, 3, Custom<parameterised>)
MPIX_ENTRY(Type_create_f90_complex, 3, Custom<parameterised>)
MPIX_ENTRY(Type_dup, 2, Custom<duplicate>)
MPIX_ENTRY(Type_commit, 1, Custom<noting<core::note_committed>>)
MPIX_ENTRY(Type_get_contents, 7, Custom<get_contents>)
MPIX_ENTRY(Type_get_contents_c, 9, Custom<get_contents>)
MPIX_ENTRY(Type_free, 1, Custom<free_datatype>)

MPIX_ENTRY(Op_create, 3, Custom<create_op<&core::UserOp::function, MPI_User_function>>)
MPIX_ENTRY(Op_create_c, 3,
           Custom<create_op<&core::UserOp::large_function, core::UserOp::LargeFunction>>)
MPIX_ENTRY(Op_free, 1, Custom<free_op>)
MPIX_ENTRY_WITH_LARGE(Reduce_local, 5, Custom<reduce_local>)

}  // namespace mpix::entry
