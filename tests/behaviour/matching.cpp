// Which message meets which receive: order, wildcards, probes and matched probes.
#include <vector>

#include "tests/behaviour/messages.hpp"

namespace {
using namespace messages;

RANKS_TEST(Matching, TokenVisitsEveryRank, .least_ranks = 2) {
  const Ring ring(comm, rank, size);
  int token = 0;
  for (int lap = 0; lap < harness::rounds(200); ++lap) {
    if (rank == 0) ring.send(token, 0);
    ASSERT_MPI(MPI_Recv(&token, 1, MPI_INT, ring.previous, 0, comm, MPI_STATUS_IGNORE));
    ASSERT_EQ(++token, lap * size + (rank == 0 ? size : rank));
    if (rank != 0) ring.send(token, 0);
  }
}

RANKS_TEST(Matching, MessagesOfMixedSizesKeepTheirOrder) {
  const Ring ring(comm, rank, size);
  const std::array sizes{70000, 0, 33, 8193, 8, 16385, 1, 1000, 32};
  const int count = 9 + harness::rounds(400);
  std::vector<std::string> sent(count);
  std::vector<MPI_Request> requests(count);
  for (int index = 0; index < count; ++index) {
    sent[index] = payload(sizes[index % sizes.size()], index);
    requests[index] = ring.start_send(sent[index], index % 5);
  }
  for (int index = 0; index < count; ++index) {
    Inbox inbox(sizes[0]);
    MPI_Status status{};
    const int source = index % 2 == 0 ? ring.previous : MPI_ANY_SOURCE;
    ASSERT_MPI(MPI_Recv(inbox.data(), sizes[0], MPI_BYTE, source, MPI_ANY_TAG, comm, &status));
    EXPECT_TRUE(describes(status, ring.previous, index % 5, sent[index].size()));
    EXPECT_TRUE(inbox.holds(sent[index]));
  }
  for (const MPI_Request request : requests) finish(request);
}

RANKS_TEST(Matching, TagsPickMessagesOutOfOrder) {
  const Ring ring(comm, rank, size);
  const int count = harness::rounds(2000);
  std::vector<std::string> sent(count);
  std::vector<MPI_Request> requests(count);
  for (int tag = 0; tag < count; ++tag) {
    sent[tag] = payload(8, tag);
    requests[tag] = ring.start_send(sent[tag], tag);
  }
  for (int tag = count - 1; tag >= 0; --tag) ring.expect_message(sent[tag], tag);
  for (const MPI_Request request : requests) finish(request);
}

RANKS_TEST(Matching, ReceivesMatchInTheOrderPostedWhateverTheirWildcards) {
  const Ring ring(comm, rank, size);
  std::array kinds{0, 1, 2, 3};
  MPI_Comm other = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_dup(comm, &other));
  do {
    std::array<int, 4> values{};
    std::array<MPI_Request, 4> requests{};
    for (int index = 0; index < 4; ++index) {
      const int source = (kinds[index] & 1) != 0 ? MPI_ANY_SOURCE : ring.previous;
      const int tag = (kinds[index] & 2) != 0 ? MPI_ANY_TAG : 6;
      EXPECT_MPI(MPI_Irecv(&values[index], 1, MPI_INT, source, tag, comm, &requests[index]));
    }
    Ring(other, rank, size).meet();
    for (int value = 1; value <= 4; ++value) ring.send(value, 6);
    for (const MPI_Request request : requests) finish(request);
    EXPECT_EQ(values, (std::array{1, 2, 3, 4}));
  } while (std::next_permutation(kinds.begin(), kinds.end()));
  EXPECT_MPI(MPI_Comm_free(&other));
}

RANKS_TEST(Matching, AnySourceGetsEachMessageOnceAndInItsSendersOrder, .least_ranks = 2) {
  const int count = harness::rounds(500);
  if (rank != 0) {
    for (int index = 0; index < count; ++index) {
      ASSERT_MPI((index % 16 == 5 ? MPI_Ssend : MPI_Send)(&index, 1, MPI_INT, 0, rank, comm));
    }
    return;
  }
  std::vector<int> heard(size);
  for (int left = count * (size - 1); left > 0; --left) {
    int index = -1;
    MPI_Status status{};
    ASSERT_MPI(MPI_Recv(&index, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status));
    ASSERT_EQ(status.MPI_TAG, status.MPI_SOURCE);
    ASSERT_EQ(index, heard.at(status.MPI_SOURCE)++);
  }
}

