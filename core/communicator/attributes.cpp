// Keeps attributes, and calls their callbacks with no lock held.
#include "core/communicator/attributes.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/error.hpp"
#include "net/base.hpp"

namespace mpix::core {
namespace {

struct Keyval {
  Keyval(KeyvalKind kind, int value, const Callbacks& callbacks)
      : kind(kind), value(value), callbacks(callbacks) {}
  ~Keyval();
  Keyval(const Keyval&) = delete;
  Keyval& operator=(const Keyval&) = delete;

  KeyvalKind kind;
  int value;
  Callbacks callbacks;
};

struct Keyvals {
  struct KeyvalSlot {
    std::weak_ptr<Keyval> keyval;
    std::shared_ptr<Keyval> users;  // null once the user has freed it
  };
  std::mutex mutex;
  std::unordered_map<int, KeyvalSlot> entries;
};

Keyvals& keyvals() {
  static auto* const instance = new Keyvals;
  return *instance;
}

Keyval::~Keyval() {
  {
    const std::lock_guard lock(keyvals().mutex);
    keyvals().entries.erase(value);
  }
  (kind == KeyvalKind::datatype ? MPIX_BASE(Type_free_keyval)
   : kind == KeyvalKind::window ? MPIX_BASE(Win_free_keyval)
                                : MPIX_BASE(Comm_free_keyval))(&value);
}

std::shared_ptr<Keyval> find_keyval(int value) {
  const std::lock_guard lock(keyvals().mutex);
  const auto found = keyvals().entries.find(value);
  return found != keyvals().entries.end() ? found->second.keyval.lock() : nullptr;
}

std::shared_ptr<Keyval> checked_keyval(KeyvalKind kind, int value) {
  auto keyval = find_keyval(value);
  if (!keyval || keyval->kind != kind) {
    fail(MPI_ERR_KEYVAL, "{:#x} is not a keyval that MPI_{}_create_keyval made, or has been freed",
         static_cast<unsigned>(value),
         std::array{"Comm", "Type", "Win"}[static_cast<std::size_t>(kind)]);
  }
  return keyval;
}

}  // namespace

void note_keyval(KeyvalKind kind, int keyval, const Callbacks& callbacks) {
  const auto made = std::make_shared<Keyval>(kind, keyval, callbacks);
  const std::lock_guard lock(keyvals().mutex);
  keyvals().entries.insert({keyval, {made, made}});
}

void note_proxies(int keyval, Callbacks::CopyProxy* copy, Callbacks::DeleteProxy* erase) {
  if (const auto found = find_keyval(keyval)) {
    found->callbacks.copy_proxy = copy;
    found->callbacks.delete_proxy = erase;
  }
}

bool is_noted_keyval(KeyvalKind kind, int keyval) {
  const auto found = find_keyval(keyval);
  return found && found->kind == kind;
}

bool free_keyval(KeyvalKind kind, int keyval) {
  // Keeps the destructor, which takes the lock, from running under it.
  const auto found = find_keyval(keyval);
  if (!found || found->kind != kind) return false;
  const std::lock_guard lock(keyvals().mutex);
  keyvals().entries[keyval].users.reset();
  return true;
}

struct Attributes::Attribute {
  Attribute(std::shared_ptr<Keyval> keyval, void* value, ValueKind kind)
      : keyval(std::move(keyval)),
        value(value),
        integer(static_cast<int>(reinterpret_cast<std::intptr_t>(value))),
        kind(kind) {}

  // C sees a pointer to what Fortran has stored.
  void* seen_as(ValueKind wanted) {
    if (wanted != ValueKind::pointer || kind == ValueKind::pointer) return value;
    return kind == ValueKind::integer ? static_cast<void*>(&integer) : &value;
  }

