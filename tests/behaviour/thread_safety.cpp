// Threads that share endpoints, swap them, and create and free them while others communicate.
#include <sys/resource.h>

#include <atomic>
#include <barrier>
#include <numeric>

#include "tests/behaviour/messages.hpp"

namespace {

using namespace messages;
using namespace std::chrono_literals;
using harness::on_threads;
using harness::rounds;

std::string message_of(int round, int tag) {
  return payload(typical_sizes[round % 8 < 2 ? round % 8 + 1 : 0], 31 * round + tag);
}

Ring ring_of(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  return {comm, rank, size};
}

void pass_round(const Ring& ring, int round, int tag) {
  const std::string message = message_of(round, tag);
  const MPI_Request send = ring.start_send(message, tag);
  ring.expect_message(message, tag);
  finish(send);
}

std::vector<MPI_Comm> create_endpoints(MPI_Comm parent, int count) {
  std::vector<MPI_Comm> handles(count, MPI_COMM_NULL);
  EXPECT_MPI(MPIX_Comm_create_endpoints(parent, count, MPI_INFO_NULL, handles.data()));
  return handles;
}

RANKS_TEST(SharedEndpoint, EachThreadKeepsItsOwnOrder) {
  const Ring ring(comm, rank, size);
  on_threads(4, [&](int tag) {
    for (int round = 0; round < rounds(200); ++round) pass_round(ring, round, tag);
  });
}

RANKS_TEST(SharedEndpoint, EachMessageGoesToOneOfTheWaitingThreads) {
  const Ring ring(comm, rank, size);
  const int each = rounds(400);
  std::vector<std::atomic<int>> seen(3 * each);
  on_threads(6, [&](int thread) {
    for (int i = 0; i < each; ++i) {
      int value = thread * each + i;
      if (thread < 3) {
        ring.send(value, thread);
        continue;
      }
      ASSERT_MPI(
          MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE));
      ++seen.at(value);
    }
  });
  EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), 3 * each);
}

// The busy thread earns the lock's bias between one visit and the next.
RANKS_TEST(SharedEndpoint, VisitorsInterruptABusyThread, .endpoints_only = true) {
  Ring alone(comm, rank, size);
  alone.next = alone.previous = rank;
  std::atomic<int> visitors{2};
  on_threads(3, [&](int tag) {
    for (int round = 0; tag == 0 ? visitors > 0 : round < rounds(200); ++round) {
      if (tag != 0) std::this_thread::sleep_for(200us);
      int received = -1;
      const MPI_Request receive = alone.start_receive(received, tag);
      alone.send(round, tag);
      finish(receive);
      EXPECT_EQ(received, round);
    }
    if (tag != 0) --visitors;
  });
}

// The pauses straddle the moment at which a waiter falls asleep.
RANKS_TEST(SharedEndpoint, AThreadEndsAnothersWait, .endpoints_only = true) {
  Ring alone(comm, rank, size);
  alone.next = alone.previous = rank;
  for (int round = 0; round < rounds(40); ++round) {
    int received = -1;
    const MPI_Request receive = alone.start_receive(received, 0);
    const bool cancels = round % 2 == 0;
    on_threads(3, [&](int thread) {
      MPI_Request own = receive;
      MPI_Status status{};
      if (thread == 0) {
        EXPECT_MPI(MPI_Wait(&own, &status));
        EXPECT_EQ(was_cancelled(status), cancels);
        EXPECT_EQ(received, cancels ? -1 : round);
      } else if (thread == 1) {
        EXPECT_MPI(MPI_Probe(rank, 1, comm, &status));
        EXPECT_MPI(MPI_Recv(nullptr, 0, MPI_INT, rank, 1, comm, &status));
      } else {
        std::this_thread::sleep_for(round % 20 * 150us);
        if (cancels) EXPECT_MPI(MPI_Cancel(&own));
        if (!cancels) alone.send(round, 0);
        EXPECT_MPI(MPI_Ssend(nullptr, 0, MPI_INT, rank, 1, comm));
      }
    });
  }
}

// In each round a thread starts its own operations, and finishes those of the thread beside it.
RANKS_TEST(SharedEndpoint, RequestsChangeHands) {
  constexpr int threads = 3;
  struct Work {
    std::string out;
    std::string in;
    std::array<MPI_Request, 2> requests;
  };
  std::array<std::array<Work, threads>, 2> work;
  const Ring ring(comm, rank, size);
  std::barrier started(threads);
  on_threads(threads, [&](int tag) {
    for (int round = 0; round < rounds(150); ++round) {
      Work& own = work[round % 2][tag];
      own.out = message_of(round, tag);
      own.in.assign(own.out.size(), 0);
      EXPECT_MPI(MPI_Irecv(own.in.data(), own.in.size(), MPI_BYTE, ring.previous, tag, comm,
                           &own.requests[0]));
      own.requests[1] = ring.start_send(own.out, tag);
      started.arrive_and_wait();
      Work& other = work[round % 2][(tag + 1) % threads];
      EXPECT_MPI(tag == 0
                     ? MPI_Waitall(2, other.requests.data(), MPI_STATUSES_IGNORE)
                     : poll([&](int* done) {
                         return MPI_Testall(2, other.requests.data(), done, MPI_STATUSES_IGNORE);
                       }));
      EXPECT_TRUE(other.in == other.out);
    }
  });
}

