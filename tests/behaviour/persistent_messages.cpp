// Persistent and partitioned point-to-point requests.
#include <vector>

#include "tests/behaviour/messages.hpp"

namespace {
using namespace messages;

RANKS_TEST(PersistentMessages, EachStartSendsWhatTheBufferThenHolds) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    std::string message(bytes, 0);
    Inbox inbox(bytes);
    std::array<MPI_Request, 2> requests{};
    ASSERT_MPI(MPI_Recv_init_c(inbox.data(), bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm,
                               &requests[0]));
    ASSERT_MPI(MPI_Send_init(message.data(), bytes, MPI_BYTE, ring.next, 2, comm, &requests[1]));
    const auto before = requests;
    for (int round = 0; round < 2 + harness::rounds(20); ++round) {
      payload(bytes, rank + round).copy(message.data(), bytes);
      std::array<MPI_Status, 2> statuses{};
      ASSERT_MPI(MPI_Startall(2, requests.data()));
      ASSERT_MPI(MPI_Waitall(2, requests.data(), statuses.data()));
      EXPECT_TRUE(describes(statuses[0], ring.previous, 2, bytes));
      EXPECT_TRUE(inbox.holds(payload(bytes, ring.previous + round)));
      EXPECT_EQ(requests, before);
    }
    for (MPI_Request& request : requests) EXPECT_MPI(MPI_Request_free(&request));
    EXPECT_EQ(requests, (std::array{MPI_REQUEST_NULL, MPI_REQUEST_NULL}));
  }
}

RANKS_TEST(PersistentMessages, ACancelledReceiveStartsAgain) {
  const Ring ring(comm, rank, size);
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
  ASSERT_MPI(MPI_Recv_init(&value, 1, MPI_INT, ring.previous, 0, comm, &request));
  EXPECT_MPI(MPI_Start(&request));
  EXPECT_MPI(MPI_Cancel(&request));
  EXPECT_MPI(MPI_Wait(&request, &status));
  EXPECT_TRUE(was_cancelled(status));
  EXPECT_MPI(MPI_Start(&request));
  ring.meet();
  ring.send(3, 0);
  EXPECT_MPI(MPI_Wait(&request, &status));
  EXPECT_TRUE(describes(status, ring.previous, 0, 4));
  EXPECT_EQ(value, 3);
  EXPECT_MPI(MPI_Request_free(&request));
}

RANKS_TEST(PersistentMessages, TheyKeepTheirDatatypeAndCommunicator) {
  MPI_Comm brief = MPI_COMM_NULL;
  MPI_Datatype ends = MPI_DATATYPE_NULL, successor = MPI_DATATYPE_NULL;
  ASSERT_MPI(MPI_Comm_dup(comm, &brief));
  ASSERT_MPI(MPI_Type_vector(2, 1, 2, MPI_INT, &ends));
  ASSERT_MPI(MPI_Type_commit(&ends));
  const Ring ring(brief, rank, size);
  std::array sent{1, 2, 3}, received{0, 0, 0};
  std::array<MPI_Request, 2> requests{};
  ASSERT_MPI(MPI_Recv_init(received.data(), 1, ends, ring.previous, 0, brief, &requests[0]));
  ASSERT_MPI(MPI_Ssend_init(sent.data(), 1, ends, ring.next, 0, brief, &requests[1]));
  EXPECT_MPI(MPI_Type_free(&ends));
  EXPECT_MPI(MPI_Comm_free(&brief));
  ASSERT_MPI(MPI_Type_contiguous(3, MPI_INT, &successor));
  ASSERT_MPI(MPI_Type_commit(&successor));
  EXPECT_MPI(MPI_Startall(2, requests.data()));
  for (const MPI_Request request : requests) finish(request);
  EXPECT_EQ(received, (std::array{1, 0, 3}));
  for (MPI_Request& request : requests) EXPECT_MPI(MPI_Request_free(&request));
  EXPECT_MPI(MPI_Type_free(&successor));
}

