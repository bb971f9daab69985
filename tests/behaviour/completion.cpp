// The Wait and Test families, Cancel and Request_free, also on arrays that mix the communicator's
// requests with those of the base.
#include <array>
#include <chrono>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "tests/behaviour/messages.hpp"

namespace {
using namespace messages;

// The indices and statuses that a call of one of the families has completed.
using Completed = std::vector<std::pair<int, MPI_Status>>;

// Each way to complete part or all of an array, behind one signature.
using Completer = int (*)(std::vector<MPI_Request>&, Completed&);

template <bool polling>
int complete_all(std::vector<MPI_Request>& requests, Completed& completed) {
  const std::vector<MPI_Request> before = requests;
  const int count = requests.size();
  std::vector<MPI_Status> statuses(count);
  const auto test = [&](int* done) {
    return MPI_Testall(count, requests.data(), done, statuses.data());
  };
  const int code = polling ? poll(test) : MPI_Waitall(count, requests.data(), statuses.data());
  // While one is pending, MPICH 5's own Testall reports a failure and ends no request.
  if (polling && code != MPI_SUCCESS && requests == before && !harness::on_endpoints()) return code;
  for (int index = 0; index < count; ++index) {
    if (code != MPI_SUCCESS && statuses[index].MPI_ERROR == MPI_ERR_PENDING) continue;
    if (before[index] != MPI_REQUEST_NULL) completed.emplace_back(index, statuses[index]);
  }
  return code;
}

template <bool polling>
int complete_any(std::vector<MPI_Request>& requests, Completed& completed) {
  int index = -1;
  MPI_Status status{};
  const auto test = [&](int* done) {
    return MPI_Testany(requests.size(), requests.data(), &index, done, &status);
  };
  const int code =
      polling ? poll(test) : MPI_Waitany(requests.size(), requests.data(), &index, &status);
  completed.emplace_back(index, status);
  return code;
}

template <bool polling>
int complete_some(std::vector<MPI_Request>& requests, Completed& completed) {
  std::vector<int> indices(requests.size());
  std::vector<MPI_Status> statuses(requests.size());
  int count = 0;
  const auto call = [&](int* done) {
    const int code = (polling ? MPI_Testsome : MPI_Waitsome)(
        requests.size(), requests.data(), &count, indices.data(), statuses.data());
    *done = polling ? count : 1;
    return code;
  };
  const int code = poll(call);
  EXPECT_GT(count, 0);
  for (int at = 0; at < count; ++at) completed.emplace_back(indices[at], statuses[at]);
  return code;
}

const std::pair<const char*, Completer> completers[] = {
    {"Waitall", complete_all<false>},   {"Testall", complete_all<true>},
    {"Waitany", complete_any<false>},   {"Testany", complete_any<true>},
    {"Waitsome", complete_some<false>}, {"Testsome", complete_some<true>}};

// A generalised request, which reports tag 77 and 5 bytes.
struct Generalised {
  Generalised() {
    const auto query = [](void*, MPI_Status* status) {
      status->MPI_SOURCE = 0;
      status->MPI_TAG = 77;
      MPI_Status_set_cancelled(status, 0);
      return MPI_Status_set_elements(status, MPI_BYTE, 5);
    };
    const auto free = [](void* self) -> int {
      ++static_cast<Generalised*>(self)->times_freed;
      return MPI_SUCCESS;
    };
    const auto cancel = [](void*, int) -> int { return MPI_SUCCESS; };
    EXPECT_MPI(MPI_Grequest_start(query, free, cancel, this, &request));
  }

