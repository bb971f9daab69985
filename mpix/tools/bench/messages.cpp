// The workloads for each way of sending, receiving and completing a message.
#include <algorithm>
#include <array>
#include <climits>
#include <numeric>
#include <stdexcept>

#include "mpix/tools/bench/bytes.hpp"
#include "mpix/tools/bench/workloads.hpp"

namespace mpix::bench {
namespace {

using Requests = std::vector<MPI_Request>;

// The first six arguments of a send or receive.
struct Message {
  template <class Call, class... Rest>
  void pass_to(Call call, Rest... rest) const {
    call(data, count, type, partner, tag, comm, rest...);
  }
  Message at(void* other) const { return {other, count, type, partner, tag, comm}; }

  void* data;
  int count;
  MPI_Datatype type;
  int partner;
  int tag;
  MPI_Comm comm;
};

Message message_of(const Rank& rank, void* data, std::size_t bytes, int tag = 0) {
  return {data, static_cast<int>(bytes), MPI_BYTE, rank.partner(), tag, rank.comm};
}

// Runs `action` when the last copy of the result goes.
template <class Action>
std::shared_ptr<void> at_end(Action action) {
  return {nullptr, [action](void*) mutable { action(); }};
}

// A rank without a partner has nothing to do.
Loop in_pairs(const Rank& rank, Loop loop) {
  if (rank.partner() == MPI_PROC_NULL) loop.round = [] {};
  return loop;
}

// ---- Round trips, by their send and their receive ----

template <auto call>
void send_by(const Message& message) {
  message.pass_to(call);
}

void receive(const Message& message) { message.pass_to(MPI_Recv, MPI_STATUS_IGNORE); }

void receive_any(const Message& message) {
  MPI_Status status;
  MPI_Recv(message.data, message.count, message.type, MPI_ANY_SOURCE, MPI_ANY_TAG, message.comm,
           &status);
  verify(status.MPI_SOURCE == message.partner);
}

void test_until_received(const Message& message) {
  MPI_Request request = MPI_REQUEST_NULL;
  message.pass_to(MPI_Irecv, &request);
  for (int done = 0; done == 0;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

template <bool blocking>
void probe_and_receive(const Message& message) {
  MPI_Status status;
  if (blocking) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, message.comm, &status);
  for (int found = blocking; found == 0;)
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, message.comm, &found, &status);
  int count = 0;
  MPI_Get_count(&status, message.type, &count);
  verify(count == message.count);
  receive(message);
}

void match_and_receive(const Message& message) {
  MPI_Message matched = MPI_MESSAGE_NULL;
  MPI_Mprobe(message.partner, message.tag, message.comm, &matched, MPI_STATUS_IGNORE);
  MPI_Mrecv(message.data, message.count, message.type, &matched, MPI_STATUS_IGNORE);
}

// The two partners take turns: one calls out(stamp), and the other in(stamp).
template <class Out, class In>
Loop turns(const Rank& rank, Out out, In in) {
  return in_pairs(rank, {[=, stamp = Stamp{}]() mutable {
                           for (const bool sends : {rank.leads(), !rank.leads()})
                             sends ? out(++stamp) : in(++stamp);
                         },
                         2});
}

// With `skewed`, the buffers lie 1 and 19 bytes past the start of a cache line.
template <auto send, auto receive, bool skewed = false>
Loop trip(const Rank& rank, std::size_t size) {
  const Bytes out(size, skewed ? 1 : 0);
  const Bytes in(size, skewed ? 19 : 0);
  return turns(
      rank,
      [=](Stamp stamp) {
        out.write(stamp);
        send(message_of(rank, out.data(), size));
      },
      [=](Stamp stamp) {
        receive(message_of(rank, in.data(), size));
        verify(in.read(stamp));
      });
}

// The leading half of the ranks is one group, so partners have the same rank in theirs.
Loop trip_across(const Rank& rank, std::size_t size) {
  MPI_Comm half = MPI_COMM_NULL;
  const Bytes out(size);
  const Bytes in(size);
  Message message = message_of(rank, nullptr, size);
  MPI_Comm_split(rank.comm, rank.leads(), 0, &half);
  MPI_Comm_rank(half, &message.partner);
  MPI_Intercomm_create(half, 0, rank.comm, rank.leads() ? rank.pairs() : 0, 0, &message.comm);
  MPI_Comm_free(&half);
  const auto held = at_end([across = message.comm]() mutable { MPI_Comm_free(&across); });
  return turns(
      rank,
      [out, held, message = message.at(out.data())](Stamp stamp) {
        out.write(stamp);
        message.pass_to(MPI_Send);
      },
      [in, message = message.at(in.data())](Stamp stamp) {
        receive(message);
        verify(in.read(stamp));
      });
}

// The attached buffer belongs to the process, so its first thread provides for all.
Loop buffered_trip(const Rank& rank, std::size_t size) {
  if (rank.teams > 1) throw std::runtime_error("bsend cannot run on threads that share a rank");
  Loop loop = trip<send_by<MPI_Bsend>, receive>(rank, size);
  if (rank.thread != 0) return loop;
  const Bytes room(std::min<std::size_t>((size + MPI_BSEND_OVERHEAD) * 2 * rank.size, INT_MAX));
  MPI_Buffer_attach(room.data(), room.size());
  const auto attachment = at_end([room] {
    void* address = nullptr;
    int bytes = 0;
    MPI_Buffer_detach(&address, &bytes);
  });
  loop.round = [attachment, round = loop.round] { round(); };
  return loop;
}

// A persistent request of each kind, and their buffers.
struct Channel {
  explicit Channel(std::size_t size) : out(size), in(size) {}
  ~Channel() {
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  Bytes out;
  Bytes in;
  std::array<MPI_Request, 2> requests{};  // the receive, and the send
};

#if MPI_VERSION >= 4 || defined(OPEN_MPI)
Loop partitioned_trip(const Rank& rank, std::size_t size) {
  constexpr int partitions = 16;
  if (rank.partner() == MPI_PROC_NULL) return {[] {}};
  const auto channel = std::make_shared<Channel>(size * partitions);
  MPI_Request* const in = &channel->requests[0];
  MPI_Request* const out = &channel->requests[1];
  const auto count = static_cast<MPI_Count>(size);
  MPI_Precv_init(channel->in.data(), partitions, count, MPI_BYTE, rank.partner(), 0, rank.comm,
                 MPI_INFO_NULL, in);
  MPI_Psend_init(channel->out.data(), partitions, count, MPI_BYTE, rank.partner(), 0, rank.comm,
                 MPI_INFO_NULL, out);
  return turns(
      rank,
      [=](Stamp stamp) {
        MPI_Start(out);
        for (int partition = 0; partition < partitions; ++partition) {
          std::memset(channel->out.data() + partition * size, stamp, size);
          MPI_Pready(partition, *out);
        }
        MPI_Wait(out, MPI_STATUS_IGNORE);
      },
      [=](Stamp stamp) {
        MPI_Start(in);
        MPI_Wait(in, MPI_STATUS_IGNORE);
        verify(channel->in.read(stamp));
      });
}
#else
Loop partitioned_trip(const Rank& /*rank*/, std::size_t /*size*/) {
  throw std::runtime_error("this MPI library has no partitioned sends");
}
#endif

// Each side posts its next receive before it sends, so the partner's send finds it.
Loop ready_trip(const Rank& rank, std::size_t size) {
  return in_pairs(rank,
                  {[=, out = Bytes(size), in = Bytes(size), stamp = Stamp{}]() mutable {
                     constexpr int trips = 8;
                     MPI_Request request = MPI_REQUEST_NULL;
                     const auto post = [&] {
                       message_of(rank, in.data(), size).pass_to(MPI_Irecv, &request);
                     };
                     if (!rank.leads()) post();
                     for (int turn = 0; turn < 2 * trips; ++turn) {
                       ++stamp;
                       if ((turn % 2 == 0) != rank.leads()) {
                         MPI_Wait(&request, MPI_STATUS_IGNORE);
                         verify(in.read(stamp));
                         continue;
                       }
                       if (turn + 1 < 2 * trips) post();
                       out.write(stamp);
                       message_of(rank, out.data(), size).pass_to(turn == 0 ? MPI_Send : MPI_Rsend);
                     }
                   },
                   16});
}

// ---- Exchanges, in which both partners send at once ----

template <bool replace>
Loop send_receive(const Rank& rank, std::size_t size) {
  return in_pairs(rank, {[=, out = Bytes(size), in = Bytes(size), stamp = Stamp{}]() mutable {
                    const int partner = rank.partner();
                    out.write(++stamp + rank.leads());
                    if (replace) {
                      MPI_Sendrecv_replace(out.data(), out.size(), MPI_BYTE, partner, 0, partner, 0,
                                           rank.comm, MPI_STATUS_IGNORE);
                    } else {
                      MPI_Sendrecv(out.data(), out.size(), MPI_BYTE, partner, 0, in.data(),
                                   in.size(), MPI_BYTE, partner, 0, rank.comm, MPI_STATUS_IGNORE);
                    }
                    verify((replace ? out : in).read(stamp + !rank.leads()));
                  }});
}

Loop persistent_exchange(const Rank& rank, std::size_t size) {
  const auto channel = std::make_shared<Channel>(size);
  message_of(rank, channel->in.data(), size).pass_to(MPI_Recv_init, &channel->requests[0]);
  message_of(rank, channel->out.data(), size).pass_to(MPI_Send_init, &channel->requests[1]);
  return in_pairs(rank, {[=, stamp = Stamp{}]() mutable {
                    channel->out.write(++stamp);
                    MPI_Startall(2, channel->requests.data());
                    MPI_Waitall(2, channel->requests.data(), MPI_STATUSES_IGNORE);
                    verify(channel->in.read(stamp));
                  }});
}

// ---- Many messages of 8 bytes, by the call that completes them ----

void wait_all(Requests& requests, std::vector<int>& /*indexes*/) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

void test_all(Requests& requests, std::vector<int>& /*indexes*/) {
  for (int done = 0; done == 0;)
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
}

void wait_any(Requests& requests, std::vector<int>& indexes) {
  for (int& index : indexes)
    MPI_Waitany(static_cast<int>(requests.size()), requests.data(), &index, MPI_STATUS_IGNORE);
}

template <auto call>
void take_some(Requests& requests, std::vector<int>& indexes) {
  const int count = static_cast<int>(requests.size());
  for (int left = count, taken = 0; left > 0; left -= taken)
    call(count, requests.data(), &taken, indexes.data(), MPI_STATUSES_IGNORE);
}

template <auto complete, auto start_send = MPI_Isend>
Loop batch(const Rank& rank, std::size_t count) {
  return in_pairs(
      rank, {[=, out = std::vector<long>(count), in = std::vector<long>(count),
              requests = Requests(2 * count), indexes = std::vector<int>(2 * count)]() mutable {
               std::iota(out.begin(), out.end(), out[0] + 1);
               for (std::size_t i = 0; i < count; ++i)
                 message_of(rank, &in[i], sizeof(long)).pass_to(MPI_Irecv, &requests[i]);
               for (std::size_t i = 0; i < count; ++i)
                 message_of(rank, &out[i], sizeof(long)).pass_to(start_send, &requests[count + i]);
               complete(requests, indexes);
               verify(in == out);
             },
             static_cast<double>(count)});
}

// All messages have arrived before the first receive, which takes the last of them.
template <bool any_source>
Loop waiting(const Rank& rank, std::size_t size) {
  const int count = static_cast<int>(size);
  return in_pairs(
      rank,
      {[=, values = std::vector<long>(size), requests = Requests(size), stamp = 0L]() mutable {
         const Message signal = message_of(rank, nullptr, 0, count);
         ++stamp;
         if (rank.leads()) {
           std::iota(values.begin(), values.end(), stamp);
           for (int tag = 0; tag < count; ++tag)
             message_of(rank, &values[tag], sizeof(long), tag).pass_to(MPI_Isend, &requests[tag]);
           signal.pass_to(MPI_Send);
           MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
           return receive(signal);
         }
         receive(signal);
         for (int tag = count; tag-- > 0;) {
           Message message = message_of(rank, &values[tag], sizeof(long), tag);
           if (any_source) message.partner = MPI_ANY_SOURCE;
           receive(message);
           verify(values[tag] == stamp + tag);
         }
         signal.pass_to(MPI_Send);
       },
       static_cast<double>(count)});
}

// ---- Derived datatypes. Each maker lists where its doubles lie, counted in doubles. ----

struct Shape {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  int count = 1;
  std::vector<int> places;
};

template <int block, int stride>
Shape strided(int doubles) {
  Shape shape;
  const int blocks = (doubles + block - 1) / block;
  MPI_Type_vector(blocks, block, stride, MPI_DOUBLE, &shape.type);
  for (int i = 0; i < blocks * block; ++i) shape.places.push_back(i / block * stride + i % block);
  return shape;
}

Shape indexed(int doubles) {
  Shape shape;
  std::vector<int> lengths;
  std::vector<int> starts;
  for (int i = 0, next = 0; std::ssize(shape.places) < doubles; next += 1 + i++ * 5 % 7) {
    starts.push_back(next);
    lengths.push_back(1 + i * i % 5);
    for (int each = 0; each < lengths.back(); ++each) shape.places.push_back(next++);
  }
  MPI_Type_indexed(static_cast<int>(starts.size()), lengths.data(), starts.data(), MPI_DOUBLE,
                   &shape.type);
  return shape;
}

// Three doubles and an integer, out of each record of 64 bytes.
Shape records(int doubles) {
  Shape shape{.count = (doubles + 3) / 4, .places = {}};
  const std::array lengths{3, 1};
  const std::array<MPI_Aint, 2> starts{0, 40};
  const std::array<MPI_Datatype, 2> types{MPI_DOUBLE, MPI_INT64_T};
  MPI_Datatype fields = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, lengths.data(), starts.data(), types.data(), &fields);
  MPI_Type_create_resized(fields, 0, 64, &shape.type);
  MPI_Type_free(&fields);
  for (int record = 0; record < shape.count; ++record) {
    for (const int field : {0, 1, 2, 5}) shape.places.push_back(8 * record + field);
  }
  return shape;
}

template <auto make>
Loop typed_trip(const Rank& rank, std::size_t size) {
  const auto shape = std::make_shared<Shape>(make(static_cast<int>((size + 7) / 8)));
  MPI_Type_commit(&shape->type);
  const Bytes memory((shape->places.back() + 1) * sizeof(double));
  const auto held = at_end([shape, memory] { MPI_Type_free(&shape->type); });
  auto* const cells = reinterpret_cast<double*>(memory.data());
  const Message message{cells, shape->count, shape->type, rank.partner(), 0, rank.comm};
  return turns(
      rank,
      [shape, held, cells, message](Stamp stamp) {
        for (const int place : shape->places) cells[place] = stamp;
        message.pass_to(MPI_Send);
      },
      [=](Stamp stamp) {
        receive(message);
        verify(std::all_of(shape->places.begin(), shape->places.end(),
                           [&](int place) { return cells[place] == stamp; }));
      });
}

}  // namespace

std::vector<Timed> message_workloads() {
  constexpr auto send = send_by<MPI_Send>;
  return {
      {{"skewed", "As touched, between two buffers at odd addresses"}, trip<send, receive, true>},
      {{"ssend", "Half a round trip of Ssend"}, trip<send_by<MPI_Ssend>, receive>},
      {{"bsend", "The same with Bsend"}, buffered_trip},
      {{"rsend", "The same with Rsend"}, ready_trip},
      {{"across", "The same with Send, on an intercommunicator"}, trip_across},
      {{"any", "The same with Send, and a Recv of any source and tag"}, trip<send, receive_any>},
      {{"probe", "The same, after a Probe"}, trip<send, probe_and_receive<true>>},
      {{"iprobe", "The same, after a loop of Iprobe"}, trip<send, probe_and_receive<false>>},
      {{"mprobe", "The same with Mprobe and Mrecv"}, trip<send, match_and_receive>},
      {{"test", "The same with Irecv and a loop of Test"}, trip<send, test_until_received>},
      {{"partitioned", "The same with 16 partitions of N bytes"}, partitioned_trip},
      {{"sendrecv", "Write, exchange with a partner by Sendrecv, and read"}, send_receive<false>},
      {{"replace", "The same by Sendrecv_replace"}, send_receive<true>},
      {{"persistent", "The same by Startall and Waitall"}, persistent_exchange},
      {{"waitany", "One of N messages each way, completed by Waitany"}, batch<wait_any>},
      {{"waitsome", "The same by Waitsome"}, batch<take_some<MPI_Waitsome>>},
      {{"testsome", "The same by Testsome"}, batch<take_some<MPI_Testsome>>},
      {{"testall", "The same by Testall"}, batch<test_all>},
      {{"issend", "The same with Issend and Waitall"}, batch<wait_all, MPI_Issend>},
      {{"unexpected", "One of N waiting messages, taken by tag, last first"}, waiting<false>},
      {{"wild", "The same from any source"}, waiting<true>},
      {{"contiguous", "As touched, in a derived type without gaps"}, typed_trip<strided<1, 1>>},
      {{"vector", "The same in every second double"}, typed_trip<strided<1, 2>>},
      {{"rows", "The same in rows of 256 bytes"}, typed_trip<strided<32, 40>>},
      {{"indexed", "The same in irregular runs of 1 to 5 doubles"}, typed_trip<indexed>},
      {{"struct", "The same in two fields of records"}, typed_trip<records>},
  };
}

}  // namespace mpix::bench