RANKS_TEST(SharedEndpoint, ThreadsRunCollectivesOnTheirOwnDuplicates) {
  std::array<MPI_Comm, 3> duplicates{};
  for (MPI_Comm& duplicate : duplicates) ASSERT_MPI(MPI_Comm_dup(comm, &duplicate));
  on_threads(duplicates.size(), [&](int thread) {
    for (int round = 0; round < rounds(60); ++round) {
      std::vector<int> sums(round % 4 == 0 ? 20000 : 2, round + thread);
      MPI_Request request = MPI_REQUEST_NULL;
      EXPECT_MPI(MPI_Iallreduce(MPI_IN_PLACE, sums.data(), sums.size(), MPI_INT, MPI_SUM,
                                duplicates[thread], &request));
      if (round % 2 == 0) EXPECT_MPI(MPI_Barrier(duplicates[thread]));
      finish(request);
      EXPECT_EQ(sums.front(), size * (round + thread));
      EXPECT_EQ(sums.back(), size * (round + thread));
    }
    EXPECT_MPI(MPI_Comm_free(&duplicates[thread]));
  });
}

// Two threads each drive half of the endpoints, and the halves change places every round.
PROCESS_TEST(ManyEndpoints, ThreadsDriveSeveralAndSwapThem) {
  constexpr int half = 4;
  std::vector<MPI_Comm> handles = create_endpoints(comm, 2 * half);
  on_threads(2, [&](int thread) {
    for (int round = 0; round < rounds(100); ++round) {
      const int tag = round;
      const std::string message = message_of(round, tag);
      std::vector<Inbox> inboxes(half, Inbox(message.size()));
      std::vector<MPI_Request> requests;
      for (int i = 0; i < half; ++i) {
        const Ring ring = ring_of(handles[2 * i + (thread + round) % 2]);
        requests.push_back(ring.start_send(message, tag));
        EXPECT_MPI(MPI_Irecv(inboxes[i].data(), message.size(), MPI_BYTE, ring.previous, tag,
                             ring.comm, &requests.emplace_back()));
      }
      for (int index = 0; thread == 0 && index != MPI_UNDEFINED;)
        ASSERT_MPI(MPI_Waitany(requests.size(), requests.data(), &index, MPI_STATUS_IGNORE));
      EXPECT_MPI(MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE));
      for (const Inbox& inbox : inboxes) EXPECT_TRUE(inbox.holds(message));
    }
  });
  for (MPI_Comm& handle : handles) EXPECT_MPI(MPI_Comm_free(&handle));
}

// The handles go first, so each endpoint retires with its last request, on whichever thread.
void live_briefly(MPI_Comm parent, int round) {
  constexpr int count = 3;
  const std::string message = message_of(round, 0);
  std::vector<Inbox> inboxes(count, Inbox(message.size()));
  std::vector<MPI_Request> requests;
  for (MPI_Comm& handle : create_endpoints(parent, count)) {
    const Ring ring = ring_of(handle);
    EXPECT_MPI(MPI_Irecv(inboxes[requests.size() / 2].data(), message.size(), MPI_BYTE,
                         ring.previous, 0, handle, &requests.emplace_back()));
    requests.push_back(ring.start_send(message, 0));
    static const int unwatched = 0;
    MPI_Request freed = MPI_REQUEST_NULL;
    EXPECT_MPI(MPI_Issend(&unwatched, 0, MPI_INT, ring.next, 1, handle, &freed));
    EXPECT_MPI(MPI_Request_free(&freed));
    EXPECT_MPI(MPI_Irecv(nullptr, 0, MPI_INT, ring.previous, 1, handle, &freed));
    EXPECT_MPI(MPI_Request_free(&freed));
    EXPECT_MPI(MPI_Comm_free(&handle));
  }
  on_threads(2, [&](int thread) {
    EXPECT_MPI(MPI_Waitall(count, &requests[thread * count], MPI_STATUSES_IGNORE));
  });
  for (const Inbox& inbox : inboxes) EXPECT_TRUE(inbox.holds(message));
}

PROCESS_TEST(ManyEndpoints, ComeAndGoWhileOthersCommunicate) {
  std::vector<MPI_Comm> lasting = create_endpoints(comm, 2);
  std::atomic<int> creators{2};
  on_threads(4, [&](int thread) {
    if (thread >= 2) {
      for (int round = 0; round < rounds(60); ++round)
        live_briefly(thread == 2 ? comm : MPI_COMM_SELF, round);
      --creators;
      return;
    }
    const Ring ring = ring_of(lasting[thread]);
    for (int round = 0, go_on = 1; go_on != 0; ++round) {
      pass_round(ring, round, 0);
      go_on = creators;
      ASSERT_MPI(MPI_Allreduce(MPI_IN_PLACE, &go_on, 1, MPI_INT, MPI_MAX, ring.comm));
    }
    EXPECT_MPI(MPI_Comm_free(&lasting[thread]));
  });
}

