// Mistakes in point-to-point calls give the standard's class, reach the right handler, and leave
// the rank usable.
#include <vector>

#include "tests/behaviour/messages.hpp"

namespace {
using namespace messages;

// Would meet whatever a failed call had sent or posted.
void expect_usable(const Ring& ring) {
  const std::string message = payload(12, 0);
  const MPI_Request request = ring.start_send(message, 0);
  ring.expect_message(message, 0);
  finish(request);
}

struct Arguments {
  int expected_class;
  void* buffer;
  int count;
  MPI_Datatype type;
  int peer;
  int tag;
};

// Calls `check` with each way to get one argument wrong that sends and receives have in common.
void for_each_mistake(int peer, int size, const std::function<void(const Arguments&)>& check) {
  std::array<int, 3> values{};
  void* buffer = values.data();
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
  ASSERT_MPI(MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted));
  const Arguments mistakes[] = {
      {MPI_ERR_RANK, buffer, 1, MPI_INT, size, 0},
      {MPI_ERR_RANK, buffer, 1, MPI_INT, -7, 0},
      {MPI_ERR_TAG, buffer, 1, MPI_INT, peer, -7},
      {MPI_ERR_COUNT, buffer, -1, MPI_INT, peer, 0},
      {MPI_ERR_TYPE, buffer, 1, MPI_DATATYPE_NULL, peer, 0},
      {MPI_ERR_TYPE, buffer, 1, harness::wrong_handle<MPI_Datatype>(MPI_COMM_WORLD), peer, 0},
      {MPI_ERR_TYPE, buffer, 1, uncommitted, peer, 0},
      {MPI_ERR_BUFFER, nullptr, 1, MPI_INT, peer, 0}};
  for (const Arguments& mistake : mistakes) {
    SCOPED_TRACE(testing::Message() << "mistake " << &mistake - mistakes);
    check(mistake);
  }
  EXPECT_MPI(MPI_Type_free(&uncommitted));
}

RANKS_TEST(BadArguments, OfSends) {
  const Ring ring(comm, rank, size);
  MPI_Request request = MPI_REQUEST_NULL;
  const auto check = [&](const Arguments& bad) {
    for (auto* send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend}) {
      EXPECT_MPI_ERROR(send(bad.buffer, bad.count, bad.type, bad.peer, bad.tag, comm),
                       bad.expected_class);
    }
    for (auto* start : {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend, MPI_Send_init}) {
      EXPECT_MPI_ERROR(start(bad.buffer, bad.count, bad.type, bad.peer, bad.tag, comm, &request),
                       bad.expected_class);
    }
    int value = 0;
    EXPECT_MPI_ERROR(MPI_Sendrecv(bad.buffer, bad.count, bad.type, bad.peer, bad.tag, &value, 1,
                                  MPI_INT, ring.previous, 0, comm, MPI_STATUS_IGNORE),
                     bad.expected_class);
  };
  for_each_mistake(ring.next, size, check);
  check({MPI_ERR_RANK, &rank, 1, MPI_INT, MPI_ANY_SOURCE, 0});
  check({MPI_ERR_TAG, &rank, 1, MPI_INT, ring.next, MPI_ANY_TAG});
  expect_usable(ring);
}

RANKS_TEST(BadArguments, OfReceives) {
  const Ring ring(comm, rank, size);
  for_each_mistake(ring.previous, size, [&](const Arguments& bad) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
    EXPECT_MPI_ERROR(MPI_Recv(bad.buffer, bad.count, bad.type, bad.peer, bad.tag, comm, &status),
                     bad.expected_class);
    for (auto* start : {MPI_Irecv, MPI_Recv_init}) {
      EXPECT_MPI_ERROR(start(bad.buffer, bad.count, bad.type, bad.peer, bad.tag, comm, &request),
                       bad.expected_class);
    }
    EXPECT_MPI_ERROR(MPI_Sendrecv(&rank, 1, MPI_INT, ring.next, 0, bad.buffer, bad.count, bad.type,
                                  bad.peer, bad.tag, comm, &status),
                     bad.expected_class);
    EXPECT_MPI_ERROR(MPI_Sendrecv_replace(bad.buffer, bad.count, bad.type, ring.next, 0, bad.peer,
                                          bad.tag, comm, &status),
                     bad.expected_class);
  });
  expect_usable(ring);
}

// MPICH 3.4.3 waits for such a message.
RANKS_TEST(BadArguments, OfProbes, .endpoints_only = MPI_VERSION < 4) {
  int flag = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status{};
  for (const auto& [source, tag, expected] :
       {std::array<int, 3>{size, 0, MPI_ERR_RANK}, std::array<int, 3>{0, -7, MPI_ERR_TAG}}) {
    EXPECT_MPI_ERROR(MPI_Probe(source, tag, comm, &status), expected);
    EXPECT_MPI_ERROR(MPI_Iprobe(source, tag, comm, &flag, &status), expected);
    EXPECT_MPI_ERROR(MPI_Mprobe(source, tag, comm, &message, &status), expected);
    EXPECT_MPI_ERROR(MPI_Improbe(source, tag, comm, &flag, &message, &status), expected);
  }
  expect_usable({comm, rank, size});
}

