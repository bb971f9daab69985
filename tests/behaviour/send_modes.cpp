// Every send mode, blocking, nonblocking and persistent, in its int and large-count form; and the
// combined calls.
#include <vector>

#include "tests/behaviour/messages.hpp"

namespace {
using namespace messages;

// Threads that are attached to endpoints have a buffer each; other ranks of a process share one.
// So every rank offers a buffer that is big enough for all, and may find the place taken.
class AttachedBuffer {
 public:
  AttachedBuffer(MPI_Comm comm, int bytes, bool large_count)
      : comm_(comm), bytes_(bytes), large_count_(large_count), space_(new char[bytes]) {
    const int code = large_count ? MPI_Buffer_attach_c(space_.get(), bytes)
                                 : MPI_Buffer_attach(space_.get(), bytes);
    attached_ = code == MPI_SUCCESS;
    if (!attached_) EXPECT_MPI_ERROR(code, MPI_ERR_BUFFER);
    EXPECT_MPI(MPI_Barrier(comm));
  }

  ~AttachedBuffer() {
    EXPECT_MPI(MPI_Barrier(comm_));
    if (attached_) {
      void* address = nullptr;
      int bytes = 0;
      LargeCount large_bytes = 0;
      EXPECT_MPI(large_count_ ? MPI_Buffer_detach_c(&address, &large_bytes)
                              : MPI_Buffer_detach(&address, &bytes));
      EXPECT_EQ(address, space_.get());
      EXPECT_EQ(bytes + large_bytes, bytes_);
    }
    EXPECT_MPI(MPI_Barrier(comm_));
  }