#if MPI_VERSION >= 4
// Each time that a sleeper is woken for nothing, it sleeps anew, which the kernel counts. The
// progress thread may do that once a tick, but sleepers must not keep waking each other.
PROCESS_TEST(ManyEndpoints, SleepersWithUnfinishedWorkLeaveEachOtherAlone) {
  constexpr int sleepers = 4;
  std::vector<MPI_Comm> handles = create_endpoints(MPI_COMM_SELF, sleepers + 1);
  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  };
  on_threads(sleepers + 1, [&](int thread) {
    const auto start = std::chrono::steady_clock::now();
    const auto before = sleeps();
    if (thread == sleepers) {
      std::this_thread::sleep_for(300ms);
      for (int to = 0; to < sleepers; ++to)
        EXPECT_MPI(MPI_Send(nullptr, 0, MPI_INT, to, 0, handles[thread]));
    } else {
      MPI_Request request = MPI_REQUEST_NULL;
      EXPECT_MPI(MPI_Isendrecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, nullptr, 0, MPI_INT, sleepers,
                               0, handles[thread], &request));
      finish(request);
    }
    EXPECT_LT(sleeps() - before, 100 + (std::chrono::steady_clock::now() - start) / 5ms);
    EXPECT_MPI(MPI_Comm_free(&handles[thread]));
  });
}
#endif

// What follows is a user's program whose threads share plain variables, ordered by MPI alone.
// Under ThreadSanitizer it shows that the library passes that order on, even through other
// processes. `visits` counts the ranks of this process that have had their turn.
int visits = 0;

void take_turn(int& last_seen) {
  EXPECT_GT(visits, last_seen);
  last_seen = visits++;
}

RANKS_TEST(UsersThreads, AreOrderedByMessages, .least_ranks = 2) {
  // Even ranks go first, so that the way between two threads leads through other processes.
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [](int each) { return each % 2 == 0; });
  const int place = std::find(order.begin(), order.end(), rank) - order.begin();
  Ring ring(comm, rank, size);
  ring.next = order[(place + 1) % size];
  ring.previous = order[(place + size - 1) % size];

  int last_seen = -1;
  for (int round = 0; round < rounds(120); ++round) {
    const std::string token = message_of(round, 0);
    if (rank != 0) ring.expect_message(token, 0);
    take_turn(last_seen);
    finish(ring.start_send(token, 0));
    if (rank == 0) ring.expect_message(token, 0);
  }
}

RANKS_TEST(UsersThreads, AreOrderedByTheEndOfASynchronousSend, .least_ranks = 2) {
  int last_seen = -1;
  for (int round = 0; rank < 2 && round < rounds(200); ++round) {
    if (round % 2 == rank) {
      take_turn(last_seen);
      ASSERT_MPI(MPI_Recv(nullptr, 0, MPI_INT, 1 - rank, 0, comm, MPI_STATUS_IGNORE));
    } else {
      ASSERT_MPI(MPI_Ssend(nullptr, 0, MPI_INT, 1 - rank, 0, comm));
    }
  }
}

RANKS_TEST(UsersThreads, AreOrderedByCollectives) {
  int last_seen = -1;
  for (int round = 0; round < 7 * std::max(3, rounds(20)); ++round) {
    const int writer = round % size;
    const int next_writer = (round + 1) % size;
    if (rank == writer) take_turn(last_seen);
    const int count = round / 7 % 3 == 0 ? 20000 / size : 1;
    const std::vector<int> out(count * size, 1);
    std::vector<int> in(count * size);
    MPI_Request request = MPI_REQUEST_NULL;
    // Each of these passes data, and so order, from this writer to the next.
    switch (round % 7) {
      case 0: ASSERT_MPI(MPI_Barrier(comm)); break;
      case 1: ASSERT_MPI(MPI_Ibarrier(comm, &request)); break;
      case 2: ASSERT_MPI(MPI_Bcast(in.data(), count, MPI_INT, writer, comm)); break;
      case 3:
        ASSERT_MPI(MPI_Allreduce(out.data(), in.data(), count, MPI_INT, MPI_SUM, comm));
        break;
      case 4:
        ASSERT_MPI(MPI_Reduce(out.data(), in.data(), count, MPI_INT, MPI_SUM, next_writer, comm));
        break;
      case 5:
        ASSERT_MPI(MPI_Allgather(out.data(), count, MPI_INT, in.data(), count, MPI_INT, comm));
        break;
      default:
        ASSERT_MPI(MPI_Alltoall(out.data(), count, MPI_INT, in.data(), count, MPI_INT, comm));
    }
    finish(request);
  }
}

}  // namespace