RANKS_TEST(Matching, EveryRankTalksToEveryRank) {
  for (int round = 0; round < harness::rounds(20); ++round) {
    std::vector<int> sent(size), received(size), expected(size);
    std::vector<MPI_Request> requests(2 * size);
    for (int peer = 0; peer < size; ++peer) {
      sent[peer] = (round * size + rank) * size + peer;
      expected[peer] = (round * size + peer) * size + rank;
      ASSERT_MPI(MPI_Isend(&sent[peer], 1, MPI_INT, peer, 0, comm, &requests[peer]));
      ASSERT_MPI(MPI_Irecv(&received[peer], 1, MPI_INT, peer, 0, comm, &requests[size + peer]));
    }
    ASSERT_MPI(MPI_Waitall(2 * size, requests.data(), MPI_STATUSES_IGNORE));
    ASSERT_EQ(received, expected);
  }
}

RANKS_TEST(Matching, WildcardsSeeNeitherOtherCommunicatorsNorCollectives) {
  int value = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm other = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request));
  ASSERT_MPI(MPI_Comm_dup(comm, &other));
  Ring(other, rank, size).meet();
  EXPECT_TRUE(is_pending(request));
  EXPECT_MPI(MPI_Barrier(comm));
  Ring(comm, rank, size).send(9, 0);
  finish(request);
  EXPECT_EQ(value, 9);
  EXPECT_MPI(MPI_Comm_free(&other));
}

RANKS_TEST(Matching, TheLargestTagWorks) {
  const Ring ring(comm, rank, size);
  int* bound = nullptr;
  int found = 0;
  ASSERT_MPI(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found));
  const std::string message = payload(4, 0);
  const MPI_Request request = ring.start_send(message, *bound);
  ring.expect_message(message, *bound);
  finish(request);
}

RANKS_TEST(Probe, DescribesTheFirstMatchAndLeavesIt) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    const std::string first = payload(bytes, 1), second = payload(bytes + 1, 2);
    const std::array requests{ring.start_send(first, 1), ring.start_send(second, 2)};
    MPI_Status status{};
    EXPECT_MPI(MPI_Probe(MPI_ANY_SOURCE, 2, comm, &status));
    EXPECT_TRUE(describes(status, ring.previous, 2, bytes + 1));
    EXPECT_MPI(MPI_Probe(ring.previous, MPI_ANY_TAG, comm, &status));
    EXPECT_TRUE(describes(status, ring.previous, 1, bytes));
    int found = 0;
    status = {};
    EXPECT_MPI(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &status));
    EXPECT_TRUE(found && describes(status, ring.previous, 1, bytes));
    EXPECT_MPI(MPI_Iprobe(MPI_ANY_SOURCE, 3, comm, &found, MPI_STATUS_IGNORE));
    EXPECT_FALSE(found);
    ring.expect_message(first, 1);
    ring.expect_message(second, 2);
    for (const MPI_Request request : requests) finish(request);
  }
}

RANKS_TEST(Probe, IprobeAloneMakesProgress) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    const std::string message = payload(bytes, 0);
    const MPI_Request request = ring.start_send(message, 1);
    MPI_Status status{};
    EXPECT_MPI(
        poll([&](int* found) { return MPI_Iprobe(ring.previous, 1, comm, found, &status); }));
    EXPECT_TRUE(describes(status, ring.previous, 1, bytes));
    ring.expect_message(message, 1);
    finish(request);
  }
}

RANKS_TEST(Probe, CountsWholeAndPartialElements) {
  const Ring ring(comm, rank, size);
  const std::array values{1, 2, 3, 4, 5};
  std::array<int, 6> received{};
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  ASSERT_MPI(MPI_Type_contiguous(2, MPI_INT, &pair));
  ASSERT_MPI(MPI_Type_commit(&pair));
  MPI_Request request = MPI_REQUEST_NULL;
  std::array<MPI_Status, 2> statuses{};
  ASSERT_MPI(MPI_Isend(values.data(), 5, MPI_INT, ring.next, 0, comm, &request));
  EXPECT_MPI(MPI_Probe(ring.previous, 0, comm, &statuses[0]));
  EXPECT_MPI(MPI_Recv(received.data(), 3, pair, ring.previous, 0, comm, &statuses[1]));
  for (const MPI_Status& status : statuses) {
    int count = 0;
    MPI_Count large = 0;
    EXPECT_MPI(MPI_Get_count(&status, pair, &count));
    EXPECT_EQ(count, MPI_UNDEFINED);
    EXPECT_MPI(MPI_Get_elements(&status, pair, &count));
    EXPECT_EQ(count, 5);
    LargeCount ints = 0;
    EXPECT_MPI(MPI_Get_count_c(&status, MPI_INT, &ints));
    EXPECT_EQ(ints, 5);
    EXPECT_MPI(MPI_Get_elements_x(&status, MPI_BYTE, &large));
    EXPECT_EQ(large, 20);
  }
  EXPECT_EQ(received, (std::array{1, 2, 3, 4, 5, 0}));
  finish(request);
  EXPECT_MPI(MPI_Type_free(&pair));
}