  int call_delete(abi::AnyHandle handle) {
    const Callbacks& with = keyval->callbacks;
    if (with.erase == nullptr) return MPI_SUCCESS;
    return with.delete_proxy != nullptr
               ? with.delete_proxy(with.erase, handle, keyval->value, kind, value, with.state)
               : with.erase(handle, keyval->value, seen_as(ValueKind::pointer), with.state);
  }

  // Null if the callback wants no copy.
  Pointer call_copy(abi::AnyHandle handle) {
    const Callbacks& with = keyval->callbacks;
    if (with.copy == nullptr) return nullptr;
    if (abi::stands_for_dup_function(reinterpret_cast<std::uintptr_t>(with.copy)))
      return std::make_shared<Attribute>(*this);
    void* copy = nullptr;
    int flag = 0;
    void* const given = seen_as(ValueKind::pointer);
    check_code(with.copy_proxy != nullptr
                   ? with.copy_proxy(with.copy, handle, keyval->value, with.state, kind, value,
                                     &copy, &flag)
                   : with.copy(handle, keyval->value, with.state, given, &copy, &flag));
    if (flag == 0) return nullptr;
    if (with.copy_proxy != nullptr) return std::make_shared<Attribute>(keyval, copy, kind);
    // A C callback that hands back its pointer to a Fortran value means the same value.
    if (copy == given) return std::make_shared<Attribute>(*this);
    return std::make_shared<Attribute>(keyval, copy, ValueKind::pointer);
  }

  std::shared_ptr<Keyval> keyval;
  void* value;
  int integer;
  ValueKind kind;
};

Attributes::Pointer Attributes::find(int keyval) const {
  const std::lock_guard lock(mutex_);
  for (const Pointer& attribute : all_) {
    if (attribute->keyval->value == keyval) return attribute;
  }
  return nullptr;
}

Attributes::Pointer Attributes::latest() const {
  const std::lock_guard lock(mutex_);
  return all_.empty() ? nullptr : all_.back();
}

void Attributes::remove(const Pointer& attribute) {
  const std::lock_guard lock(mutex_);
  std::erase(all_, attribute);
}

void Attributes::set(abi::AnyHandle handle, int keyval, void* value, ValueKind kind) {
  auto made = std::make_shared<Attribute>(checked_keyval(kind_, keyval), value, kind);
  if (const Pointer old = find(keyval)) check_code(old->call_delete(handle));
  const std::lock_guard lock(mutex_);
  // Looked for again, since the callback may have changed the list. A new value keeps the place.
  const auto place = std::find_if(all_.begin(), all_.end(), [&](const Pointer& attribute) {
    return attribute->keyval == made->keyval;
  });
  (place != all_.end() ? *place : all_.emplace_back()) = std::move(made);
}

std::optional<void*> Attributes::get(int keyval, ValueKind kind) const {
  if (const Pointer attribute = find(keyval)) return attribute->seen_as(kind);
  checked_keyval(kind_, keyval);
  return {};
}

void Attributes::erase(abi::AnyHandle handle, int keyval) {
  if (const Pointer attribute = find(keyval)) {
    check_code(attribute->call_delete(handle));
    remove(attribute);
  } else {
    checked_keyval(kind_, keyval);
  }
}

void Attributes::erase_all(abi::AnyHandle handle) {
  while (const Pointer attribute = latest()) erase(handle, attribute->keyval->value);
}

void Attributes::discard(abi::AnyHandle handle) {
  while (const Pointer attribute = latest()) {
    attribute->call_delete(handle);
    remove(attribute);
  }
}

void Attributes::copy_to(abi::AnyHandle handle, Attributes& duplicate) const {
  std::unique_lock lock(mutex_);
  const std::vector<Pointer> originals = all_;
  lock.unlock();
  // Nobody else has the duplicate yet.
  for (const Pointer& attribute : originals) {
    if (Pointer copy = attribute->call_copy(handle)) duplicate.all_.push_back(std::move(copy));
  }
}

}  // namespace mpix::core
