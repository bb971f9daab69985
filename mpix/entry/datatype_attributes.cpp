// The attributes and names of datatypes. MPICH locks neither, and a lock around its calls would be
// held in users' callbacks, so attributes are kept here. The base has one attribute of ours on each
// such type, whose delete callback tells when the type goes.
#include "mpix/entry/datatype_attributes.hpp"

#include <cstring>
#include <map>

#include "core/datatype/registry.hpp"
#include "core/models/resolve.hpp"
#include "core/runtime.hpp"
#include "mpix/entry/keyvals.hpp"

// The Fortran bindings call these in place of the MPI_ names. They are in no public header.
extern "C" {
MPIX_EXPORT int MPII_Type_get_attr(MPI_Datatype, int, void*, int*, mpix::core::ValueKind);
MPIX_EXPORT int MPII_Type_set_attr(MPI_Datatype, int, void*, mpix::core::ValueKind);
}

namespace mpix::entry {
namespace {

using core::ValueKind;

struct TypeRecord {
  core::Attributes attributes{core::KeyvalKind::datatype};
  // These two are guarded by the table's mutex.
  std::optional<core::Binding> freed_by;
  std::optional<std::string> name;  // only in a rank's own record
};

// Each rank of mpix-run has its own record of a predefined type. All others are the process's, and
// have a null rank.
using Key = std::pair<const core::LaunchedRank*, MPI_Datatype>;

struct Table {
  std::mutex mutex;
  std::map<Key, std::shared_ptr<TypeRecord>> records;
};

Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

Key key_of(MPI_Datatype handle) {
  const core::LaunchedRank* rank = core::binding.launched;
  return {rank != nullptr && core::find_predefined_datatype(handle) != nullptr ? rank : nullptr,
          handle};
}

std::shared_ptr<TypeRecord> find_record(const Key& key) {
  const std::lock_guard lock(table().mutex);
  const auto found = table().records.find(key);
  return found != table().records.end() ? found->second : nullptr;
}

// The base's delete callback, on whichever thread drops its last reference to the type.
int on_type_deleted(MPI_Datatype handle, int /*keyval*/, void* /*value*/, void* /*state*/) {
  const Key key{nullptr, handle};
  const auto record = find_record(key);
  std::unique_lock lock(table().mutex);
  const core::Binding own = std::exchange(core::binding, record->freed_by.value_or(core::binding));
  lock.unlock();
  int code = MPI_SUCCESS;
  try {
    record->attributes.erase_all(handle);
    lock.lock();
    table().records.erase(key);
  } catch (...) {
    code = core::current_error().code_for("MPI_Type_free");
  }
  core::binding = own;
  return code;
}

std::shared_ptr<TypeRecord> make_record(MPI_Datatype handle) {
  const Key key = key_of(handle);
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  if (const auto found = all.records.find(key); found != all.records.end()) return found->second;
  auto record = all.records[key] = std::make_shared<TypeRecord>();
  if (key.first != nullptr) return record;
  // The keyval goes with its one attribute.
  int keyval = MPI_KEYVAL_INVALID;
  core::check_code(
      MPIX_BASE(Type_create_keyval)(MPI_TYPE_NULL_COPY_FN, on_type_deleted, &keyval, nullptr));
  core::check_code(MPIX_BASE(Type_set_attr)(handle, keyval, nullptr));
  core::check_code(MPIX_BASE(Type_free_keyval)(&keyval));
  return record;
}

// A handle that is unknown here is left to the base, which raises the error.
bool is_known(MPI_Datatype handle) {
  return core::is_live_datatype(handle) || find_record(key_of(handle)) != nullptr;
}

// One that is empty still checks the keyval.
std::shared_ptr<TypeRecord> record_or_empty(MPI_Datatype handle) {
  const auto record = find_record(key_of(handle));
  return record ? record : std::make_shared<TypeRecord>();
}

int set_as(Forward base, MPI_Datatype handle, int keyval, void* value, ValueKind kind) {
  if (!is_known(handle)) return base();
  make_record(handle)->attributes.set(handle, keyval, value, kind);
  return MPI_SUCCESS;
}

int get_as(Forward base, MPI_Datatype handle, int keyval, void* value, int* flag, ValueKind kind) {
  if (!is_known(handle)) return base();
  give_attribute(record_or_empty(handle)->attributes.get(keyval, kind), value, flag);
  return MPI_SUCCESS;
}

int set(Forward base, MPI_Datatype handle, int keyval, void* value) {
  return set_as(base, handle, keyval, value, ValueKind::pointer);
}

int get(Forward base, MPI_Datatype handle, int keyval, void* value, int* flag) {
  return get_as(base, handle, keyval, value, flag, ValueKind::pointer);
}

int erase(Forward base, MPI_Datatype handle, int keyval) {
  if (!is_known(handle)) return base();
  record_or_empty(handle)->attributes.erase(handle, keyval);
  return MPI_SUCCESS;
}

// In both, arguments that the base refuses go to it without the lock, since it calls a handler.
int set_name(Forward base, MPI_Datatype handle, const char* name) {
  if (!is_known(handle) || name == nullptr || std::strlen(name) >= MPI_MAX_OBJECT_NAME)
    return base();
  const auto own = key_of(handle).first != nullptr ? make_record(handle) : nullptr;
  const std::lock_guard lock(table().mutex);
  if (!own) return base();
  own->name = name;
  return MPI_SUCCESS;
}

int get_name(Forward base, MPI_Datatype handle, char* name, int* length) {
  if (!is_known(handle) || name == nullptr || length == nullptr) return base();
  const auto record = find_record(key_of(handle));
  const std::lock_guard lock(table().mutex);
  if (!record || !record->name) return base();
  std::memcpy(name, record->name->c_str(), record->name->size() + 1);
  *length = static_cast<int>(record->name->size());
  return MPI_SUCCESS;
}

// A type may outlive the communicators that a binding points to.
void forget_freeing_ranks() {
  core::free_released_datatypes();
  const std::lock_guard lock(table().mutex);
  for (const auto& [key, record] : table().records) record->freed_by.reset();
}

}  // namespace

void copy_datatype_attributes(MPI_Datatype original, MPI_Datatype duplicate) {
  const auto record = find_record(key_of(original));
  if (record && !record->attributes.empty())
    record->attributes.copy_to(original, make_record(duplicate)->attributes);
}

void note_freeing_rank(MPI_Datatype handle) {
  const auto record = find_record({nullptr, handle});
  if (!record) return;
  const core::Binding& bound = core::binding;
  if (bound.launched != nullptr || bound.process != nullptr) {
    // Registered after the model's own action, so it runs before that.
    static std::once_flag registered;
    std::call_once(registered, [] { core::runtime().at_finalize(forget_freeing_ranks); });
  }
  const std::lock_guard lock(table().mutex);
  record->freed_by = bound;
}

void finish_datatypes_of_rank() {
  core::free_released_datatypes();
  std::unique_lock lock(table().mutex);
  const auto records = table().records;
  lock.unlock();
  for (const auto& [key, record] : records) {
    if (key.first == core::binding.launched) record->attributes.discard(key.second);
  }
}

MPIX_ENTRY(Type_create_keyval, 4, Custom<create_keyval<core::KeyvalKind::datatype>>)
MPIX_ENTRY(Type_free_keyval, 1, Custom<free_keyval<core::KeyvalKind::datatype>>)
MPIX_ENTRY(Type_set_attr, 3, Custom<set>)
MPIX_ENTRY(Type_get_attr, 4, Custom<get>)
MPIX_ENTRY(Type_delete_attr, 2, Custom<erase>)
MPIX_ENTRY(Type_set_name, 2, Custom<set_name>)
MPIX_ENTRY(Type_get_name, 3, Custom<get_name>)

extern "C" MPIX_EXPORT int MPII_Type_get_attr(MPI_Datatype handle, int keyval, void* value,
                                              int* flag, ValueKind kind) {
  return Custom<get_as>::route({"MPI_Type_get_attr"}, MPIX_BASE_SYMBOL(MPII_Type_get_attr), handle,
                               keyval, value, flag, kind);
}

extern "C" MPIX_EXPORT int MPII_Type_set_attr(MPI_Datatype handle, int keyval, void* value,
                                              ValueKind kind) {
  return Custom<set_as>::route({"MPI_Type_set_attr"}, MPIX_BASE_SYMBOL(MPII_Type_set_attr), handle,
                               keyval, value, kind);
}

}  // namespace mpix::entry
