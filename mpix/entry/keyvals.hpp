// What the calls on the attributes of communicators and of datatypes have in common.
#pragma once

#include "core/communicator/attributes.hpp"
#include "mpix/entry/entry.hpp"

namespace mpix::entry {

template <core::KeyvalKind kind>
constexpr auto create_keyval =
    [](Forward base, auto* copy, auto* erase, int* keyval, void* state) -> int {
  const int code = base();
  if (code != MPI_SUCCESS) return code;
  core::note_keyval(kind, *keyval,
                    {reinterpret_cast<core::Callbacks::CopyFunction*>(copy),
                     reinterpret_cast<core::Callbacks::DeleteFunction*>(erase), state});
  return MPI_SUCCESS;
};

template <core::KeyvalKind kind>
int free_keyval(Forward base, int* keyval) {
  if (!core::free_keyval(kind, required(keyval, "the keyval"))) return base();
  *keyval = MPI_KEYVAL_INVALID;
  return MPI_SUCCESS;
}

// Of a predefined attribute, Fortran gets the number, where C gets its address.
template <class Number>
void* as_attribute(const Number& number, core::ValueKind kind) {
  return kind == core::ValueKind::pointer
             ? const_cast<Number*>(&number)
             : reinterpret_cast<void*>(static_cast<std::intptr_t>(number));
}

inline void give_attribute(std::optional<void*> found, void* value, int* flag) {
  void*& result = required(static_cast<void**>(value), "attribute_val");
  required(flag, "flag") = found ? 1 : 0;
  if (found) result = *found;
}

}  // namespace mpix::entry
