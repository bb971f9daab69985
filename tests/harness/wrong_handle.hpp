// Any number or handle, passed off as a handle of some kind, whether handles are ints or pointers.
#pragma once

#include <cstdint>

namespace harness {

template <class Handle, class Value>
Handle wrong_handle(Value value) {
  return (Handle)(std::intptr_t)value;
}

}  // namespace harness