  MPI_Request request = MPI_REQUEST_NULL;
  int times_freed = 0;
};

RANKS_TEST(Completion, WaitallOutlastsAGeneralisedRequestBehindAFinishedOne) {
  Generalised late;
  std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, late.request, MPI_REQUEST_NULL};
  int received = -1;
  ASSERT_MPI(MPI_Irecv(&received, 1, MPI_INT, rank, 0, comm, &requests[0]));
  ASSERT_MPI(MPI_Isend(&rank, 1, MPI_INT, rank, 0, comm, &requests[2]));
  const std::jthread completer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    EXPECT_MPI(MPI_Grequest_complete(late.request));
  });
  EXPECT_MPI(MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(received, rank);
  EXPECT_EQ(requests[1], MPI_REQUEST_NULL);
}

// A rank's thread may be attached, and then cannot talk on MPI_COMM_WORLD. A communicator that a
// fresh thread made from its MPI_COMM_SELF is the base's, and free for all.
MPI_Comm base_communicator() {
  static const MPI_Comm comm = [] {
    MPI_Comm made = MPI_COMM_NULL;
    harness::on_threads(1, [&](int) { EXPECT_MPI(MPI_Comm_dup(MPI_COMM_SELF, &made)); });
    return made;
  }();
  return comm;
}

RANKS_TEST(Completion, EveryFamilyCompletesAMixedArray) {
  const Ring ring(comm, rank, size);
  const Ring base(base_communicator(), 0, 1);
  const std::string large = payload(200000, 1), small = payload(4, 2);
  for (const auto& [name, complete] : completers) {
    SCOPED_TRACE(name);
    Inbox inbox(200000);
    int value = 0, base_value = 0;
    Generalised generalised;
    std::vector<MPI_Request> requests{MPI_REQUEST_NULL,
                                      base.start_receive(base_value, rank),
                                      ring.start_receive(value, 2),
                                      generalised.request,
                                      MPI_REQUEST_NULL,
                                      ring.start_send(large, 4),
                                      ring.start_send(small, 2)};
    ASSERT_MPI(MPI_Irecv(inbox.data(), 200000, MPI_BYTE, ring.previous, 4, comm, &requests[4]));
    std::jthread latecomer([&] {
      base.send(42, rank);
      EXPECT_MPI(MPI_Grequest_complete(generalised.request));
    });
    // MPICH 4.0.2's own Waitall aborts on a pending generalised request beside a null handle.
    if (!harness::on_endpoints() && std::string_view(name) == "Waitall") latecomer.join();
    Completed completed;
    while (completed.size() < 6) ASSERT_MPI(complete(requests, completed));
    // MPICH 5 may free the request in MPI_Grequest_complete, after the wait for it has returned.
    if (latecomer.joinable()) latecomer.join();

    std::vector<MPI_Status> statuses(requests.size());
    for (const auto& [index, status] : completed) statuses.at(index) = status;
    EXPECT_EQ(requests, std::vector<MPI_Request>(7, MPI_REQUEST_NULL));
    EXPECT_TRUE(describes(statuses[1], 0, rank, 4));
    EXPECT_TRUE(describes(statuses[2], ring.previous, 2, 4));
    EXPECT_TRUE(describes(statuses[3], 0, 77, 5));
    EXPECT_TRUE(describes(statuses[4], ring.previous, 4, 200000));
    EXPECT_EQ(base_value, 42);
    EXPECT_EQ(memcmp(&value, small.data(), 4), 0);
    EXPECT_TRUE(inbox.holds(large));
    EXPECT_EQ(generalised.times_freed, 1);
  }
}

#if MPI_VERSION >= 4
RANKS_TEST(Completion, WaitallTakesAPersistentCollectiveOfTheBase) {
  const Ring ring(comm, rank, size);
  MPI_Comm alone = MPI_COMM_NULL;
  harness::on_threads(1, [&](int) { EXPECT_MPI(MPI_Comm_dup(MPI_COMM_SELF, &alone)); });
  int value = 0, sum = 0;
  std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  ASSERT_MPI(
      MPI_Allreduce_init(&size, &sum, 1, MPI_INT, MPI_SUM, alone, MPI_INFO_NULL, &requests[1]));
  ASSERT_MPI(MPI_Start(&requests[1]));
  requests[2] = ring.start_receive(value, 0);
  ring.send(7, 0);
  std::array<MPI_Status, 3> statuses{};
  EXPECT_MPI(MPI_Waitall(3, requests.data(), statuses.data()));
  EXPECT_EQ(sum, size);
  EXPECT_TRUE(is_empty(statuses[0]));
  EXPECT_TRUE(describes(statuses[2], ring.previous, 0, 4));
  EXPECT_MPI(MPI_Request_free(&requests[1]));
  EXPECT_MPI(MPI_Comm_free(&alone));
}
#endif

