// Contiguous puts and gets are RDMA, and survive its failure. Rank 0 works on rank 1's window.
#include <gtest/gtest.h>
#include <mpix/endpoints.h>

#include <array>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/verbs/fake/device.hpp"

namespace {

class Rdma : public testing::Test {
 protected:
  static constexpr int count = 10000;
  static constexpr std::uint64_t bytes = count * sizeof(int);

  template <class Action>
  static void on_both(Action action) {
    std::jthread other(action, 1);
    action(0);
  }

  void SetUp() override {
    std::iota(memory_.begin(), memory_.end(), 0);
    MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, handles_.data());
    on_both([&](int rank) {
      MPI_Win_create(memory_.data(), rank * 2 * bytes, sizeof(int), MPI_INFO_NULL, handles_[rank],
                     &windows_[rank]);
      MPI_Win_set_errhandler(windows_[rank], MPI_ERRORS_RETURN);
      MPI_Comm_free(&handles_[rank]);
    });
    ASSERT_EQ(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, windows_[0]), MPI_SUCCESS);
    // The key and the connection take a moment.
    for (const auto before = fake::census().bytes_read;
         fake::census().bytes_read < before + bytes;) {
      ASSERT_EQ(MPI_Get(got_.data(), count, MPI_INT, 1, 0, count, MPI_INT, windows_[0]),
                MPI_SUCCESS);
      ASSERT_EQ(MPI_Win_flush(1, windows_[0]), MPI_SUCCESS);
    }
  }

  // A put into the first half of the window, and a get of the second.
  void start_both() {
    ASSERT_EQ(MPI_Put(sent_.data(), count, MPI_INT, 1, 0, count, MPI_INT, windows_[0]),
              MPI_SUCCESS);
    ASSERT_EQ(
        MPI_Rget(got_.data(), count, MPI_INT, 1, count, count, MPI_INT, windows_[0], &request_),
        MPI_SUCCESS);
  }

  void finish_both() {
    EXPECT_EQ(MPI_Wait(&request_, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_TRUE(std::equal(got_.begin(), got_.end(), memory_.begin() + count));
    EXPECT_EQ(MPI_Win_unlock(1, windows_[0]), MPI_SUCCESS);
    EXPECT_TRUE(std::equal(sent_.begin(), sent_.end(), memory_.begin()));
    on_both([&](int rank) { EXPECT_EQ(MPI_Win_free(&windows_[rank]), MPI_SUCCESS); });
  }

  std::vector<int> memory_ = std::vector<int>(2 * count);
  std::vector<int> sent_ = std::vector<int>(count, -7);
  std::vector<int> got_ = std::vector<int>(count);
  std::array<MPI_Comm, 2> handles_{};
  std::array<MPI_Win, 2> windows_{};
  MPI_Request request_ = MPI_REQUEST_NULL;
};

TEST_F(Rdma, NeedsNoFurtherRegistration) {
  const fake::Census before = fake::census();
  start_both();
  finish_both();
  EXPECT_EQ(fake::census().bytes_written - before.bytes_written, bytes);
  EXPECT_GE(fake::census().bytes_read - before.bytes_read, bytes);
  EXPECT_EQ(fake::census().registrations, before.registrations);
}

TEST_F(Rdma, IsRepeatedInPacketsWhenItFails) {
  const fake::Census before = fake::census();
  fake::set_port(0, false);
  start_both();
  fake::break_rc_qps();
  fake::set_port(0, true);
  finish_both();
  EXPECT_EQ(fake::census().bytes_written, before.bytes_written);
}

// The windows cannot be freed, and are left to MPI_Finalize.
TEST_F(Rdma, ALostTargetIsAnErrorAndNoHang) {
  fake::set_port(0, false);
  start_both();
  fake::break_rc_qps();
  EXPECT_NE(MPI_Wait(&request_, MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_NE(MPI_Win_flush(1, windows_[0]), MPI_SUCCESS);
  EXPECT_NE(MPI_Win_unlock(1, windows_[0]), MPI_SUCCESS);
  EXPECT_NE(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, windows_[0]), MPI_SUCCESS);
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  fake::build({});
  MPI_Init(&argc, &argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
