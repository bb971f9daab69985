// The timed workloads. Each round carries a new stamp, which its receivers check.
#include "mpix/tools/bench/workloads.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "mpix/tools/bench/bytes.hpp"

namespace mpix::bench {
namespace {

constexpr int window = 64;

// With `touch`, all of the buffer is written and read, and otherwise only its two ends.
template <bool touch>
Loop round_trip(const Rank& rank, std::size_t size) {
  return {[rank, buffer = Bytes(size), stamp = Stamp{}]() mutable {
            const int partner = rank.partner();
            for (const bool sends : {rank.leads(), !rank.leads()}) {
              ++stamp;
              if (sends) {
                touch ? buffer.write(stamp) : buffer.mark(stamp);
                MPI_Send(buffer.data(), buffer.size(), MPI_BYTE, partner, 0, rank.comm);
              } else if (partner != MPI_PROC_NULL) {
                MPI_Recv(buffer.data(), buffer.size(), MPI_BYTE, partner, 0, rank.comm,
                         MPI_STATUS_IGNORE);
                verify(touch ? buffer.read(stamp) : buffer.marked(stamp));
              }
            }
          },
          2};
}

// `count` nonblocking messages, and an empty one the other way. With `deep`, that one comes first,
// and says that the receives have been posted, in reverse order.
Loop burst(const Rank& rank, int count, std::size_t size, bool deep) {
  return {[=, buffer = Bytes(count * size), requests = std::vector<MPI_Request>(count),
           stamp = Stamp{}]() mutable {
            const int partner = rank.partner();
            const int bytes = static_cast<int>(size);
            if (partner == MPI_PROC_NULL) return;
            const auto signal = [&] {
              if (rank.leads()) {
                MPI_Recv(nullptr, 0, MPI_BYTE, partner, 0, rank.comm, MPI_STATUS_IGNORE);
              } else {
                MPI_Send(nullptr, 0, MPI_BYTE, partner, 0, rank.comm);
              }
            };
            ++stamp;
            if (rank.leads()) {
              for (int i = 0; i < count; ++i) buffer.data()[i * size] = stamp + i;
              if (deep) signal();
              for (int i = 0; i < count; ++i) {
                MPI_Isend(buffer.data() + i * size, bytes, MPI_BYTE, partner, deep ? i : 0,
                          rank.comm, &requests[i]);
              }
            } else {
              for (int posted = 0; posted < count; ++posted) {
                const int i = deep ? count - 1 - posted : posted;
                MPI_Irecv(buffer.data() + i * size, bytes, MPI_BYTE, partner, deep ? i : 0,
                          rank.comm, &requests[i]);
              }
              if (deep) signal();
            }
            MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
            if (!deep) signal();
            for (int i = 0; i < count && !rank.leads(); ++i)
              verify(buffer.data()[i * size] == Stamp(stamp + i));
          },
          static_cast<double>(count)};
}

template <Loop::Before before>
Loop rate(const Rank& rank, std::size_t size) {
  Loop loop = burst(rank, window, size, false);
  loop.operations *= rank.pairs() * rank.teams;
  loop.before_sample = before;
  return loop;
}

Loop deep(const Rank& rank, std::size_t count) {
  return burst(rank, static_cast<int>(count), 8, true);
}

// Sends out[0] to the left and out[1] to the right, and receives from the left into in[0].
void exchange_in_ring(const Rank& rank, std::array<void*, 2> out, std::array<void*, 2> in,
                      int count, MPI_Datatype type) {
  const std::array neighbours{(rank.rank + rank.size - 1) % rank.size, (rank.rank + 1) % rank.size};
  std::array<MPI_Request, 4> requests{};
  for (const int side : {0, 1})
    MPI_Irecv(in[side], count, type, neighbours[side], 1 - side, rank.comm, &requests[side]);
  for (const int side : {0, 1})
    MPI_Isend(out[side], count, type, neighbours[side], side, rank.comm, &requests[2 + side]);
  MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
}

Loop halo(const Rank& rank, std::size_t size) {
  return {[rank, out = std::array{Bytes(size), Bytes(size)},
           in = std::array{Bytes(size), Bytes(size)}, stamp = Stamp{}]() mutable {
    stamp += 2;
    for (const int side : {0, 1}) out[side].write(stamp + side);
    exchange_in_ring(rank, {out[0].data(), out[1].data()}, {in[0].data(), in[1].data()},
                     in[0].size(), MPI_BYTE);
    for (const int side : {0, 1}) verify(in[side].read(stamp + 1 - side));
  }};
}

// The face whose elements lie a row apart, in a cube with a layer of ghost cells.
Loop face(const Rank& rank, std::size_t edge) {
  const int inner = static_cast<int>(edge);
  const std::size_t row = edge + 2;
  const std::array sizes{inner + 2, inner + 2, inner + 2};
  const std::array face_sizes{inner, inner, 1};
  const std::array starts{1, 1, 0};
  const std::shared_ptr<MPI_Datatype> type(new MPI_Datatype, [](MPI_Datatype* made) {
    MPI_Type_free(made);
    delete made;
  });
  MPI_Type_create_subarray(3, sizes.data(), face_sizes.data(), starts.data(), MPI_ORDER_C,
                           MPI_DOUBLE, type.get());
  MPI_Type_commit(type.get());
  return {[=, cube = std::vector<double>(row * row * row), stamp = 0.0]() mutable {
    const auto for_each_row = [&](auto action) {
      for (std::size_t plane = 1; plane <= edge; ++plane) {
        for (std::size_t line = 1; line <= edge; ++line) action(&cube[(plane * row + line) * row]);
      }
    };
    stamp += 1;
    for_each_row([&](double* cells) { cells[1] = stamp, cells[edge] = -stamp; });
    exchange_in_ring(rank, {&cube[1], &cube[edge]}, {&cube[0], &cube[edge + 1]}, 1, *type);
    for_each_row(
        [&](const double* cells) { verify(cells[0] == -stamp && cells[edge + 1] == stamp); });
  }};
}

}  // namespace

void wrong_data() {
  std::fputs("mpix-bench: a workload received wrong data\n", stderr);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  std::abort();
}

const std::vector<Timed>& timed_workloads() {
  using Before = Loop::Before;
  static const std::vector<Timed> all{
      {{"latency", "Half a Send/Recv round trip"}, round_trip<false>},
      {{"pingpong", "The same, by its usual name for large sizes"}, round_trip<false>},
      {{"touched", "The same; the sender writes all of the buffer and the receiver reads it"},
       round_trip<true>},
      {{"rate", "One message of windows of 64, over all pairs of ranks"}, rate<Before::nothing>},
      {{"rested", "The same, just after 50 ms of computing"}, rate<Before::compute>},
      {{"moved", "The same, just after each rank has passed to a new thread"},
       rate<Before::new_thread>},
      {{"deep", "One of N messages whose receives were posted in reverse order"}, deep},
      {{"halo", "Write, exchange with both ring neighbours, and read"}, halo},
      {{"face", "The same with the strided faces of an N x N x N array of doubles"}, face},
  };
  return all;
}

}  // namespace mpix::bench