RANKS_TEST(Completion, AFailureOfTheBaseLeavesTrueStatuses, .endpoints_only = true) {
  const Ring ring(comm, rank, size);
  const Ring base(base_communicator(), 0, 1);
  const std::string too_long = payload(8, 0);
  for (const std::string_view call : {"Waitall", "Testall", "Waitsome"}) {
    SCOPED_TRACE(call);
    std::array<int, 2> values{};
    Generalised late;
    const MPI_Request send = base.start_send(too_long, rank);
    std::array requests{ring.start_receive(values[0], 0), base.start_receive(values[1], rank),
                        late.request};
    finish(send);
    ring.send(1, 0);
    while (is_pending(requests[0])) std::this_thread::yield();
    std::array<MPI_Status, 3> statuses{};
    for (MPI_Status& status : statuses) status.MPI_ERROR = MPI_ERR_OTHER;
    std::array indices{0, 1, 2};
    int count = 2, flag = 0;
    EXPECT_MPI_ERROR(call == "Waitall"   ? MPI_Waitall(2, requests.data(), statuses.data())
                     : call == "Testall" ? MPI_Testall(3, requests.data(), &flag, statuses.data())
                                         : MPI_Waitsome(3, requests.data(), &count, indices.data(),
                                                        statuses.data()),
                     MPI_ERR_IN_STATUS);
    EXPECT_EQ(count, 2);
    for (const int at : {0, 1})
      EXPECT_MPI_ERROR(statuses[at].MPI_ERROR, indices[at] == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    EXPECT_EQ(requests[0], MPI_REQUEST_NULL);
    // MPICH 5's own Testall keeps its failed request while another is pending.
    if (call == "Testall" && requests[1] != MPI_REQUEST_NULL)
      EXPECT_MPI(MPI_Request_free(&requests[1]));
    EXPECT_EQ(requests[1], MPI_REQUEST_NULL);
    EXPECT_MPI(MPI_Grequest_complete(late.request));
    finish(late.request);
  }
}

RANKS_TEST(Completion, AnyAndSomeReturnOnlyWhatIsDone) {
  const Ring ring(comm, rank, size);
  for (const auto& [name, complete] : std::span(completers).subspan(2)) {
    SCOPED_TRACE(name);
    std::array<int, 2> values{};
    Generalised generalised;
    std::vector requests{ring.start_receive(values[0], 0), generalised.request,
                         ring.start_receive(values[1], 2)};
    for (const int index : {2, 1, 0}) {
      if (index == 1) EXPECT_MPI(MPI_Grequest_complete(generalised.request));
      if (index != 1) ring.send(index + 10, index);
      Completed completed;
      ASSERT_MPI(complete(requests, completed));
      ASSERT_EQ(completed.size(), 1U);
      EXPECT_EQ(completed[0].first, index);
      EXPECT_EQ(requests[index], MPI_REQUEST_NULL);
      ring.meet();
    }
    EXPECT_EQ(values, (std::array{10, 12}));
  }
}

RANKS_TEST(Completion, TestsChangeNothingUntilTheyAreSatisfied) {
  const Ring ring(comm, rank, size);
  int value = 0, flag = 1, index = 0, count = -1;
  Generalised generalised;
  std::array requests{ring.start_receive(value, 0), generalised.request};
  const auto before = requests;
  std::array<int, 2> indices{};
  std::array<MPI_Status, 2> statuses{};
  EXPECT_MPI(MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE));
  EXPECT_FALSE(flag);
  EXPECT_MPI(MPI_Testany(2, requests.data(), &index, &flag, MPI_STATUS_IGNORE));
  EXPECT_FALSE(flag);
  EXPECT_EQ(index, MPI_UNDEFINED);
  EXPECT_MPI(MPI_Testsome(2, requests.data(), &count, indices.data(), statuses.data()));
  EXPECT_EQ(count, 0);

  ring.meet();
  ring.send(1, 0);
  while (is_pending(requests[0])) std::this_thread::yield();
  EXPECT_MPI(MPI_Testall(2, requests.data(), &flag, statuses.data()));
  EXPECT_FALSE(flag);
  EXPECT_EQ(requests, before);
  EXPECT_MPI(MPI_Grequest_complete(generalised.request));
  EXPECT_MPI(MPI_Waitall(2, requests.data(), statuses.data()));
  EXPECT_TRUE(describes(statuses[0], ring.previous, 0, 4));
}

