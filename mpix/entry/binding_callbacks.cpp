// The ways in which the base's Fortran and C++ bindings make ops and error handlers, where those
// are not the standard's calls.
#include <memory>

#include "core/communicator/error_handler.hpp"
#include "core/datatype/reduction.hpp"
#include "mpix/entry/entry.hpp"

namespace mpix::entry {

#if defined(MPIX_BASE_HAS_MPIX_Op_create_x)
namespace {

using Closure = core::UserOp::Closure;
using SharedClosure = std::shared_ptr<const Closure>;

// The base gets a share in the closure instead of the user's state, since it would destroy that in
// MPI_Op_free, when our reductions may still need it.
int create_op(Forward base, MPIX_User_function_x* function, MPIX_Destructor_function* destructor,
              int commutative, void* state, MPI_Op* op) {
  if (function == nullptr || op == nullptr) return base();
  const std::shared_ptr<void> owner(state, [destructor](void* same) {
    if (destructor != nullptr) destructor(same);
  });
  const auto closure = std::make_shared<const Closure>(
      [function, owner](void* left, void* right, MPI_Count count, MPI_Datatype type) {
        function(left, right, count, type, owner.get());
      });
  auto share = std::make_unique<SharedClosure>(closure);
  core::check_code(MPIX_BASE_SYMBOL(PMPIX_Op_create_x)(
      [](void* left, void* right, MPI_Count count, MPI_Datatype type, void* given) {
        (**static_cast<SharedClosure*>(given))(left, right, count, type);
      },
      [](void* given) { delete static_cast<SharedClosure*>(given); }, commutative, share.get(),
      op));
  std::ignore = share.release();
  core::note_op_created(*op, {.closure = closure, .commutative = commutative != 0});
  return MPI_SUCCESS;
}

// An object of ours holds a reference to the base's handler, and so keeps the state alive.
template <core::ErrorHandler::Kind kind, class Handle>
int create_errhandler(Forward base, void (*function)(Handle, int, void*),
                      MPIX_Destructor_function* /*destructor*/, void* state,
                      MPI_Errhandler* handle) {
  const int code = base();
  if (code != MPI_SUCCESS) return code;
  core::ErrorHandler::note(*handle, kind, [function, state](void* object, const int& error) {
    function(*static_cast<Handle*>(object), error, state);
  });
  return MPI_SUCCESS;
}

using enum core::ErrorHandler::Kind;

}  // namespace

MPIX_ENTRY_NAMED(MPIX_Op_create_x, 5, Custom<create_op>)
MPIX_ENTRY_NAMED(MPIX_Comm_create_errhandler_x, 4,
                 Custom<create_errhandler<communicator, MPI_Comm>>)
MPIX_ENTRY_NAMED(MPIX_File_create_errhandler_x, 4, Custom<create_errhandler<file, MPI_File>>)
MPIX_ENTRY_NAMED(MPIX_Win_create_errhandler_x, 4, Custom<create_errhandler<window, MPI_Win>>)

#elif defined(MPIX_BASE_HAS_MPII_Op_set_cxx)

extern "C" MPIX_EXPORT void MPII_Op_set_cxx(MPI_Op op, core::OpProxy* proxy) {
  core::note_op_proxy(op, proxy);
  MPIX_BASE_SYMBOL(MPII_Op_set_cxx)(op, proxy);
}

extern "C" MPIX_EXPORT void MPII_Errhandler_set_cxx(MPI_Errhandler handle,
                                                    core::ErrorHandler::Proxy* proxy) {
  core::ErrorHandler::note_proxy(handle, proxy);
  MPIX_BASE_SYMBOL(MPII_Errhandler_set_cxx)(handle, proxy);
}

#endif

}  // namespace mpix::entry
