// What the C++ library and the program both compile.
#pragma once

#include <stdexcept>
#include <string>

inline int& instances() {
  static int count = 0;
  return count;
}

struct Counted : std::runtime_error {
  using runtime_error::runtime_error;
};

void count_and_throw();