RANKS_TEST(Completion, NullAndInactiveRequestsGiveEmptyStatuses) {
  int value = 0;
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  ASSERT_MPI(MPI_Recv_init(&value, 1, MPI_INT, 0, 0, comm, &requests[1]));
  const auto before = requests;
  std::array<MPI_Status, 2> statuses{};
  std::array<int, 2> indices{};
  int flag = 0, result = 0;
  const auto expect_empty = [&](int code, int count) {
    EXPECT_MPI(code);
    for (int index = 0; index < count; ++index) EXPECT_TRUE(is_empty(statuses[index]));
    statuses = {};
  };
  for (MPI_Request& request : requests) {
    expect_empty(MPI_Wait(&request, statuses.data()), 1);
    expect_empty(MPI_Test(&request, &flag, statuses.data()), 1);
    EXPECT_TRUE(std::exchange(flag, 0));
    expect_empty(MPI_Request_get_status(request, &flag, statuses.data()), 1);
    EXPECT_TRUE(std::exchange(flag, 0));
  }
  expect_empty(MPI_Waitall(2, requests.data(), statuses.data()), 2);
  expect_empty(MPI_Testall(2, requests.data(), &flag, statuses.data()), 2);
  EXPECT_TRUE(std::exchange(flag, 0));
  expect_empty(MPI_Waitany(2, requests.data(), &result, statuses.data()), 1);
  EXPECT_EQ(std::exchange(result, 0), MPI_UNDEFINED);
  // MPICH 4.0 leaves this status unset.
  expect_empty(MPI_Testany(2, requests.data(), &result, &flag, statuses.data()),
               harness::on_endpoints() ? 1 : 0);
  EXPECT_TRUE(flag);
  EXPECT_EQ(std::exchange(result, 0), MPI_UNDEFINED);
  for (auto* some : {MPI_Waitsome, MPI_Testsome}) {
    EXPECT_MPI(some(2, requests.data(), &result, indices.data(), statuses.data()));
    EXPECT_EQ(std::exchange(result, 0), MPI_UNDEFINED);
  }
  EXPECT_MPI(MPI_Waitall(0, nullptr, statuses.data()));
  EXPECT_EQ(requests, before);
  EXPECT_MPI(MPI_Request_free(&requests[1]));
}

