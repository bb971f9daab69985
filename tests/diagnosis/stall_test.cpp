// The report of a stalled call. These run with a short MPIX_STALL_SECONDS, in two processes.
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <iostream>

#include "tests/behaviour/messages.hpp"

namespace {
using namespace std::chrono_literals;

// Takes over standard error.
class Reports {
 public:
  Reports() { dup2(file_, STDERR_FILENO); }
  ~Reports() {
    dup2(original_, STDERR_FILENO);
    close(original_);
    close(file_);
  }
  Reports(const Reports&) = delete;
  Reports& operator=(const Reports&) = delete;

  std::string text() const {
    std::string all(1 << 16, 0);
    all.resize(pread(file_, all.data(), all.size(), 0));
    return all;
  }
  int count() const {
    const std::string all = text();
    int found = 0;
    for (auto at = all.find(heading); at != std::string::npos; at = all.find(heading, at + 1))
      ++found;
    return found;
  }
  void await(int wanted = 1) const {
    while (count() < wanted) std::this_thread::sleep_for(10ms);
  }

  // The pieces come in this order.
  testing::AssertionResult say(std::initializer_list<std::string> pieces) const {
    const std::string all = text();
    std::size_t at = 0;
    for (const std::string& piece : pieces) {
      at = all.find(piece, at);
      if (at == std::string::npos)
        return testing::AssertionFailure() << "no '" << piece << "' in\n" << all;
    }
    return testing::AssertionSuccess();
  }

 private:
  static constexpr const char* heading = "has made no progress";
  int original_ = dup(STDERR_FILENO);
  int file_ = memfd_create("reports", 0);
};

template <std::size_t count>
struct Endpoints : std::array<MPI_Comm, count> {
  explicit Endpoints(MPI_Comm parent) {
    EXPECT_MPI(MPIX_Comm_create_endpoints(parent, count, MPI_INFO_NULL, this->data()));
  }
  ~Endpoints() {
    for (MPI_Comm& handle : *this) EXPECT_MPI(MPI_Comm_free(&handle));
  }
};

void receive(MPI_Comm comm, int source, int tag) {
  EXPECT_MPI(MPI_Recv(nullptr, 0, MPI_BYTE, source, tag, comm, MPI_STATUS_IGNORE));
}
void send(MPI_Comm comm, int destination, int tag) {
  EXPECT_MPI(MPI_Send(nullptr, 0, MPI_BYTE, destination, tag, comm));
}

PROCESS_TEST(Stall, SaysWhatEachEndpointWaitsForAndWhatHasArrived) {
  const Endpoints<4> handles(MPI_COMM_SELF);
  const Reports reports;
  std::array<int, 3> data{};
  harness::on_threads(4, [&](int own) {
    const MPI_Comm comm = handles[own];
    if (own == 0) receive(comm, 3, 7);
    if (own == 1) EXPECT_MPI(MPI_Probe(MPI_ANY_SOURCE, 5, comm, MPI_STATUS_IGNORE));
    if (own == 2) EXPECT_MPI(MPI_Ssend(data.data(), 3, MPI_INT, 3, 9, comm));
    if (own != 3) return;
    for (int i = 0; i < 10; ++i) send(comm, 0, 8);
    reports.await();
    send(comm, 0, 7);
    send(comm, 1, 5);
    std::array<int, 3> copy{};
    EXPECT_MPI(MPI_Recv(copy.data(), 3, MPI_INT, 2, 9, comm, MPI_STATUS_IGNORE));
  });
  EXPECT_TRUE(reports.say(
      {"in process " + std::to_string(rank), "MPIX_STALL_SECONDS", "rank 0 of communicator",
       ":\n    thread ", "is in MPI_Recv,", "pending: a receive from rank 3 with tag 7",
       "arrived unmatched: 0 bytes from rank 3 with tag 8", "2 more", "rank 1 of",
       "is in MPI_Probe,", "from any rank with tag 5", "rank 2 of", "is in MPI_Ssend,",
       "pending: a send of 12 bytes to rank 3 with tag 9", "rank 3 of", "no thread waits in a call",
       "arrived unmatched: 12 bytes from rank 2 with tag 9"}));
  EXPECT_FALSE(reports.say({"attached"}));
}

PROCESS_TEST(Stall, SaysWhichLockOrEpochIsAwaitedAndWhoHoldsIt) {
  const Endpoints<4> handles(MPI_COMM_SELF);
  const Reports reports;
  harness::on_threads(4, [&](int own) {
    MPI_Win window = MPI_WIN_NULL;
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group other = MPI_GROUP_NULL;
    const int partner = own ^ 1;
    EXPECT_MPI(MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, handles[own], &window));
    MPI_Win_set_name(window, "table");
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &partner, &other);
    if (own == 1) EXPECT_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 3, 0, window));
    EXPECT_MPI(MPI_Barrier(handles[own]));
    if (own % 2 == 1) reports.await();
    if (own == 0) EXPECT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, 3, 0, window));
    if (own < 2) EXPECT_MPI(MPI_Win_unlock(3, window));
    if (own >= 2) EXPECT_MPI((own == 2 ? MPI_Win_start : MPI_Win_post)(other, 0, window));
    if (own >= 2) EXPECT_MPI((own == 2 ? MPI_Win_complete : MPI_Win_wait)(window));
    for (MPI_Group* group : {&all, &other}) MPI_Group_free(group);
    EXPECT_MPI(MPI_Win_free(&window));
  });
  EXPECT_TRUE(
      reports.say({"is in MPI_Win_lock,", "the lock of rank 3 in window \"table\", which rank 1 ",
                   "(exclusive)", "holds: an exclusive lock on rank 3", "is in MPI_Win_start,",
                   "waits for MPI_Win_post of rank 3"}));
}

