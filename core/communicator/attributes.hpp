// The attributes of a communicator, datatype or window, and the process's keyvals with their
// callbacks.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/abi/abi.hpp"

namespace mpix::core {

// What a language stores and expects, with the numbers that the base's Fortran bindings pass.
enum class ValueKind : int { pointer = 0, address = 1, integer = 3 };

// The base issues keyvals, so that one serves its communicators and ours, but it keeps their
// callbacks to itself. The entry points report them here.
struct Callbacks {
  using CopyFunction = int(abi::AnyHandle, int keyval, void* state, void* value, void* copy,
                           int* flag);
  using DeleteFunction = int(abi::AnyHandle, int keyval, void* value, void* state);
  // The base's bindings for other languages have the callbacks called through these.
  using CopyProxy = int(CopyFunction*, abi::AnyHandle, int keyval, void* state, ValueKind,
                        void* value, void** copy, int* flag);
  using DeleteProxy = int(DeleteFunction*, abi::AnyHandle, int keyval, ValueKind, void* value,
                          void* state);

  CopyFunction* copy = nullptr;
  DeleteFunction* erase = nullptr;
  void* state = nullptr;
  CopyProxy* copy_proxy = nullptr;
  DeleteProxy* delete_proxy = nullptr;
};

enum class KeyvalKind { communicator, datatype, window };

void note_keyval(KeyvalKind kind, int keyval, const Callbacks& callbacks);
void note_proxies(int keyval, Callbacks::CopyProxy* copy, Callbacks::DeleteProxy* erase);
bool is_noted_keyval(KeyvalKind kind, int keyval);
// The base's keyval is freed once no attribute of ours has it, so its value is not reused before.
// False for one that was never noted, or is of another kind.
bool free_keyval(KeyvalKind kind, int keyval);

// Any thread may call these. They run callbacks, so hold no endpoint's lock. `handle` is what the
// callbacks get; a callback's failure is thrown, and leaves its attribute in place.
class Attributes {
 public:
  Attributes() = default;
  explicit Attributes(KeyvalKind kind) : kind_(kind) {}

  void set(abi::AnyHandle handle, int keyval, void* value, ValueKind kind);
  std::optional<void*> get(int keyval, ValueKind kind) const;
  void erase(abi::AnyHandle handle, int keyval);
  // The latest first.
  void erase_all(abi::AnyHandle handle);
  // For a communicator that goes whatever its callbacks say.
  void discard(abi::AnyHandle handle);
  bool empty() const { return latest() == nullptr; }
  void copy_to(abi::AnyHandle handle, Attributes& duplicate) const;

 private:
  struct Attribute;
  using Pointer = std::shared_ptr<Attribute>;

  Pointer find(int keyval) const;
  Pointer latest() const;
  void remove(const Pointer& attribute);

  KeyvalKind kind_ = KeyvalKind::communicator;
  mutable std::mutex mutex_;
  std::vector<Pointer> all_;  // in the order of setting
};

}  // namespace mpix::core