RANKS_TEST(Completion, AFailedRequestIsReportedOnceAndTheOthersComplete) {
  const Ring ring(comm, rank, size);
  const std::string fitting = payload(4, 0), too_long = payload(8, 0);
  for (const auto& [name, complete] : completers) {
    SCOPED_TRACE(name);
    const bool has_statuses = !std::string_view(name).ends_with("any");
    std::array<int, 3> values{};
    std::vector requests{ring.start_receive(values[0], 0), ring.start_receive(values[1], 1),
                         ring.start_receive(values[2], 2)};
    const std::array sends{ring.start_send(fitting, 0), ring.start_send(too_long, 1),
                           ring.start_send(fitting, 2)};
    std::vector<int> classes(3, -1);
    for (int left = 3; left > 0;) {
      Completed completed;
      const int code = complete(requests, completed);
      if (code != MPI_SUCCESS && has_statuses) EXPECT_MPI_ERROR(code, MPI_ERR_IN_STATUS);
      for (const auto& [index, status] : completed) {
        const bool in_status = code != MPI_SUCCESS && has_statuses;
        classes.at(index) = harness::error_class(in_status ? status.MPI_ERROR : code);
        --left;
      }
    }
    EXPECT_EQ(classes, (std::vector<int>{MPI_SUCCESS, MPI_ERR_TRUNCATE, MPI_SUCCESS}));
    EXPECT_EQ(requests, std::vector<MPI_Request>(3, MPI_REQUEST_NULL));
    for (const MPI_Request send : sends) finish(send);
  }
}

RANKS_TEST(Completion, SuccessLeavesTheErrorFieldAlone) {
  const Ring ring(comm, rank, size);
  int value = 0;
  MPI_Request request = ring.start_receive(value, 0);
  ring.send(1, 0);
  MPI_Status status{};
  status.MPI_ERROR = 12345;
  EXPECT_MPI(MPI_Wait(&request, &status));
  EXPECT_EQ(status.MPI_ERROR, 12345);
}

RANKS_TEST(Completion, TestOrGetStatusAloneMakesProgress) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    const std::string message = payload(bytes, 0);
    Inbox inbox(bytes);
    MPI_Request send = ring.start_send(message, 0), receive = MPI_REQUEST_NULL;
    ASSERT_MPI(MPI_Irecv(inbox.data(), bytes, MPI_BYTE, ring.previous, 0, comm, &receive));
    MPI_Status seen{}, taken{};
    EXPECT_MPI(poll([&](int* done) { return MPI_Request_get_status(receive, done, &seen); }));
    EXPECT_TRUE(inbox.holds(message));
    EXPECT_MPI(poll([&](int* done) { return MPI_Test(&send, done, MPI_STATUS_IGNORE); }));
    EXPECT_EQ(send, MPI_REQUEST_NULL);
    EXPECT_MPI(MPI_Wait(&receive, &taken));
    EXPECT_TRUE(describes(seen, ring.previous, 0, bytes));
    EXPECT_TRUE(describes(taken, ring.previous, 0, bytes));
  }
}

RANKS_TEST(Completion, AnotherThreadFinishesTheRequests) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    const std::string message = payload(bytes, 0);
    Inbox inbox(bytes);
    std::array requests{ring.start_send(message, 0), MPI_REQUEST_NULL};
    ASSERT_MPI(MPI_Irecv(inbox.data(), bytes, MPI_BYTE, ring.previous, 0, comm, &requests[1]));
    harness::on_threads(2, [&](int index) { finish(requests[index]); });
    EXPECT_TRUE(inbox.holds(message));
  }
}

RANKS_TEST(Completion, RequestsOutliveTheirCommunicator) {
  MPI_Comm brief = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_dup(comm, &brief));
  const Ring ring(brief, rank, size);
  const std::string message = payload(200000, 0);
  Inbox inbox(200000);
  std::array requests{ring.start_send(message, 0), MPI_REQUEST_NULL};
  ASSERT_MPI(MPI_Irecv(inbox.data(), 200000, MPI_BYTE, ring.previous, 0, brief, &requests[1]));
  EXPECT_MPI(MPI_Comm_free(&brief));
  for (const MPI_Request request : requests) finish(request);
  EXPECT_TRUE(inbox.holds(message));
}

RANKS_TEST(RequestFree, TheOperationGoesOn) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    const std::string message = payload(bytes, 0);
    for (auto* start : {MPI_Isend, MPI_Issend}) {
      MPI_Request request = MPI_REQUEST_NULL;
      ASSERT_MPI(start(message.data(), bytes, MPI_BYTE, ring.next, 0, comm, &request));
      EXPECT_MPI(MPI_Request_free(&request));
      EXPECT_EQ(request, MPI_REQUEST_NULL);
      ring.meet();
      ring.expect_message(message, 0);
      ring.meet();
    }
  }
}

