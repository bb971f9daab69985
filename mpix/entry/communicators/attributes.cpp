// Keyvals and attributes, in C and for the base's Fortran bindings.
#include <mpix/endpoints.h>

#include <climits>

#include "core/communicator/final_attributes.hpp"
#include "core/models/launched_model.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/keyvals.hpp"

// The Fortran bindings call these in place of the MPI_ names. They are in no public header.
extern "C" {
MPIX_EXPORT int MPII_Comm_get_attr(MPI_Comm, int, void*, int*, mpix::core::ValueKind);
MPIX_EXPORT int MPII_Comm_set_attr(MPI_Comm, int, void*, mpix::core::ValueKind);
MPIX_EXPORT void MPII_Keyval_set_proxy(int, mpix::core::Callbacks::CopyProxy*,
                                       mpix::core::Callbacks::DeleteProxy*);
}

namespace mpix::entry {
namespace {

using core::ValueKind;

bool is_extension(int keyval) {
  return keyval == MPIX_ENDPOINTS || keyval == MPIX_ENDPOINTS_ADVISED;
}

const int& extension_value(int keyval) {
  const core::Quota& quota = core::resources().quota;
  return keyval == MPIX_ENDPOINTS ? quota.most() : quota.advised();
}

// The base's own answer, which is the same on all of its communicators.
std::optional<void*> ask_base(int keyval, ValueKind kind) {
  void* value = nullptr;
  int found = 0;
  core::check_code(
      MPIX_BASE_SYMBOL(MPII_Comm_get_attr)(MPI_COMM_WORLD, keyval, &value, &found, kind));
  return found != 0 ? std::optional(value) : std::nullopt;
}

std::optional<void*> look_up(const Communicator& communicator, int keyval, ValueKind kind) {
  static constexpr int highest_tag = INT_MAX;
  const auto predefined = abi::predefined_keyval(keyval);
  if (predefined == MPI_TAG_UB) return as_attribute(highest_tag, kind);
  if (is_extension(keyval)) return as_attribute(extension_value(keyval), kind);
  if (const core::LaunchedRank* rank = core::binding.launched) {
    if (predefined == MPI_UNIVERSE_SIZE) return as_attribute(rank->universe_size, kind);
    if (predefined == MPI_LASTUSEDCODE) return as_attribute(rank->errors.last_used(), kind);
  }
  return predefined ? ask_base(keyval, kind) : communicator.attributes.get(keyval, kind);
}

int get_as(Forward base, MPI_Comm handle, int keyval, void* value, int* flag, ValueKind kind) {
  Communicator* communicator = core::resolve(handle, Use::local);
  if (communicator != nullptr) {
    return guarded(base.call(), communicator,
                   [&] { give_attribute(look_up(*communicator, keyval, kind), value, flag); });
  }
  if (!is_extension(keyval) || !core::Runtime::running()) return base();
  // The base checks the other arguments.
  const int code = MPIX_BASE_SYMBOL(MPII_Comm_get_attr)(handle, MPI_TAG_UB, value, flag, kind);
  if (code == MPI_SUCCESS) give_attribute(as_attribute(extension_value(keyval), kind), value, flag);
  return code;
}

int get(Forward base, MPI_Comm handle, int keyval, void* value, int* flag) {
  return get_as(base, handle, keyval, value, flag, ValueKind::pointer);
}

void check_changeable(int keyval) {
  if (abi::predefined_keyval(keyval) || is_extension(keyval)) {
    core::fail(MPI_ERR_KEYVAL, "a predefined attribute cannot be changed");
  }
}

void set_as(Communicator& communicator, int keyval, void* value, ValueKind kind) {
  check_changeable(keyval);
  communicator.attributes.set(communicator.handle(), keyval, value, kind);
}

void set(Communicator& communicator, int keyval, void* value) {
  set_as(communicator, keyval, value, ValueKind::pointer);
}

void erase(Communicator& communicator, int keyval) {
  check_changeable(keyval);
  communicator.attributes.erase(communicator.handle(), keyval);
}

template <auto note, class... Rest>
int change_on_base(Forward base, MPI_Comm handle, int keyval, Rest... /*rest*/) {
  const int code = base();
  if (code == MPI_SUCCESS) note(handle, keyval);
  return code;
}

template <auto ours, class... Value>
using Setter = OnEither<ours, change_on_base<core::note_final_attribute, Value...>, Use::local>;
using Eraser = OnEither<erase, change_on_base<core::forget_final_attribute>, Use::local>;

}  // namespace

MPIX_ENTRY(Comm_create_keyval, 4, Custom<create_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Keyval_create, 4, Custom<create_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Comm_free_keyval, 1, Custom<free_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Keyval_free, 1, Custom<free_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Comm_get_attr, 4, Custom<get>)
MPIX_ENTRY(Attr_get, 4, Custom<get>)
MPIX_ENTRY(Comm_set_attr, 3, Setter<set, void*>)
MPIX_ENTRY(Attr_put, 3, Setter<set, void*>)
MPIX_ENTRY(Comm_delete_attr, 2, Eraser)
MPIX_ENTRY(Attr_delete, 2, Eraser)

extern "C" MPIX_EXPORT int MPII_Comm_get_attr(MPI_Comm handle, int keyval, void* value, int* flag,
                                              ValueKind kind) {
  return Custom<get_as>::route({"MPI_Comm_get_attr"}, MPIX_BASE_SYMBOL(MPII_Comm_get_attr), handle,
                               keyval, value, flag, kind);
}

extern "C" MPIX_EXPORT int MPII_Comm_set_attr(MPI_Comm handle, int keyval, void* value,
                                              ValueKind kind) {
  return Setter<set_as, void*, ValueKind>::route(
      {"MPI_Comm_set_attr"}, MPIX_BASE_SYMBOL(MPII_Comm_set_attr), handle, keyval, value, kind);
}

extern "C" MPIX_EXPORT void MPII_Keyval_set_proxy(int keyval, core::Callbacks::CopyProxy* copy,
                                                  core::Callbacks::DeleteProxy* erase) {
  core::note_proxies(keyval, copy, erase);
  MPIX_BASE_SYMBOL(MPII_Keyval_set_proxy)(keyval, copy, erase);
}

}  // namespace mpix::entry