 private:
  MPI_Comm comm_;
  int bytes_;
  bool large_count_;
  bool attached_;
  std::unique_ptr<char[]> space_;
};

// The receive is posted first, as the ready mode needs. `send` returns when its buffer is free.
void check_send(const Ring& ring, int rank, const std::function<int(const char*, int)>& send) {
  for (const int bytes : typical_sizes) {
    Inbox inbox(bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
    ASSERT_MPI(MPI_Irecv_c(inbox.data(), bytes, MPI_BYTE, ring.previous, 7, ring.comm, &request));
    ring.meet();
    std::string message = payload(bytes, rank);
    ASSERT_MPI(send(message.data(), bytes));
    message.assign(bytes, 'x');
    ASSERT_MPI(MPI_Wait(&request, &status));
    EXPECT_TRUE(describes(status, ring.previous, 7, bytes));
    EXPECT_TRUE(inbox.holds(payload(bytes, ring.previous)));
  }
}

template <class Count>
void check_mode(const Ring& ring, int rank,
                int (*blocking)(const void*, Count, MPI_Datatype, int, int, MPI_Comm),
                auto* nonblocking, auto* persistent) {
  check_send(ring, rank, [&](const char* data, int bytes) {
    return blocking(data, bytes, MPI_BYTE, ring.next, 7, ring.comm);
  });
  check_send(ring, rank, [&](const char* data, int bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_MPI(nonblocking(data, bytes, MPI_BYTE, ring.next, 7, ring.comm, &request));
    EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(request, MPI_REQUEST_NULL);
    return MPI_SUCCESS;
  });
  check_send(ring, rank, [&](const char* data, int bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_MPI(persistent(data, bytes, MPI_BYTE, ring.next, 7, ring.comm, &request));
    EXPECT_MPI(MPI_Start(&request));
    EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return MPI_Request_free(&request);
  });
}

RANKS_TEST(SendModes, Standard) {
  check_mode({comm, rank, size}, rank, MPI_Send, MPI_Isend, MPI_Send_init);
  check_mode({comm, rank, size}, rank, MPI_Send_c, MPI_Isend_c, MPI_Send_init_c);
}

RANKS_TEST(SendModes, Synchronous) {
  check_mode({comm, rank, size}, rank, MPI_Ssend, MPI_Issend, MPI_Ssend_init);
  check_mode({comm, rank, size}, rank, MPI_Ssend_c, MPI_Issend_c, MPI_Ssend_init_c);
}

RANKS_TEST(SendModes, Ready) {
  check_mode({comm, rank, size}, rank, MPI_Rsend, MPI_Irsend, MPI_Rsend_init);
  check_mode({comm, rank, size}, rank, MPI_Rsend_c, MPI_Irsend_c, MPI_Rsend_init_c);
}

// The space is a fraction of all that is sent, so it must be reused.
RANKS_TEST(SendModes, Buffered) {
  const int space = 3 * size * (typical_sizes.back() + MPI_BSEND_OVERHEAD);
  {
    const AttachedBuffer buffer(comm, space, false);
    check_mode({comm, rank, size}, rank, MPI_Bsend, MPI_Ibsend, MPI_Bsend_init);
    check_mode({comm, rank, size}, rank, MPI_Bsend, MPI_Ibsend, MPI_Bsend_init);
  }
  const AttachedBuffer buffer(comm, space, true);
  check_mode({comm, rank, size}, rank, MPI_Bsend_c, MPI_Ibsend_c, MPI_Bsend_init_c);
}

RANKS_TEST(SendModes, BufferedSendsNeedNoReceiveAndFitTheStatedSpace) {
  const Ring ring(comm, rank, size);
  constexpr int bytes = 100001;
  const AttachedBuffer buffer(comm, 2 * size * (bytes + MPI_BSEND_OVERHEAD), false);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_MPI(MPI_Bsend(payload(bytes, rank).data(), bytes, MPI_BYTE, ring.next, 0, comm));
  const std::string second = payload(bytes, rank + 100);
  EXPECT_MPI(MPI_Ibsend(second.data(), bytes, MPI_BYTE, ring.next, 1, comm, &request));
  finish(request);
  ring.meet();
  ring.expect_message(payload(bytes, ring.previous + 100), 1);
  ring.expect_message(payload(bytes, ring.previous), 0);
}

RANKS_TEST(SendModes, BufferedSendWithoutRoomFails) {
  const Ring ring(comm, rank, size);
  const std::string message = payload(5000, rank);
  EXPECT_MPI_ERROR(MPI_Bsend(message.data(), 5000, MPI_BYTE, ring.next, 0, comm), MPI_ERR_BUFFER);
  EXPECT_MPI(MPI_Barrier(comm));
  const AttachedBuffer buffer(comm, 1000, false);
  EXPECT_MPI_ERROR(MPI_Bsend(message.data(), 5000, MPI_BYTE, ring.next, 0, comm), MPI_ERR_BUFFER);
}

RANKS_TEST(SendModes, DetachWaitsUntilTheBufferIsFree, .least_ranks = 2) {
  constexpr int bytes = 300000;
  const int last = size - 1;
  if (rank == 0) {
    std::string space(bytes + MPI_BSEND_OVERHEAD, 0);
    void* address = nullptr;
    int length = 0;
    ASSERT_MPI(MPI_Buffer_attach(space.data(), space.size()));
    EXPECT_MPI_ERROR(MPI_Buffer_attach(space.data(), space.size()), MPI_ERR_BUFFER);
    EXPECT_MPI(MPI_Bsend(payload(bytes, 1).data(), bytes, MPI_BYTE, last, 0, comm));
    EXPECT_MPI(MPI_Buffer_detach(&address, &length));
    space.assign(space.size(), 'x');
  } else if (rank == last) {
    EXPECT_MPI(MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    Inbox inbox(bytes);
    EXPECT_MPI(MPI_Recv(inbox.data(), bytes, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE));
    EXPECT_TRUE(inbox.holds(payload(bytes, 1)));
  }
}

RANKS_TEST(SendModes, SynchronousSendWaitsForItsReceive) {
  const Ring ring(comm, rank, size);
  for (const int bytes : {0, 8, 3000, 200000}) {
    const std::string message = payload(bytes, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    ASSERT_MPI(MPI_Issend(message.data(), bytes, MPI_BYTE, ring.next, 1, comm, &request));
    ASSERT_MPI(MPI_Probe(ring.previous, 1, comm, MPI_STATUS_IGNORE));
    ring.meet();
    EXPECT_TRUE(is_pending(request)) << bytes << " bytes";
    ring.meet();
    ring.expect_message(payload(bytes, ring.previous), 1);
    finish(request);
  }
}

std::vector<int> sizes_around_limits(int ranks) {
  std::vector<int> sizes{0};
  for (int limit = 2; limit <= 256 << 10; limit *= 2) {
    sizes.insert(sizes.end(), {limit - 1, limit, limit + 1});
  }
  // Just below the limits too, where a header still has to fit.
  for (const int limit : {64, 8 << 10, 16 << 10, 64 << 10}) {
    for (const int header : {8, 16, 24, 40, 48, 63}) sizes.push_back(limit - header);
  }
  sizes.push_back((1 << 20) + 1);
  if (ranks <= 8) sizes.push_back(largest_size);
  return sizes;
}

RANKS_TEST(Sizes, ReceivePostedFirst) {
  const Ring ring(comm, rank, size);
  for (const int bytes : sizes_around_limits(size)) {
    Inbox inbox(bytes + 100);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
    ASSERT_MPI(MPI_Irecv(inbox.data(), bytes + 100, MPI_BYTE, ring.previous, 0, comm, &request));
    ring.meet();
    ASSERT_MPI(MPI_Send(payload(bytes, rank).data(), bytes, MPI_BYTE, ring.next, 0, comm));
    ASSERT_MPI(MPI_Wait(&request, &status));
    EXPECT_TRUE(describes(status, ring.previous, 0, bytes));
    EXPECT_TRUE(inbox.holds(payload(bytes, ring.previous)));
  }
}

RANKS_TEST(Sizes, MessageArrivesFirst) {
  const Ring ring(comm, rank, size);
  for (const int bytes : sizes_around_limits(size)) {
    const std::string message = payload(bytes, rank);
    const MPI_Request request = ring.start_send(message, 0);
    ASSERT_MPI(MPI_Probe(ring.previous, 0, comm, MPI_STATUS_IGNORE));
    ring.expect_message(payload(bytes, ring.previous), 0);
    finish(request);
  }
}

RANKS_TEST(Sizes, ToItselfAtOddAddresses) {
  for (const int bytes : sizes_around_limits(size)) {
    const std::string message = payload(bytes + 3, rank);
    Inbox inbox(bytes + 1);
    MPI_Status status{};
    inbox.data()[0] = message[2];
    ASSERT_MPI(MPI_Sendrecv(&message[3], bytes, MPI_BYTE, rank, 0, inbox.data() + 1, bytes,
                            MPI_BYTE, rank, 0, comm, &status));
    EXPECT_TRUE(describes(status, rank, 0, bytes));
    EXPECT_TRUE(inbox.holds(message.substr(2)));
  }
}

// `last` is a status for the blocking forms and a request for the others.
template <class Last>
void check_exchanges(const Ring& ring, int rank, auto* exchange, auto* replace) {
  const auto complete = [&](Last last, int bytes) {
    if constexpr (std::is_same_v<Last, MPI_Status>) {
      EXPECT_TRUE(describes(last, ring.previous, 3, bytes));
    } else {
      MPI_Status status{};
      EXPECT_MPI(MPI_Wait(&last, &status));
      // MPICH 4.0 leaves this status unset.
      if (harness::on_endpoints()) EXPECT_TRUE(describes(status, ring.previous, 3, bytes));
    }
  };
  for (const int bytes : typical_sizes) {
    Last last{};
    std::string message = payload(bytes, rank);
    Inbox inbox(bytes);
    ASSERT_MPI(exchange(message.data(), bytes, MPI_BYTE, ring.next, 3, inbox.data(), bytes,
                        MPI_BYTE, ring.previous, 3, ring.comm, &last));
    complete(last, bytes);
    EXPECT_TRUE(inbox.holds(payload(bytes, ring.previous)));
    ASSERT_MPI(
        replace(message.data(), bytes, MPI_BYTE, ring.next, 3, ring.previous, 3, ring.comm, &last));
    complete(last, bytes);
    EXPECT_TRUE(message == payload(bytes, ring.previous));
  }
}

RANKS_TEST(Sendrecv, Blocking) {
  const Ring ring(comm, rank, size);
  check_exchanges<MPI_Status>(ring, rank, MPI_Sendrecv, MPI_Sendrecv_replace);
  check_exchanges<MPI_Status>(ring, rank, MPI_Sendrecv_c, MPI_Sendrecv_replace_c);
}

#if MPI_VERSION >= 4
RANKS_TEST(Sendrecv, Nonblocking) {
  const Ring ring(comm, rank, size);
  check_exchanges<MPI_Request>(ring, rank, MPI_Isendrecv, MPI_Isendrecv_replace);
  check_exchanges<MPI_Request>(ring, rank, MPI_Isendrecv_c, MPI_Isendrecv_replace_c);
}
#endif

RANKS_TEST(Sendrecv, ShiftsAlongALineThatEndsInProcNull) {
  const int right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  int value = rank + 100;
  MPI_Status status{};
  ASSERT_MPI(MPI_Sendrecv_replace(&value, 1, MPI_INT, right, 4, left, MPI_ANY_TAG, comm, &status));
  EXPECT_EQ(value, rank > 0 ? rank + 99 : 100);
  EXPECT_TRUE(rank > 0 ? describes(status, left, 4, sizeof value)
                       : describes(status, MPI_PROC_NULL, MPI_ANY_TAG, 0));
}

RANKS_TEST(Sendrecv, ReplaceLeavesTheGapsOfItsDatatype) {
  const Ring ring(comm, rank, size);
  MPI_Datatype ends = MPI_DATATYPE_NULL;
  ASSERT_MPI(MPI_Type_vector(2, 1, 2, MPI_INT, &ends));
  ASSERT_MPI(MPI_Type_commit(&ends));
  std::array values{rank, rank, -rank};
  EXPECT_MPI(MPI_Sendrecv_replace(values.data(), 1, ends, ring.next, 0, MPI_ANY_SOURCE, 0, comm,
                                  MPI_STATUS_IGNORE));
  EXPECT_EQ(values, (std::array{ring.previous, rank, -ring.previous}));
  EXPECT_MPI(MPI_Type_free(&ends));
}

RANKS_TEST(ProcNull, EveryCallCompletesAtOnceAndMovesNothing) {
  int value = 5;
  int flag = 0;
  MPI_Status status{};
  MPI_Request request = MPI_REQUEST_NULL;
  const auto expect_nothing_came = [&](int code) {
    EXPECT_MPI(code);
    EXPECT_TRUE(describes(status, MPI_PROC_NULL, MPI_ANY_TAG, 0));
    EXPECT_EQ(value, 5);
    status = {};
  };
  for (auto* send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend}) {
    EXPECT_MPI(send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm));
  }
  for (auto* start : {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend}) {
    EXPECT_MPI(start(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &request));
    EXPECT_FALSE(is_pending(request));
    finish(request);
  }
  expect_nothing_came(MPI_Recv_c(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &status));
  EXPECT_MPI(MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &request));
  EXPECT_MPI(MPI_Wait(&request, &status));
  // MPICH 4.0 leaves this status unset.
  if (harness::on_endpoints()) expect_nothing_came(MPI_SUCCESS);
  expect_nothing_came(MPI_Probe(MPI_PROC_NULL, 0, comm, &status));
  expect_nothing_came(MPI_Iprobe(MPI_PROC_NULL, 0, comm, &flag, &status));
  EXPECT_TRUE(flag);

  MPI_Message message = MPI_MESSAGE_NULL;
  expect_nothing_came(MPI_Mprobe(MPI_PROC_NULL, 0, comm, &message, &status));
  EXPECT_EQ(message, MPI_MESSAGE_NO_PROC);
  expect_nothing_came(MPI_Mrecv(&value, 1, MPI_INT, &message, &status));
  expect_nothing_came(MPI_Improbe(MPI_PROC_NULL, 0, comm, &flag, &message, &status));
  EXPECT_EQ(message, MPI_MESSAGE_NO_PROC);
  EXPECT_MPI(MPI_Imrecv(&value, 1, MPI_INT, &message, &request));
  expect_nothing_came(MPI_Wait(&request, &status));
}

}  // namespace
