// GoogleTest under one mpiexec launch: a test is written once and runs on processes or endpoints.
//
//   RANKS_TEST(Suite, Name) { ... }    Runs on every rank, with `comm` (fresh, MPI_ERRORS_RETURN),
//                                      `rank` and `size` in scope. The harness frees `comm`.
//   RANKS_TEST(Suite, Name, .least_ranks = 3, .endpoints_only = true, .seconds = 120) { ... }
//   PROCESS_TEST(Suite, Name) { ... }  Runs once on each process under --layout=models, and makes
//                                      its own endpoints; `comm` is a duplicate of MPI_COMM_WORLD.
//   ASSERT_MPI(call), EXPECT_MPI(call), EXPECT_MPI_ERROR(call, MPI_ERR_RANK), harness::rounds(1000)
//   mpiexec -n 2 PROGRAM --layout=dynamic:3,2 [--keep-endpoints] [--scale=0.1] [--patience=4]
//   Layouts: processes, models, and dynamic, static or threadcomm with a count for each process.
#pragma once

#include <gtest/gtest.h>
#include <mpix/endpoints.h>

#include <functional>
#include <string>

#include "mpix/entry/base_calls.h"
#include "tests/harness/large_counts.h"
#include "tests/harness/wrong_handle.hpp"

namespace harness {

// What a test asks for. It is skipped, and says so, in a layout that cannot give it.
struct Needs {
  int least_ranks = 1;
  bool endpoints_only = false;
  int seconds = 60;  // The time limit, before --patience multiplies it.
};

// `full` times --scale, and at least 1: how many rounds a loop should do in this setting.
int rounds(int full);

// Whether the ranks of this run are endpoints, rather than plain processes.
bool on_endpoints();

// Runs body(0) to body(count - 1), each on a thread of its own, and joins them.
void on_threads(int count, const std::function<void(int)>& body);

int error_class(int code);
std::string error_string(int code);

// Succeeds if `code` has the class `expected`; otherwise it quotes the error string.
testing::AssertionResult has_class(int code, int expected);

// What the macros below expand to.
enum class Kind { each_rank, each_process };
using Body = void (*)(MPI_Comm comm, int rank, int size);
bool enrol(Kind kind, const char* suite, const char* name, const char* file, int line, Body body,
           Needs needs);

}  // namespace harness

#define HARNESS_TEST(kind, suite, name, ...)                                                   \
  static void suite##_##name##_body(MPI_Comm, int, int);                                       \
  [[maybe_unused]] static const bool suite##_##name##_enrolled = harness::enrol(               \
      kind, #suite, #name, __FILE__, __LINE__, suite##_##name##_body, {__VA_ARGS__});          \
  static void suite##_##name##_body([[maybe_unused]] MPI_Comm comm, [[maybe_unused]] int rank, \
                                    [[maybe_unused]] int size)

#define RANKS_TEST(suite, name, ...) \
  HARNESS_TEST(harness::Kind::each_rank, suite, name, __VA_ARGS__)
#define PROCESS_TEST(suite, name, ...) \
  HARNESS_TEST(harness::Kind::each_process, suite, name, __VA_ARGS__)

#define ASSERT_MPI(call) ASSERT_TRUE(harness::has_class(call, MPI_SUCCESS))
#define EXPECT_MPI(call) EXPECT_TRUE(harness::has_class(call, MPI_SUCCESS))
#define EXPECT_MPI_ERROR(call, expected) EXPECT_TRUE(harness::has_class(call, expected))