PROCESS_TEST(Stall, NamesTheRanksThatHaveNotCalledACollective) {
  const Endpoints<5> handles(MPI_COMM_SELF);
  for (const MPI_Comm handle : handles) MPI_Comm_set_name(handle, "team");
  const Reports reports;
  std::atomic<int> ready = 0;
  harness::on_threads(5, [&](int own) {
    EXPECT_MPI(MPI_Barrier(handles[own]));
    for (++ready; ready < 5;) std::this_thread::yield();
    if (own == 1 || own == 4) reports.await();
    EXPECT_MPI(MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT, MPI_SUM, handles[own]));
    EXPECT_EQ(own, 10);
  });
  EXPECT_TRUE(reports.say(
      {"MPI_Allreduce has made no progress",
       "on \"team\" has been called by local ranks 0, 2-3, but not by local ranks 1, 4"}));
}

PROCESS_TEST(Stall, CountsTheCallsOfRanksThatHaveFreedTheCommunicator) {
  const Endpoints<3> handles(MPI_COMM_SELF);
  const Reports reports;
  harness::on_threads(3, [&](int own) {
    MPI_Comm part = MPI_COMM_NULL;
    EXPECT_MPI(MPI_Comm_dup(handles[own], &part));
    MPI_Comm_set_name(part, "part");
    EXPECT_MPI(MPI_Barrier(part));
    if (own == 1) EXPECT_MPI(MPI_Comm_free(&part));
    // The root of a small broadcast waits for nobody.
    if (own != 1) EXPECT_MPI(MPI_Bcast(&own, 0, MPI_INT, 2, part));
    if (own == 2) EXPECT_MPI(MPI_Comm_free(&part));
    if (own == 0) receive(handles[0], 1, 0);
    if (own == 0) EXPECT_MPI(MPI_Comm_free(&part));
    if (own != 1) return;
    reports.await();
    send(handles[1], 0, 0);
  });
  EXPECT_TRUE(
      reports.say({"\"part\" has been called by local ranks 0, 2, but not by local rank 1"}));
}

