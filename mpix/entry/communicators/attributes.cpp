// Keyvals and attributes, in C and for the base's Fortran bindings.
#include <mpix/endpoints.h>

#include <climits>

#include "core/communicator/base_attributes.hpp"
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
  int* value = nullptr;
  int found = 0;
  core::check_code(MPIX_BASE(Comm_get_attr)(MPI_COMM_WORLD, keyval, &value, &found));
  return found != 0 ? std::optional(as_attribute(*value, kind)) : std::nullopt;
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
  return predefined ? ask_base(*predefined, kind) : communicator.attributes.get(keyval, kind);
}

// Has the base check its handle, and sends the error of `action` to that communicator's handler.
template <class Action>
int on_base_communicator(MPI_Comm handle, Action action) {
  int inter = -1;
  const int code = BaseFunction<MPIX_BASE(Comm_test_inter)>()(handle, &inter);
  if (inter < 0) return code;
  try {
    action();
  } catch (...) {
    raise_on_base(handle, core::current_error());
  }
  return MPI_SUCCESS;
}

// Any other keyval is predefined, or a mistake, or one that the base made for itself.
bool is_users(int keyval) { return core::is_noted_keyval(core::KeyvalKind::communicator, keyval); }

int get_as(Forward base, MPI_Comm handle, int keyval, void* value, int* flag, ValueKind kind) {
  Communicator* communicator = core::resolve(handle, Use::local);
  if (communicator != nullptr) {
    return guarded(base.call(), communicator,
                   [&] { give_attribute(look_up(*communicator, keyval, kind), value, flag); });
  }
  const bool extension = is_extension(keyval) && core::Runtime::running();
  if (!extension && !is_users(keyval)) return base();
  return on_base_communicator(handle, [&] {
    if (extension) return give_attribute(as_attribute(extension_value(keyval), kind), value, flag);
    const core::Attributes* attributes = core::find_attributes_of_base(handle);
    give_attribute(attributes != nullptr ? attributes->get(keyval, kind) : std::nullopt, value,
                   flag);
  });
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

int set_on_base_as(Forward base, MPI_Comm handle, int keyval, void* value, ValueKind kind) {
  if (!is_users(keyval)) return base();
  return on_base_communicator(
      handle, [&] { core::attributes_of_base(handle).set(handle, keyval, value, kind); });
}

int set_on_base(Forward base, MPI_Comm handle, int keyval, void* value) {
  return set_on_base_as(base, handle, keyval, value, ValueKind::pointer);
}

int erase_on_base(Forward base, MPI_Comm handle, int keyval) {
  if (!is_users(keyval)) return base();
  return on_base_communicator(handle, [&] {
    if (auto* attributes = core::find_attributes_of_base(handle)) attributes->erase(handle, keyval);
  });
}

using Setter = OnEither<set, set_on_base, Use::local>;
using Eraser = OnEither<erase, erase_on_base, Use::local>;

}  // namespace

MPIX_ENTRY(Comm_create_keyval, 4, Custom<create_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Keyval_create, 4, Custom<create_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Comm_free_keyval, 1, Custom<free_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Keyval_free, 1, Custom<free_keyval<core::KeyvalKind::communicator>>)
MPIX_ENTRY(Comm_get_attr, 4, Custom<get>)
MPIX_ENTRY(Attr_get, 4, Custom<get>)
MPIX_ENTRY(Comm_set_attr, 3, Setter)
MPIX_ENTRY(Attr_put, 3, Setter)
MPIX_ENTRY(Comm_delete_attr, 2, Eraser)
MPIX_ENTRY(Attr_delete, 2, Eraser)

extern "C" MPIX_EXPORT int MPII_Comm_get_attr(MPI_Comm handle, int keyval, void* value, int* flag,
                                              ValueKind kind) {
  return Custom<get_as>::route({"MPI_Comm_get_attr"}, MPIX_BASE_SYMBOL(MPII_Comm_get_attr), handle,
                               keyval, value, flag, kind);
}

#ifdef MPIX_BASE_HAS_MPII_Comm_get_attr_fort
extern "C" MPIX_EXPORT int MPII_Comm_get_attr_fort(MPI_Comm handle, int keyval, void* value,
                                                   int* flag, ValueKind kind) {
  return Custom<get_as>::route({"MPI_Comm_get_attr"}, MPIX_BASE_SYMBOL(MPII_Comm_get_attr_fort),
                               handle, keyval, value, flag, kind);
}
#endif

extern "C" MPIX_EXPORT int MPII_Comm_set_attr(MPI_Comm handle, int keyval, void* value,
                                              ValueKind kind) {
  return OnEither<set_as, set_on_base_as, Use::local>::route(
      {"MPI_Comm_set_attr"}, MPIX_BASE_SYMBOL(MPII_Comm_set_attr), handle, keyval, value, kind);
}

extern "C" MPIX_EXPORT void MPII_Keyval_set_proxy(int keyval, core::Callbacks::CopyProxy* copy,
                                                  core::Callbacks::DeleteProxy* erase) {
  core::note_proxies(keyval, copy, erase);
  MPIX_BASE_SYMBOL(MPII_Keyval_set_proxy)(keyval, copy, erase);
}

}  // namespace mpix::entry