// MPICH's library for the standard ABI follows the pointer to a handle before it checks anything.
constexpr bool base_checks_pointers = std::is_integral_v<MPI_Request>;

RANKS_TEST(BadArguments, NullPointersForResults, .endpoints_only = !base_checks_pointers) {
  const Ring ring(comm, rank, size);
  int value = 0;
  MPI_Status status{};
  EXPECT_MPI_ERROR(MPI_Isend(&value, 1, MPI_INT, ring.next, 0, comm, nullptr), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Irecv(&value, 1, MPI_INT, ring.previous, 0, comm, nullptr), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Iprobe(0, 0, comm, nullptr, &status), MPI_ERR_ARG);
  MPI_Request request = ring.start_receive(value, 1);
  EXPECT_MPI_ERROR(MPI_Test(&request, nullptr, &status), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Waitany(1, &request, nullptr, &status), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Testall(1, &request, nullptr, &status), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Waitsome(1, &request, nullptr, &value, &status), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Waitall(-1, &request, &status), MPI_ERR_COUNT);
  EXPECT_MPI_ERROR(MPI_Wait(nullptr, &status), MPI_ERR_ARG);
  ring.send(3, 1);
  finish(request);
  EXPECT_EQ(value, 3);
  expect_usable(ring);
}

// On plain processes these are undefined. One rank acts alone, lest another reuse the handles.
RANKS_TEST(BadArguments, StaleHandles, .endpoints_only = true) {
  MPI_Comm freed = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_dup(comm, &freed));
  ASSERT_MPI(MPI_Barrier(comm));
  const MPI_Comm stale_comm = freed;
  EXPECT_MPI(MPI_Comm_free(&freed));
  if (rank == 0) {
    int value = 0;
    EXPECT_MPI_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, stale_comm), MPI_ERR_COMM);
    EXPECT_MPI_ERROR(MPI_Comm_rank(stale_comm, &value), MPI_ERR_COMM);

    const Ring self(comm, 0, 1);
    MPI_Request stale = self.start_receive(value, 1);
    self.send(1, 1);
    finish(stale);
    EXPECT_MPI_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    EXPECT_MPI_ERROR(MPI_Cancel(&stale), MPI_ERR_REQUEST);
    EXPECT_MPI_ERROR(MPI_Request_free(&stale), MPI_ERR_REQUEST);

    // Requests and messages have handles of one kind.
    const MPI_Request receive = self.start_receive(value, 1);
    auto confused = harness::wrong_handle<MPI_Message>(receive);
    EXPECT_MPI_ERROR(MPI_Mrecv(&value, 1, MPI_INT, &confused, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    self.send(1, 1);
    finish(receive);
  }
  expect_usable({comm, rank, size});
}

// MPICH 3.4.3 fails MPI_Irecv itself if the message has arrived, and hangs on some sizes.
RANKS_TEST(Truncation, NothingIsWrittenBeyondTheBufferAndTheSenderFinishes,
           .endpoints_only = MPI_VERSION < 4) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    for (const int room : {0, 4, bytes - 1}) {
      for (const bool posted_first : {true, false}) {
        const std::string message = payload(bytes, 0);
        Inbox inbox(room);
        MPI_Request receive = MPI_REQUEST_NULL;
        const auto post = [&] {
          EXPECT_MPI(MPI_Irecv(inbox.data(), room, MPI_BYTE, ring.previous, 0, comm, &receive));
        };
        if (posted_first) post();
        ring.meet();
        const MPI_Request send = ring.start_send(message, 0);
        ring.meet();
        if (!posted_first) post();
        EXPECT_MPI_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        EXPECT_TRUE(inbox.guard_is_intact());
        finish(send);
      }
    }
  }
  expect_usable(ring);
}

RANKS_TEST(Truncation, BlockingReceivesReportIt) {
  const Ring ring(comm, rank, size);
  const std::string message = payload(8, 0);
  const std::array sends{ring.start_send(message, 1), ring.start_send(message, 2)};
  int value = 0;
  MPI_Status status{};
  EXPECT_MPI_ERROR(MPI_Recv(&value, 1, MPI_INT, ring.previous, 1, comm, &status), MPI_ERR_TRUNCATE);
  MPI_Message matched = MPI_MESSAGE_NULL;
  EXPECT_MPI(MPI_Mprobe(ring.previous, 2, comm, &matched, &status));
  EXPECT_MPI_ERROR(MPI_Mrecv(&value, 1, MPI_INT, &matched, &status), MPI_ERR_TRUNCATE);
  EXPECT_MPI_ERROR(MPI_Sendrecv(message.data(), 8, MPI_BYTE, ring.next, 3, &value, 1, MPI_INT,
                                ring.previous, 3, comm, &status),
                   MPI_ERR_TRUNCATE);
  for (const MPI_Request send : sends) finish(send);
  expect_usable(ring);
}

