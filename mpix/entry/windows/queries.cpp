// A window's group, name, attributes and error handler.
#include "mpix/entry/communicators/group_arguments.hpp"
#include "mpix/entry/keyvals.hpp"
#include "mpix/entry/windows/on_window.hpp"

// The Fortran bindings call these in place of the MPI_ names. They are in no public header.
extern "C" {
MPIX_EXPORT int MPII_Win_get_attr(MPI_Win, int, void*, int*, mpix::core::ValueKind);
MPIX_EXPORT int MPII_Win_set_attr(MPI_Win, int, void*, mpix::core::ValueKind);
}

namespace mpix::entry {
namespace {

using core::Endpoint;
using core::ErrorHandler;
using core::ValueKind;

void get_group(Window& window, MPI_Group* result) { local_group(window.communicator(), result); }

void set_name(Window& window, const char* name) {
  std::string kept = object_name(name);
  const Endpoint::Guard guard(window.communicator().endpoint().lock());
  window.name = std::move(kept);
}

void get_name(Window& window, char* name, int* length) {
  const Endpoint::Guard guard(window.communicator().endpoint().lock());
  give_name(window.name, name, length);
}

std::optional<void*> look_up(Window& window, int keyval, ValueKind kind) {
  static constexpr int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                    MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};
  static constexpr int model = MPI_WIN_UNIFIED;
  const core::rma::Exposure& own = window.own();
  const auto predefined = abi::predefined_window_keyval(keyval);
  if (!predefined) return window.attributes.get(keyval, kind);
  if (predefined == MPI_WIN_BASE) return own.at(0);
  if (predefined == MPI_WIN_SIZE) return as_attribute(own.size, kind);
  if (predefined == MPI_WIN_DISP_UNIT) return as_attribute(window.narrow_unit, kind);
  return as_attribute(
      predefined == MPI_WIN_MODEL ? model : flavors[static_cast<int>(window.table().flavor())],
      kind);
}

void get_as(Window& window, int keyval, void* value, int* flag, ValueKind kind) {
  give_attribute(look_up(window, keyval, kind), value, flag);
}
void get(Window& window, int keyval, void* value, int* flag) {
  get_as(window, keyval, value, flag, ValueKind::pointer);
}

// A predefined keyval is refused here like any other that the user has not made.
void set_as(Window& window, int keyval, void* value, ValueKind kind) {
  window.attributes.set(window.handle(), keyval, value, kind);
}
void set(Window& window, int keyval, void* value) {
  set_as(window, keyval, value, ValueKind::pointer);
}
void erase(Window& window, int keyval) { window.attributes.erase(window.handle(), keyval); }

void set_errhandler(Window& window, MPI_Errhandler handle) {
  window.communicator().set_error_handler(ErrorHandler::from(handle, ErrorHandler::Kind::window));
}

void get_errhandler(Window& window, MPI_Errhandler* handle) {
  MPI_Errhandler& result = required(handle, "errhandler");
  result = window.communicator().error_handler()->hand_out();
}

void call_errhandler(Window& window, int code) {
  window.communicator().error_handler()->call(window.handle(), code);
}

}  // namespace

MPIX_ENTRY(Win_get_group, 2, OnWindow<get_group>)
MPIX_ENTRY(Win_set_name, 2, OnWindow<set_name>)
MPIX_ENTRY(Win_get_name, 3, OnWindow<get_name>)
MPIX_ENTRY(Win_create_keyval, 4, Custom<create_keyval<core::KeyvalKind::window>>)
MPIX_ENTRY(Win_free_keyval, 1, Custom<free_keyval<core::KeyvalKind::window>>)
MPIX_ENTRY(Win_get_attr, 4, OnWindow<get>)
MPIX_ENTRY(Win_set_attr, 3, OnWindow<set>)
MPIX_ENTRY(Win_delete_attr, 2, OnWindow<erase>)
MPIX_ENTRY(Win_set_errhandler, 2, OnWindow<set_errhandler>)
MPIX_ENTRY(Win_get_errhandler, 2, OnWindow<get_errhandler>)
MPIX_ENTRY(Win_call_errhandler, 2, OnWindow<call_errhandler>)

extern "C" MPIX_EXPORT int MPII_Win_get_attr(MPI_Win handle, int keyval, void* value, int* flag,
                                             ValueKind kind) {
  return OnWindow<get_as>::route({"MPI_Win_get_attr"}, MPIX_BASE_SYMBOL(MPII_Win_get_attr), handle,
                                 keyval, value, flag, kind);
}

extern "C" MPIX_EXPORT int MPII_Win_set_attr(MPI_Win handle, int keyval, void* value,
                                             ValueKind kind) {
  return OnWindow<set_as>::route({"MPI_Win_set_attr"}, MPIX_BASE_SYMBOL(MPII_Win_set_attr), handle,
                                 keyval, value, kind);
}

}  // namespace mpix::entry