RANKS_TEST(PersistentMessages, ProcNullCompletesEachTime) {
  int value = 5;
  std::array<MPI_Request, 2> requests{};
  ASSERT_MPI(MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[0]));
  ASSERT_MPI(MPI_Send_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[1]));
  for (int round = 0; round < 2; ++round) {
    std::array<MPI_Status, 2> statuses{};
    EXPECT_MPI(MPI_Startall(2, requests.data()));
    EXPECT_MPI(MPI_Waitall(2, requests.data(), statuses.data()));
    // MPICH 4.0 gives the empty status instead.
    if (harness::on_endpoints()) EXPECT_TRUE(describes(statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0));
    EXPECT_EQ(value, 5);
  }
  for (MPI_Request& request : requests) EXPECT_MPI(MPI_Request_free(&request));
}

RANKS_TEST(PersistentMessages, OnlyAnInactivePersistentRequestStarts) {
  const Ring ring(comm, rank, size);
  std::array<int, 2> values{};
  std::array requests{ring.start_receive(values[0], 0), MPI_REQUEST_NULL};
  ASSERT_MPI(MPI_Recv_init(&values[1], 1, MPI_INT, ring.previous, 0, comm, &requests[1]));
  EXPECT_MPI(MPI_Start(&requests[1]));
  for (MPI_Request& request : requests) EXPECT_MPI_ERROR(MPI_Start(&request), MPI_ERR_REQUEST);
  ring.meet();
  for (const int value : {1, 2}) ring.send(value, 0);
  for (const MPI_Request request : requests) finish(request);
  EXPECT_EQ(values, (std::array{1, 2}));
  EXPECT_MPI(MPI_Request_free(&requests[1]));
}

#if MPI_VERSION >= 4
// A partitioned send to the next rank, and the receive from the previous one.
struct Channel {
  Channel(const Ring& ring, int bytes, int send_partitions, int receive_partitions, int tag = 0)
      : message(bytes, 0), inbox(bytes) {
    EXPECT_MPI(MPI_Precv_init(inbox.data(), receive_partitions, bytes / receive_partitions,
                              MPI_BYTE, ring.previous, tag, ring.comm, MPI_INFO_NULL, &receive));
    EXPECT_MPI(MPI_Psend_init(message.data(), send_partitions, bytes / send_partitions, MPI_BYTE,
                              ring.next, tag, ring.comm, MPI_INFO_NULL, &send));
  }
  ~Channel() {
    EXPECT_MPI(MPI_Request_free(&send));
    EXPECT_MPI(MPI_Request_free(&receive));
  }

  // The data is written after the start, as only partitioned sends allow.
  void start(int seed) {
    EXPECT_MPI(MPI_Start(&receive));
    EXPECT_MPI(MPI_Start(&send));
    payload(message.size(), seed).copy(message.data(), message.size());
  }

  void expect_delivery(int seed) {
    finish(send);
    EXPECT_MPI(MPI_Wait(&receive, &status));
    EXPECT_TRUE(inbox.holds(payload(message.size(), seed)));
  }

  std::string message;
  Inbox inbox;
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Status status{};
};

RANKS_TEST(Partitioned, EveryWayToMarkPartitionsReady) {
  const Ring ring(comm, rank, size);
  for (const int bytes : {24, 2400, 480000}) {
    for (const int receive_partitions : {6, 1, 4, 12}) {
      Channel channel(ring, bytes, 6, receive_partitions, 9);
      for (int round = 0; round < 2; ++round) {
        channel.start(rank + round);
        std::array list{4, 0};
        EXPECT_MPI(MPI_Pready(5, channel.send));
        EXPECT_MPI(MPI_Pready_list(2, list.data(), channel.send));
        EXPECT_MPI(MPI_Pready_range(1, 3, channel.send));
        channel.expect_delivery(ring.previous + round);
        EXPECT_TRUE(describes(channel.status, ring.previous, 9, bytes));
      }
    }
  }
}