using Reports = std::vector<std::pair<MPI_Comm, int>>;
thread_local Reports reports;

// It calls MPI on the communicator, as handlers do. MPICH would do so holding its own lock.
void record_error(MPI_Comm* comm, int* code, ...) {
  int found = 0;
  if (harness::on_endpoints()) {
    EXPECT_MPI(MPI_Iprobe(MPI_ANY_SOURCE, 999, *comm, &found, MPI_STATUS_IGNORE));
  }
  reports.emplace_back(*comm, harness::error_class(*code));
}

void set_recording_handler(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  EXPECT_MPI(MPI_Comm_create_errhandler(record_error, &handler));
  EXPECT_MPI(MPI_Comm_set_errhandler(comm, handler));
  EXPECT_MPI(MPI_Errhandler_free(&handler));
  reports.clear();
}

RANKS_TEST(MessageErrors, EachRanksOwnHandlerGetsTheCommunicatorAndTheCode) {
  const bool records = rank % 2 == 0;
  reports.clear();
  if (records) set_recording_handler(comm);
  Ring(comm, rank, size).meet();
  const int code = MPI_Send(&rank, 1, MPI_INT, size, 0, comm);
  // Once it has called a handler, MPICH 5 returns MPI_SUCCESS.
  if (harness::on_endpoints() || !records || MPI_VERSION <= 4) EXPECT_MPI_ERROR(code, MPI_ERR_RANK);
  EXPECT_MPI(MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER));
  EXPECT_EQ(reports, records ? (Reports{{comm, MPI_ERR_RANK}, {comm, MPI_ERR_OTHER}}) : Reports{});
}

// MPICH 4.0 sends these to the handler of MPI_COMM_WORLD.
RANKS_TEST(MessageErrors, ARequestsErrorGoesToItsCommunicator, .endpoints_only = true) {
  const Ring ring(comm, rank, size);
  set_recording_handler(comm);
  const std::string message = payload(8, 0);
  int value = 0;
  MPI_Status status{};
  const std::array sends{ring.start_send(message, 0), ring.start_send(message, 0)};
  MPI_Request request = ring.start_receive(value, 0);
  EXPECT_MPI_ERROR(MPI_Wait(&request, &status), MPI_ERR_TRUNCATE);
  request = ring.start_receive(value, 0);
  EXPECT_MPI_ERROR(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
  ASSERT_EQ(reports.size(), 2U);
  EXPECT_EQ(reports[0], std::pair(comm, int{MPI_ERR_TRUNCATE}));
  EXPECT_EQ(reports[1].first, comm);
  for (const MPI_Request send : sends) finish(send);
}

RANKS_TEST(MessageErrors, TheStringNamesTheCallAndTheCause, .endpoints_only = true) {
  const std::string text = harness::error_string(MPI_Ssend(&rank, 1, MPI_INT, 4321, 0, comm));
  EXPECT_NE(text.find("MPI_Ssend"), std::string::npos) << text;
  EXPECT_NE(text.find("4321"), std::string::npos) << text;
}

// More than the base has added error codes.
RANKS_TEST(MessageErrors, CodesDoNotRunOut, .endpoints_only = true) {
  for (int round = 0; round < 10000 / size + 1; ++round) {
    ASSERT_EQ(harness::error_class(MPI_Send(&rank, 1, MPI_INT, 0, -2 - round, comm)), MPI_ERR_TAG);
  }
}

void change_code(MPI_Comm* /*comm*/, int* code, ...) {
  *code = harness::error_class(*code) == MPI_ERR_RANK ? MPI_SUCCESS : MPI_ERR_INTERN;
}

// The standard hands a handler the code "to be returned". MPICH 5 returns success after any.
RANKS_TEST(MessageErrors, AHandlerMayChangeTheCode) {
  if (!harness::on_endpoints() && MPI_VERSION > 4) return;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  ASSERT_MPI(MPI_Comm_create_errhandler(change_code, &handler));
  ASSERT_MPI(MPI_Comm_set_errhandler(comm, handler));
  ASSERT_MPI(MPI_Errhandler_free(&handler));
  EXPECT_MPI(MPI_Send(nullptr, 0, MPI_INT, size, 0, comm));
  EXPECT_MPI_ERROR(MPI_Send(nullptr, 0, MPI_INT, 0, -9, comm), MPI_ERR_INTERN);
}

}  // namespace