PROCESS_TEST(Stall, NamesAWholeSideOfAnIntercommunicator) {
  const Endpoints<3> handles(MPI_COMM_SELF);
  const Reports reports;
  harness::on_threads(3, [&](int own) {
    MPI_Comm side = MPI_COMM_NULL, inter = MPI_COMM_NULL;
    EXPECT_MPI(MPI_Comm_split(handles[own], own == 0, 0, &side));
    EXPECT_MPI(MPI_Intercomm_create(side, 0, handles[own], own == 0, 0, &inter));
    if (own != 0) reports.await();
    EXPECT_MPI(MPI_Barrier(inter));
    EXPECT_MPI(MPI_Comm_free(&inter));
    EXPECT_MPI(MPI_Comm_free(&side));
  });
  EXPECT_TRUE(reports.say({"called by the other group, but not by local ranks 0-1"}));
}

PROCESS_TEST(Stall, NamesTheThreadThatHasNotCalledAConstructor) {
  MPI_Comm threads = MPI_COMM_NULL;
  ASSERT_MPI(MPIX_Threadcomm_init(MPI_COMM_SELF, 2, &threads));
  const Reports reports;
  harness::on_threads(2, [&](int) {
    EXPECT_MPI(MPIX_Threadcomm_start(threads));
    int own = 0;
    MPI_Comm_rank(threads, &own);
    if (own == 1) {
      reports.await();
      EXPECT_TRUE(
          reports.say({"MPI_Comm_split has made no progress", "not by local rank 1", "rank 1 of",
                       "thread " + std::to_string(gettid()) + " is attached"}));
    }
    MPI_Comm part = MPI_COMM_NULL;
    EXPECT_MPI(MPI_Comm_split(threads, 0, 0, &part));
    EXPECT_MPI(MPI_Comm_free(&part));
    EXPECT_MPI(MPIX_Threadcomm_finish(threads));
  });
  EXPECT_MPI(MPIX_Threadcomm_free(&threads));
}

