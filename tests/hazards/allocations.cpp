// usage: allocations SCENARIO
// Repeats a scenario, and refuses its first allocation, then its second, and so on. Each call must
// either work, or fail with MPI_ERR_NO_MEM and leave things so that it can be made again.
#include <mpix/endpoints.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <vector>

namespace {

// Counts this thread's allocations down to the one that is refused.
thread_local long countdown = 0;
thread_local bool stays_short = false;
thread_local bool refused = false;
std::atomic<bool> refuses_all = false;  // on every thread

std::array<MPI_Comm, 2> ranks;
constexpr int large = 64 << 10;

void check(bool condition, int line = __builtin_LINE()) {
  if (condition) return;
  std::fprintf(stderr, "the check in line %d has failed\n", line);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}

// Whether the call worked although that allocation was refused.
template <class Call>
bool works(long allocation, Call call) {
  countdown = allocation;
  const int code = call();
  countdown = 0;
  check(code == MPI_SUCCESS || class_of(code) == MPI_ERR_NO_MEM);
  return code == MPI_SUCCESS;
}

bool holds(const std::vector<char>& data, char value) {
  return std::ranges::count(data, value) == large;
}

// An RTS that arrives makes room for one transfer. This uses that room up.
void pass_large_message() {
  std::vector<char> out(large), in(large);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Isend(out.data(), large, MPI_CHAR, 0, 1, ranks[1], &send);
  MPI_Recv(in.data(), large, MPI_CHAR, 1, 1, ranks[0], MPI_STATUS_IGNORE);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
}

void matched_receive(long allocation) {
  std::vector<char> out(large, 1), in(large);
  std::array<MPI_Request, 2> requests{};
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Isend(out.data(), large, MPI_CHAR, 0, 0, ranks[1], &requests[0]);
  MPI_Mprobe(1, 0, ranks[0], &message, MPI_STATUS_IGNORE);
  pass_large_message();
  // These take up more transfers than an endpoint keeps for reuse.
  std::array<MPI_Request, 300> waiting{};
  for (MPI_Request& send : waiting) MPI_Issend(nullptr, 0, MPI_CHAR, 1, 2, ranks[0], &send);
  const auto receive = [&] {
    return MPI_Imrecv(in.data(), large, MPI_CHAR, &message, &requests[1]);
  };
  if (!works(allocation, receive)) check(receive() == MPI_SUCCESS);
  for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
  check(holds(in, 1));
  for (MPI_Request& send : waiting) {
    MPI_Recv(nullptr, 0, MPI_CHAR, 0, 2, ranks[1], MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
  }
}

// The send has started from a copy when the receive fails.
void exchange(long allocation) {
  std::vector<char> both(large, 1), out(large, 2), in(large);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Isend(out.data(), large, MPI_CHAR, 0, 0, ranks[1], &send);
  pass_large_message();
  MPI_Irecv(in.data(), large, MPI_CHAR, 0, 0, ranks[1], &receive);
  if (!works(allocation, [&] {
        return MPI_Sendrecv_replace(both.data(), large, MPI_CHAR, 1, 0, 1, 0, ranks[0],
                                    MPI_STATUS_IGNORE);
      })) {
    MPI_Recv(both.data(), large, MPI_CHAR, 1, 0, ranks[0], MPI_STATUS_IGNORE);
  }
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  MPI_Cancel(&receive);
  MPI_Status status;
  int cancelled = 0;
  MPI_Wait(&receive, &status);
  MPI_Test_cancelled(&status, &cancelled);
  check(holds(both, 2) && (cancelled != 0 || holds(in, 1)));
}

#if MPI_VERSION >= 4
void partitions(long allocation) {
  std::vector<char> out(large, 1), in(large);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Psend_init(out.data(), 1, large, MPI_CHAR, 0, 0, ranks[1], MPI_INFO_NULL, &send);
  MPI_Precv_init(in.data(), 1, large, MPI_CHAR, 1, 0, ranks[0], MPI_INFO_NULL, &receive);
  MPI_Start(&receive);
  if (!works(allocation, [&] { return MPI_Start(&send); })) MPI_Start(&send);
  if (!works(allocation, [&] { return MPI_Pready(0, send); }))
    check(MPI_Pready(0, send) == MPI_SUCCESS);
  for (MPI_Request* request : {&send, &receive}) {
    MPI_Wait(request, MPI_STATUS_IGNORE);
    MPI_Request_free(request);
  }
  check(holds(in, 1));
}
#endif

// Several requests need an error while no memory is to be had at all.
void truncations(long allocation) {
  std::array<MPI_Request, 3> requests{};
  std::array<int, 3> values{};
  pass_large_message();  // so that the endpoint has requests to spare
  for (int tag = 0; tag < 3; ++tag) MPI_Send(values.data(), 2, MPI_INT, 0, tag, ranks[1]);
  MPI_Probe(1, 2, ranks[0], MPI_STATUS_IGNORE);
  stays_short = true;
  check(works(allocation, [&] {
    int code = MPI_SUCCESS;
    for (int tag = 0; tag < 3; ++tag)
      code |= MPI_Irecv(&values[tag], 1, MPI_INT, 1, tag, ranks[0], &requests[tag]);
    return code;
  }));
  for (MPI_Request& request : requests) {
    const int error = class_of(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check(error == MPI_ERR_TRUNCATE || error == MPI_ERR_NO_MEM);
  }
}

// The table of posted receives cannot grow.
void cancels(long allocation) {
  std::vector<MPI_Request> requests(100);
  for (int tag = 0; tag < 100; ++tag)
    MPI_Irecv(nullptr, 0, MPI_INT, 1, tag, ranks[0], &requests[tag]);
  stays_short = true;
  check(works(allocation, [&] { return MPI_Cancel(&requests.back()); }));
  for (MPI_Request& request : requests) {
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

// Neither sender's first message can be kept, and the receives want later ones.
void starved(long allocation) {
  if (allocation > 1) return;
  std::vector<char> data(12000);
  std::array<MPI_Request, 2> requests{};
  for (int source = 0; source < 2; ++source)
    MPI_Irecv(nullptr, 0, MPI_INT, source, 1, ranks[0], &requests[source]);
  for (const MPI_Comm sender : ranks) MPI_Send(nullptr, 0, MPI_INT, 0, 2, sender);
  for (int source = 0; source < 2; ++source)
    MPI_Recv(nullptr, 0, MPI_INT, source, 2, ranks[0], MPI_STATUS_IGNORE);
  refuses_all = true;
  for (const MPI_Comm sender : ranks) MPI_Send(data.data(), 12000, MPI_CHAR, 0, 0, sender);
  std::array<int, 2> codes{};
  for (int source = 0; source < 2; ++source)
    codes[source] = MPI_Wait(&requests[source], MPI_STATUS_IGNORE);
  refuses_all = false;
  for (const int code : codes) check(class_of(code) == MPI_ERR_NO_MEM);
  for (const MPI_Request request : requests) check(request == MPI_REQUEST_NULL);
  for (int source = 0; source < 2; ++source)
    MPI_Recv(data.data(), 12000, MPI_CHAR, source, 0, ranks[0], MPI_STATUS_IGNORE);
}

}  // namespace

void* operator new(std::size_t bytes) {
  const bool is_due = countdown == 1;
  if (countdown > (stays_short ? 1 : 0)) --countdown;
  if (is_due || refuses_all) {
    refused = true;
    throw std::bad_alloc();
  }
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
// Whoever still reads the memory then finds wrong data.
void operator delete(void* memory, std::size_t bytes) noexcept {
  if (memory != nullptr) explicit_bzero(memory, bytes);
  std::free(memory);
}

int main(int argc, char** argv) {
  std::map<std::string, void (*)(long)> scenarios{{"matched-receive", matched_receive},
                                                  {"exchange", exchange},
                                                  {"truncations", truncations},
                                                  {"cancels", cancels},
                                                  {"starved", starved}};
#if MPI_VERSION >= 4
  scenarios["partitions"] = partitions;
#endif
  MPI_Init(&argc, &argv);
  MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, ranks.data());
  for (const MPI_Comm rank : ranks) MPI_Comm_set_errhandler(rank, MPI_ERRORS_RETURN);
  long allocation = 0;
  do {
    refused = false;
    scenarios.at(argv[1])(++allocation);
  } while (refused);
  check(allocation > 1);
  for (MPI_Comm& rank : ranks) MPI_Comm_free(&rank);
  return MPI_Finalize();
}