RANKS_TEST(MatchedProbe, TakesTheMessageOutOfMatching) {
  const Ring ring(comm, rank, size);
  for (const int bytes : typical_sizes) {
    for (const bool large_count : {false, true}) {
      const std::string first = payload(bytes, 1), second = payload(bytes, 2);
      const std::array requests{ring.start_send(first, 4), ring.start_send(second, 4)};
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status{};
      ASSERT_MPI(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, &status));
      EXPECT_TRUE(describes(status, ring.previous, 4, bytes));
      ring.expect_message(second, 4);
      Inbox inbox(bytes);
      status = {};
      EXPECT_MPI(large_count ? MPI_Mrecv_c(inbox.data(), bytes, MPI_BYTE, &message, &status)
                             : MPI_Mrecv(inbox.data(), bytes, MPI_BYTE, &message, &status));
      EXPECT_EQ(message, MPI_MESSAGE_NULL);
      EXPECT_TRUE(describes(status, ring.previous, 4, bytes));
      EXPECT_TRUE(inbox.holds(first));
      for (const MPI_Request request : requests) finish(request);
    }
  }
}

RANKS_TEST(MatchedProbe, NonblockingFormsServeSynchronousSends) {
  const Ring ring(comm, rank, size);
  MPI_Message message = MPI_MESSAGE_NULL;
  int found = 1;
  EXPECT_MPI(MPI_Improbe(MPI_ANY_SOURCE, 5, comm, &found, &message, MPI_STATUS_IGNORE));
  EXPECT_FALSE(found);
  for (const int bytes : typical_sizes) {
    for (const bool large_count : {false, true}) {
      const std::string sent = payload(bytes, rank);
      MPI_Request send = MPI_REQUEST_NULL, receive = MPI_REQUEST_NULL;
      MPI_Status status{};
      ASSERT_MPI(MPI_Issend(sent.data(), bytes, MPI_BYTE, ring.next, 4, comm, &send));
      ASSERT_MPI(poll([&](int* flag) {
        return MPI_Improbe(ring.previous, 4, comm, flag, &message, MPI_STATUS_IGNORE);
      }));
      Inbox inbox(bytes);
      EXPECT_MPI(large_count ? MPI_Imrecv_c(inbox.data(), bytes, MPI_BYTE, &message, &receive)
                             : MPI_Imrecv(inbox.data(), bytes, MPI_BYTE, &message, &receive));
      EXPECT_EQ(message, MPI_MESSAGE_NULL);
      EXPECT_MPI(MPI_Wait(&receive, &status));
      EXPECT_TRUE(describes(status, ring.previous, 4, bytes));
      EXPECT_TRUE(inbox.holds(payload(bytes, ring.previous)));
      finish(send);
    }
  }
}

// What matched probes are for: several threads of one rank receive messages of unknown size.
RANKS_TEST(MatchedProbe, ThreadsOfOneRankEachGetWholeMessages) {
  const Ring ring(comm, rank, size);
  constexpr int threads = 3;
  const int each = harness::rounds(100);
  std::vector<std::string> sent(threads * each);
  std::vector<MPI_Request> requests(sent.size());
  std::vector<int> times_seen(sent.size());
  for (int tag = 0; tag < threads * each; ++tag) {
    sent[tag] = payload(tag * 97 % 20000, tag);
    requests[tag] = ring.start_send(sent[tag], tag);
  }
  harness::on_threads(threads, [&](int) {
    for (int index = 0; index < each; ++index) {
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status{};
      ASSERT_MPI(MPI_Mprobe(ring.previous, MPI_ANY_TAG, comm, &message, &status));
      Inbox inbox(20000);
      ASSERT_MPI(MPI_Mrecv(inbox.data(), 20000, MPI_BYTE, &message, MPI_STATUS_IGNORE));
      EXPECT_TRUE(inbox.holds(sent.at(status.MPI_TAG)));
      ++times_seen.at(status.MPI_TAG);
    }
  });
  EXPECT_EQ(times_seen, std::vector<int>(sent.size(), 1));
  for (const MPI_Request request : requests) finish(request);
}

}  // namespace
