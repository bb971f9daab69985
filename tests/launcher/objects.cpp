// The state of the C++ run-time, and objects that pass between the program and a library.
#include "libraries/objects.hpp"

#include <iostream>
#include <sstream>

#include "cases.h"

namespace {

void exceptions() {
  std::string count;
  ++instances();
  MPI_Barrier(MPI_COMM_WORLD);
  try {
    count_and_throw();
  } catch (const Counted& error) {
    count = error.what();
  }
  CHECK(count == "2" && std::uncaught_exceptions() == 0);
}

void iostreams() {
  const std::ostringstream captured;
  std::streambuf* const before = std::cout.rdbuf(captured.rdbuf());
  std::cout.precision(1 + rank);
  MPI_Barrier(MPI_COMM_WORLD);
  std::cout << 1.0 / 3;
  MPI_Barrier(MPI_COMM_WORLD);
  std::cout.rdbuf(before);
  CHECK(captured.str() == "0." + std::string(1 + rank, '3'));
}

}  // namespace

const Case object_cases[] = {CASE(exceptions), CASE(iostreams), {}};