RANKS_TEST(RequestFree, AFreedReceiveStillTakesItsMessage) {
  const Ring ring(comm, rank, size);
  MPI_Request freed = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Irecv(nullptr, 0, MPI_BYTE, ring.previous, 0, comm, &freed));
  EXPECT_MPI(MPI_Request_free(&freed));
  const std::string empty, second = payload(8, 0);
  const std::array sends{ring.start_send(empty, 0), ring.start_send(second, 0)};
  ring.expect_message(second, 0);
  for (const MPI_Request send : sends) finish(send);
}

RANKS_TEST(Cancel, AnUnmatchedReceiveIsWithdrawn) {
  const Ring ring(comm, rank, size);
  int first = -1;
  for (const int source : {ring.previous, int{MPI_ANY_SOURCE}}) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
    ASSERT_MPI(MPI_Irecv(&first, 1, MPI_INT, source, 0, comm, &request));
    EXPECT_MPI(MPI_Cancel(&request));
    EXPECT_MPI(MPI_Wait(&request, &status));
    EXPECT_TRUE(was_cancelled(status));
  }
  int second = -1;
  const MPI_Request request = ring.start_receive(second, 0);
  ring.meet();
  ring.send(8, 0);
  finish(request);
  EXPECT_EQ(first, -1);
  EXPECT_EQ(second, 8);
}

RANKS_TEST(Cancel, AMatchedReceiveCompletes) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    const std::string message = payload(bytes, 0);
    const MPI_Request send = ring.start_send(message, 0);
    ASSERT_MPI(MPI_Probe(ring.previous, 0, comm, MPI_STATUS_IGNORE));
    Inbox inbox(bytes);
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Status status{};
    ASSERT_MPI(MPI_Irecv(inbox.data(), bytes, MPI_BYTE, ring.previous, 0, comm, &receive));
    EXPECT_MPI(MPI_Cancel(&receive));
    EXPECT_MPI(MPI_Wait(&receive, &status));
    EXPECT_TRUE(describes(status, ring.previous, 0, bytes));
    EXPECT_TRUE(inbox.holds(message));
    finish(send);
  }
}

RANKS_TEST(Cancel, RacingWithArrivalsLosesAndRepeatsNothing) {
  const Ring ring(comm, rank, size);
  for (int round = 0; round < harness::rounds(500); ++round) {
    const std::string message = payload(4, round);
    const MPI_Request send = ring.start_send(message, 0);
    int value = 0;
    MPI_Request receive = ring.start_receive(value, 0);
    MPI_Status status{};
    ASSERT_MPI(MPI_Cancel(&receive));
    ASSERT_MPI(MPI_Wait(&receive, &status));
    if (was_cancelled(status)) finish(ring.start_receive(value, 0));
    ASSERT_EQ(memcmp(&value, message.data(), 4), 0);
    finish(send);
  }
}

RANKS_TEST(Cancel, ASendIsEitherWithdrawnOrDelivered) {
  const Ring ring(comm, rank, size);
  const std::string first = payload(8, 1), second = payload(8, 2);
  MPI_Request request = ring.start_send(first, 0);
  MPI_Status status{};
  EXPECT_MPI(MPI_Cancel(&request));
  EXPECT_MPI(MPI_Wait(&request, &status));
  int withdrawn = was_cancelled(status) ? 1 : 0;
  EXPECT_MPI(MPI_Sendrecv_replace(&withdrawn, 1, MPI_INT, ring.next, 1, ring.previous, 1, comm,
                                  MPI_STATUS_IGNORE));
  request = ring.start_send(second, 0);
  if (withdrawn == 0) ring.expect_message(first, 0);
  ring.expect_message(second, 0);
  finish(request);
}

}  // namespace