// These entry points hand over to other functions, which could take their place on the stack.
PROCESS_TEST(Stall, NamesTheCallsThatHaveShortCuts) {
  const Endpoints<4> handles(MPI_COMM_SELF);
  const Reports reports;
  std::string large(1 << 20, 0);
  harness::on_threads(4, [&](int own) {
    const MPI_Comm comm = handles[own];
    MPI_Request request = MPI_REQUEST_NULL;
    if (own < 2) EXPECT_MPI(MPI_Irecv(nullptr, 0, MPI_BYTE, 3, 0, comm, &request));
    if (own == 0) EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (own == 1) EXPECT_MPI(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
    if (own == 2) EXPECT_MPI(MPI_Send(large.data(), large.size(), MPI_BYTE, 3, 0, comm));
    if (own != 3) return;
    reports.await();
    for (const int peer : {0, 1}) send(comm, peer, 0);
    std::string copy = large;
    EXPECT_MPI(MPI_Recv(copy.data(), copy.size(), MPI_BYTE, 2, 0, comm, MPI_STATUS_IGNORE));
  });
  EXPECT_TRUE(reports.say({"is in MPI_Wait,", "is in MPI_Waitall,", "is in MPI_Send,"}));
}

PROCESS_TEST(Stall, IsReportedOnceAndTheNextOneAgain) {
  const Endpoints<3> handles(MPI_COMM_SELF);
  const Reports reports;
  for (const int stalls : {1, 2}) {
    harness::on_threads(3, [&](int own) {
      if (own != 2) return receive(handles[own], 2, 0);
      reports.await(stalls);
      if (stalls == 1) std::this_thread::sleep_for(1200ms);
      for (const int peer : {0, 1}) send(handles[own], peer, 0);
    });
    EXPECT_EQ(reports.count(), stalls) << reports.text();
  }
}

PROCESS_TEST(Stall, NamesACreationThatAProcessHasNotJoined) {
  const Reports reports;
  if (rank == 0) {
    const std::jthread witness([&] {
      reports.await();
      send(comm, 1, 0);
    });
    const Endpoints<1> handles(comm);
    EXPECT_TRUE(reports.say({"MPIX_Comm_create_endpoints has made no progress", "as a whole",
                             "is in MPIX_Comm_create_endpoints"}));
  } else {
    receive(comm, 0, 0);
    const Endpoints<1> handles(comm);
  }
}

PROCESS_TEST(Stall, NamesAThreadCommunicatorThatAThreadHasNotStarted) {
  MPI_Comm threads = MPI_COMM_NULL;
  ASSERT_MPI(MPIX_Threadcomm_init(MPI_COMM_SELF, 2, &threads));
  const Reports reports;
  harness::on_threads(2, [&](int own) {
    if (own == 1) reports.await();
    EXPECT_MPI(MPIX_Threadcomm_start(threads));
    EXPECT_MPI(MPIX_Threadcomm_finish(threads));
  });
  EXPECT_TRUE(reports.say({"MPIX_Threadcomm_start has made no progress"}));
  EXPECT_MPI(MPIX_Threadcomm_free(&threads));
}

// Last, since static endpoints stay.
PROCESS_TEST(Stall, SaysWhichThreadsAreAttached) {
  std::array<MPIX_Endpoint, 4> endpoints{};
  ASSERT_MPI(MPIX_Endpoint_create(4, endpoints.data()));
  harness::on_threads(1, [&](int) { EXPECT_MPI(MPIX_Thread_attach(endpoints[2])); });
  EXPECT_MPI(MPIX_Thread_attach(endpoints[3]));
  EXPECT_MPI(MPIX_Thread_detach(endpoints[3]));
  const Reports reports;
  std::array<std::string, 2> threads;
  std::atomic<int> attached = 0;
  harness::on_threads(2, [&](int own) {
    threads[own] = "thread " + std::to_string(gettid());
    EXPECT_MPI(MPIX_Thread_attach(endpoints[own]));
    for (++attached; attached < 2;) std::this_thread::yield();
    if (own == 0) return receive(MPIX_COMM_PROCESS, 1, MPI_ANY_TAG);
    reports.await();
    send(MPIX_COMM_PROCESS, 0, 0);
  });
  EXPECT_TRUE(reports.say(
      {"rank " + std::to_string(4 * rank) + " of MPIX_COMM_TWORLD: " + threads[0] + " is attached",
       threads[0] + " is in MPI_Recv", "from rank 1 with any tag on MPIX_COMM_PROCESS",
       threads[1] + " is attached\n    no thread waits",
       "no thread is attached\n    no thread waits in a call on it\n  endpoint",
       "no thread is attached"}));
}

// In a job of its own, which it ends.
PROCESS_TEST(StallInFinalize, ListsWhatHasArrived) {
  MPIX_Endpoint endpoint = MPIX_ENDPOINT_NULL;
  ASSERT_MPI(MPIX_Endpoint_create(1, &endpoint));
  ASSERT_MPI(MPIX_Thread_attach(endpoint));
  if (rank == 1) ASSERT_MPI(MPI_Ssend(nullptr, 0, MPI_BYTE, 0, 6, MPIX_COMM_TWORLD));
  ASSERT_MPI(MPI_Probe(1, 6, MPIX_COMM_TWORLD, MPI_STATUS_IGNORE));
  const Reports reports;
  const std::jthread witness([&] {
    reports.await();
    std::cout << reports.text() << std::flush;
    std::_Exit(EXIT_FAILURE);
  });
  MPI_Finalize();
}

// With MPIX_STALL_SECONDS=0.
PROCESS_TEST(Silence, WhenTurnedOff) {
  const Endpoints<2> handles(MPI_COMM_SELF);
  const Reports reports;
  harness::on_threads(2, [&](int own) {
    if (own == 0) return receive(handles[0], 1, 0);
    std::this_thread::sleep_for(300ms);
    send(handles[1], 0, 0);
  });
  EXPECT_EQ(reports.text(), "");
}

}  // namespace
