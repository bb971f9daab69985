// Threads that change one info while endpoints read it.
#include <barrier>
#include <string>
#include <thread>

#include "tests/behaviour/communicator_tools.hpp"

namespace {
using namespace tools;

PROCESS_TEST(SharedInfo, KeepsEveryThreadsChanges) {
  constexpr int threads = 3, keys = 40;
  const std::vector<Comm> endpoints = endpoints_of(MPI_COMM_SELF, threads);
  for (int round = 0; round < harness::rounds(200); ++round) {
    const Info info = make<Info>(MPI_Info_create);
    std::barrier start(threads);
    harness::on_threads(threads, [&](int thread) {
      start.arrive_and_wait();
      for (int index = 0; index < keys; ++index) {
        const std::string key = std::to_string(thread * keys + index);
        ASSERT_MPI(MPI_Info_set(info, "mpi_assert_no_any_tag", "true"));
        ASSERT_MPI(MPI_Info_set(info, key.c_str(), key.c_str()));
        ASSERT_MPI(MPI_Comm_set_info(endpoints[thread], info));
        ASSERT_EQ(value_of(make<Info>(MPI_Info_dup, info), key), key);
        ASSERT_EQ(value_of(info, key), key);
        char text[MPI_MAX_INFO_KEY + 1] = "";
        int length = 0;
        ASSERT_TRUE(ask(MPI_Info_get_valuelen, info, key.c_str(), &length));
        ASSERT_EQ(length, std::ssize(key));
#if MPI_VERSION >= 4
        length = sizeof text;
        ASSERT_TRUE(ask(MPI_Info_get_string, info, key.c_str(), &length, text));
        ASSERT_EQ(text, key);
#endif
        ASSERT_MPI(MPI_Info_get_nthkey(info, 0, text));
        ASSERT_STREQ(text, "mpi_assert_no_any_tag");
        if (index % 2 == 0) ASSERT_MPI(MPI_Info_delete(info, key.c_str()));
      }
    });
    ASSERT_EQ(ask(MPI_Info_get_nkeys, info), 1 + threads * keys / 2);
  }
}

int handler_calls = 0;

void use_info_elsewhere(MPI_Comm* /*comm*/, int* /*code*/, ...) {
  std::thread([] { EXPECT_GE(ask(MPI_Info_get_nkeys, MPI_INFO_ENV), 0); }).join();
  ++handler_calls;
}

PROCESS_TEST(SharedInfo, IsNotLockedWhileAnErrorHandlerRuns) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  ASSERT_MPI(MPI_Comm_create_errhandler(use_info_elsewhere, &handler));
  const MPI_Errhandler before = ask(MPI_Comm_get_errhandler, MPI_COMM_WORLD);
  ASSERT_MPI(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
  const Info info = make<Info>(MPI_Info_create);
  EXPECT_MPI_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
  EXPECT_MPI_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
  EXPECT_EQ(handler_calls, 2);
  ASSERT_MPI(MPI_Comm_set_errhandler(MPI_COMM_WORLD, before));
  ASSERT_MPI(MPI_Errhandler_free(&handler));
}

}  // namespace
