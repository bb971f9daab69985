// A C++ library that shares an inline function's static with the program, and throws to it.
#include "objects.hpp"

void count_and_throw() { throw Counted(std::to_string(++instances())); }