RANKS_TEST(Partitioned, ParrivedIsTrueOnlyOfWhatIsThere) {
  const Ring ring(comm, rank, size);
  Channel channel(ring, 40000, 4, 2);
  int arrived = 0;
  // MPICH 4.0 refuses an inactive request, which the standard allows.
  if (harness::on_endpoints()) {
    EXPECT_MPI(MPI_Parrived(channel.receive, 0, &arrived));
    EXPECT_TRUE(arrived);
  }
  channel.start(0);
  EXPECT_MPI(MPI_Pready_range(0, 2, channel.send));
  ring.meet();
  EXPECT_MPI(MPI_Parrived(channel.receive, 1, &arrived));
  EXPECT_FALSE(arrived);
  EXPECT_TRUE(is_pending(channel.receive));
  ring.meet();
  EXPECT_MPI(MPI_Pready(3, channel.send));
  for (const int half : {1, 0}) {
    EXPECT_MPI(poll([&](int* flag) { return MPI_Parrived(channel.receive, half, flag); }));
    EXPECT_EQ(memcmp(channel.inbox.data() + half * 20000, &channel.message[half * 20000], 20000),
              0);
  }
  channel.expect_delivery(0);
}

// The standard allows this, and MPICH does not do it.
RANKS_TEST(Partitioned, ALargePartitionArrivesBeforeTheOthersAreReady, .endpoints_only = true) {
  const Ring ring(comm, rank, size);
  Channel channel(ring, 90000, 3, 5);
  for (int round = 0; round < 2; ++round) {
    channel.start(round);
    EXPECT_MPI(MPI_Pready(2, channel.send));
    EXPECT_MPI(poll([&](int* flag) { return MPI_Parrived(channel.receive, 4, flag); }));
    EXPECT_EQ(memcmp(channel.inbox.data() + 72000, &channel.message[72000], 18000), 0);
    int arrived = 1;
    EXPECT_MPI(MPI_Parrived(channel.receive, 3, &arrived));
    EXPECT_FALSE(arrived);
    ring.meet();
    EXPECT_MPI(MPI_Pready_range(0, 1, channel.send));
    channel.expect_delivery(round);
  }
}

RANKS_TEST(Partitioned, SmallPartitionsArriveAloneInSomeRoundsAndTogetherInOthers,
           .endpoints_only = true) {
  const Ring ring(comm, rank, size);
  Channel channel(ring, 90, 3, 5);
  for (int round = 0; round < 6; ++round) {
    channel.start(round);
    EXPECT_MPI(MPI_Pready_range(1, 2, channel.send));
    if (round % 3 != 1) {
      EXPECT_MPI(poll([&](int* flag) { return MPI_Parrived(channel.receive, 2, flag); }));
      EXPECT_EQ(memcmp(channel.inbox.data() + 36, &channel.message[36], 18), 0);
    }
    EXPECT_MPI(MPI_Pready(0, channel.send));
    channel.expect_delivery(round);
  }
}

RANKS_TEST(Partitioned, ManySmallPartitionsArriveRoundAfterRound) {
  const Ring ring(comm, rank, size);
  Channel channel(ring, 60000, 100, 3, 4);
  for (int round = 0; round < 3; ++round) {
    channel.start(round);
    for (int partition = 100; partition-- > 0;) EXPECT_MPI(MPI_Pready(partition, channel.send));
    EXPECT_MPI(poll([&](int* flag) { return MPI_Parrived(channel.receive, 1, flag); }));
    channel.expect_delivery(round);
    EXPECT_TRUE(describes(channel.status, ring.previous, 4, 60000));
  }
}

RANKS_TEST(Partitioned, TheyMatchInTheOrderMadeAndNeverOrdinaryMessages) {
  const Ring ring(comm, rank, size);
  int value = 0;
  const MPI_Request ordinary = ring.start_receive(value, MPI_ANY_TAG);
  Channel first(ring, 64, 2, 2), second(ring, 64, 2, 2);
  second.start(2);
  EXPECT_MPI(MPI_Pready_range(0, 1, second.send));
  second.expect_delivery(2);
  first.start(1);
  EXPECT_MPI(MPI_Pready_range(0, 1, first.send));
  first.expect_delivery(1);
  ring.send(7, 0);
  finish(ordinary);
  EXPECT_EQ(value, 7);
}

// MPICH keeps what a freed request had told the other side.
RANKS_TEST(Partitioned, RequestsThatAreFreedUnstartedLeaveTheOrderIntact, .endpoints_only = true) {
  const Ring ring(comm, rank, size);
  std::array<char, 8> unused{};
  const auto make = [&](bool send) {
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT_MPI(send ? MPI_Psend_init(unused.data(), 2, 4, MPI_BYTE, ring.next, 0, comm,
                                     MPI_INFO_NULL, &request)
                    : MPI_Precv_init(unused.data(), 2, 4, MPI_BYTE, ring.previous, 0, comm,
                                     MPI_INFO_NULL, &request));
    return request;
  };
  // A capital frees at once, and a small letter only once the next pair has been used.
  for (const std::string_view order : {"RS", "SR", "R", "S", "Rs", "Sr", "rs", "RRSS", "RRS"}) {
    SCOPED_TRACE(order);
    std::vector<MPI_Request> kept;
    for (const char letter : order) {
      kept.push_back(make(letter == 'S' || letter == 's'));
      if (letter < 'a') EXPECT_MPI(MPI_Request_free(&kept.back()));
      ring.meet();
    }
    // With "Sr" the kept receive has lost its send, and the new pair must pass it by.
    Channel channel(ring, 64, 2, 4);
    channel.start(rank);
    EXPECT_MPI(MPI_Pready_range(0, 1, channel.send));
    channel.expect_delivery(ring.previous);
    for (MPI_Request& request : kept) {
      if (request != MPI_REQUEST_NULL) EXPECT_MPI(MPI_Request_free(&request));
    }
    ring.meet();
  }
}

RANKS_TEST(Partitioned, EverythingHasArrivedFromNobodyAndForNoRequest, .endpoints_only = true) {
  std::array<int, 4> data{};
  MPI_Request request = MPI_REQUEST_NULL;
  int arrived = 0;
  EXPECT_MPI(MPI_Parrived(request, 0, &arrived));
  EXPECT_TRUE(arrived);
  ASSERT_MPI(
      MPI_Precv_init(data.data(), 2, 2, MPI_INT, MPI_PROC_NULL, 0, comm, MPI_INFO_NULL, &request));
  EXPECT_MPI(MPI_Start(&request));
  EXPECT_MPI(MPI_Parrived(request, 1, &(arrived = 0)));
  EXPECT_TRUE(arrived);
  finish(request);
  EXPECT_MPI(MPI_Request_free(&request));
}

RANKS_TEST(Partitioned, ThreadsEachReadyTheirOwnPartition) {
  const Ring ring(comm, rank, size);
  Channel channel(ring, 90000, 3, 3);
  for (int round = 0; round < harness::rounds(10); ++round) {
    channel.start(round);
    harness::on_threads(3, [&](int index) { EXPECT_MPI(MPI_Pready(index, channel.send)); });
    channel.expect_delivery(round);
  }
}

RANKS_TEST(Partitioned, BadArgumentsLeaveTheRequestUsable) {
  const Ring ring(comm, rank, size);
  Channel channel(ring, 64, 2, 2);
  MPI_Request request = MPI_REQUEST_NULL;
  int flag = 0;
  channel.start(0);
  EXPECT_NE(MPI_Psend_init(&flag, -1, 1, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request),
            MPI_SUCCESS);
  EXPECT_NE(MPI_Pready(2, channel.send), MPI_SUCCESS);
  EXPECT_NE(MPI_Pready(-1, channel.send), MPI_SUCCESS);
  EXPECT_NE(MPI_Parrived(channel.receive, 2, &flag), MPI_SUCCESS);
  EXPECT_MPI_ERROR(MPI_Pready(0, channel.receive), MPI_ERR_REQUEST);
  EXPECT_MPI_ERROR(MPI_Parrived(channel.send, 0, &flag), MPI_ERR_REQUEST);
  EXPECT_MPI(MPI_Pready_range(0, 1, channel.send));
  channel.expect_delivery(0);
}
#endif

}  // namespace
