// mpix-verbs-check: validates and times the verbs transport on a site's own adapters, and prints a
// report to send back. Each endpoint has a thread, and verbs carries all of their traffic.
#include <mpix/endpoints.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr const char* usage = R"(usage: mpiexec -n 2 -ppn 1 mpix-verbs-check [OPTION]...
Validates and times the verbs transport, and prints a report. Use two nodes or more.
  --endpoints N    in each process, with a thread each (default 2)
  --largest BYTES  the largest message (default 16777216)
  --seconds S      begin with a heartbeat of this length, to pull a cable in (default 0)
The exit status is 0 if all was right, 1 if not, and 2 for a bad argument.
)";

struct Options {
  int endpoints = 2;
  int largest = 16 << 20;
  int seconds = 0;
};

using Word = std::uint64_t;

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

void wait_for(std::vector<MPI_Request>& requests) {
  std::vector<MPI_Status> statuses(requests.size());
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), statuses.data());
  requests.clear();
}

// Every word of every message is different, so a misplaced or stale one shows.
Word word_of(int sender, int message, std::size_t place) {
  return (Word{1} + sender) * 0x9e3779b97f4a7c15 + message * 0xd1342543de82ef95 + place;
}

void fill(std::span<Word> words, int sender, int message) {
  std::iota(words.begin(), words.end(), word_of(sender, message, 0));
}

bool holds(std::span<const Word> words, int sender, int message) {
  Word next = word_of(sender, message, 0);
  return std::ranges::all_of(words, [&](Word word) { return word == next++; });
}

// One endpoint's part in the checks. Each says whether all that it received was right.
class Validation {
 public:
  Validation(MPI_Comm comm, const Options& options)
      : comm_(comm), rank_(rank_in(comm)), size_(size_of(comm)), options_(options) {}

  // With the same endpoint of the next process, on both sides of each limit of the transport.
  bool ring(std::span<Word> memory) {
    const int next = (rank_ + options_.endpoints) % size_;
    const int before = (rank_ + size_ - options_.endpoints) % size_;
    bool right = true;
    for (std::size_t words = 1; 2 * words <= memory.size(); words *= 2) {
      for (const std::size_t count : {words - 1, words, std::min(words + 1, memory.size() / 2)}) {
        const auto out = memory.first(count), in = memory.last(count);
        fill(out, rank_, ++message_);
        MPI_Sendrecv(out.data(), static_cast<int>(count), MPI_UINT64_T, next, 0, in.data(),
                     static_cast<int>(count), MPI_UINT64_T, before, 0, comm_, MPI_STATUS_IGNORE);
        right &= holds(in, before, message_);
      }
    }
    return right;
  }

  bool ordinary_ring() {
    std::vector<Word> memory(2 * words());
    return ring(memory);
  }

  bool lasting_ring() {
    Word* block = nullptr;
    MPI_Alloc_mem(static_cast<MPI_Aint>(2 * words() * sizeof(Word)), MPI_INFO_NULL, &block);
    const bool right = ring({block, 2 * words()});
    MPI_Free_mem(block);
    return right;
  }

  bool incast() {
    constexpr int messages = 100;
    std::vector<Word> words(512);
    std::vector<int> received(size_);
    bool right = true;
    for (int i = 0; i < (rank_ == 0 ? messages * (size_ - 1) : messages); ++i) {
      if (rank_ != 0) {
        fill(words, rank_, i);
        MPI_Send(words.data(), 512, MPI_UINT64_T, 0, 1, comm_);
        continue;
      }
      MPI_Status status;
      MPI_Recv(words.data(), 512, MPI_UINT64_T, MPI_ANY_SOURCE, 1, comm_, &status);
      right &= holds(words, status.MPI_SOURCE, received[status.MPI_SOURCE]++);
    }
    return right;
  }

  bool all_to_all() {
    constexpr int each = 2048;
    std::vector<Word> out(size_ * std::size_t{each}), in(out.size());
    const auto part = [](std::vector<Word>& all, int rank) {
      return std::span(all).subspan(rank * std::size_t{each}, each);
    };
    for (int peer = 0; peer < size_; ++peer) fill(part(out, peer), rank_, peer);
    MPI_Alltoall(out.data(), each, MPI_UINT64_T, in.data(), each, MPI_UINT64_T, comm_);
    bool right = true;
    for (int peer = 0; peer < size_; ++peer) right &= holds(part(in, peer), peer, rank_);
    return right;
  }

  // Small messages round the ring for that long. A failover shows as the longest wait for one.
  bool heartbeat(double seconds, double& longest_wait) {
    bool right = true;
    const double end = MPI_Wtime() + seconds;
    for (int goes_on = 1; goes_on != 0;) {
      const double start = MPI_Wtime();
      std::array<Word, 2> memory{};
      right &= ring(memory);
      goes_on = start < end ? 1 : 0;
      MPI_Bcast(&goes_on, 1, MPI_INT, 0, comm_);
      longest_wait = std::max(longest_wait, MPI_Wtime() - start);
    }
    return right;
  }

  // Rank 0 prints. True on all ranks if all was right.
  bool run() {
    const std::array<std::pair<const char*, bool (Validation::*)()>, 4> checks{{
        {"Messages of all sizes", &Validation::ordinary_ring},
        {"The same from MPI_Alloc_mem", &Validation::lasting_ring},
        {"All ranks to one, in order", &Validation::incast},
        {"All to all", &Validation::all_to_all},
    }};
    bool all_right = true;
    const auto print = [&](const char* name, bool right) {
      MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_C_BOOL, MPI_LAND, comm_);
      if (rank_ == 0) std::printf("%-32s%s\n", name, right ? "right" : "WRONG");
      all_right &= right;
    };
    if (options_.seconds > 0) {
      double longest_wait = 0;
      print("A heartbeat", heartbeat(options_.seconds, longest_wait));
      MPI_Allreduce(MPI_IN_PLACE, &longest_wait, 1, MPI_DOUBLE, MPI_MAX, comm_);
      if (rank_ == 0) std::printf("%-32s%.3f s\n", "Its longest pause", longest_wait);
    }
    for (const auto& [name, check] : checks) print(name, (this->*check)());
    return all_right;
  }

 private:
  std::size_t words() const { return options_.largest / sizeof(Word); }

  MPI_Comm comm_;
  int rank_;
  int size_;
  const Options& options_;
  int message_ = 0;
};

// The seconds for one message between the first and the last rank, the best of three trials. With
// a window of 1 that is half a round trip; otherwise messages stream one way.
double time_messages(MPI_Comm comm, int bytes, int window) {
  const int rank = rank_in(comm), last = size_of(comm) - 1;
  if (rank != 0 && rank != last) return 0;
  const int peer = last - rank, answer = window == 1 ? bytes : 0;
  std::vector<char> memory(std::size_t{1} * bytes * window);
  std::vector<MPI_Request> requests;
  const auto trial = [&](int rounds) {
    const double start = MPI_Wtime();
    for (int round = 0; round < rounds; ++round) {
      for (int i = 0; i < window; ++i) {
        char* const place = &memory[std::size_t{1} * i * bytes];
        if (rank == 0) MPI_Isend(place, bytes, MPI_CHAR, peer, 2, comm, &requests.emplace_back());
        if (rank != 0) MPI_Irecv(place, bytes, MPI_CHAR, peer, 2, comm, &requests.emplace_back());
      }
      wait_for(requests);
      if (rank == 0) MPI_Recv(memory.data(), answer, MPI_CHAR, peer, 2, comm, MPI_STATUS_IGNORE);
      if (rank != 0) MPI_Send(memory.data(), answer, MPI_CHAR, peer, 2, comm);
    }
    return (MPI_Wtime() - start) / rounds;
  };
  // A trial takes about 30 ms, however fast the network is.
  trial(1);
  int rounds = static_cast<int>(std::clamp(0.03 / trial(1), 1.0, 1e5));
  if (rank == 0) MPI_Send(&rounds, 1, MPI_INT, peer, 3, comm);
  if (rank != 0) MPI_Recv(&rounds, 1, MPI_INT, peer, 3, comm, MPI_STATUS_IGNORE);
  return std::min({trial(rounds), trial(rounds), trial(rounds)}) / (window == 1 ? 2 : window);
}

// The first and the last process each have one end of both communicators.
void print_speed(std::span<const MPI_Comm> handles, const Options& options) {
  const bool first = rank_in(MPI_COMM_WORLD) == 0;
  MPI_Comm own = first ? handles.front() : handles.back();
  if (first)
    std::printf("\n%10s %12s %12s %12s %12s\n", "Bytes", "verbs us", "base us", "verbs MB/s",
                "base MB/s");
  for (const int bytes : {8, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20}) {
    if (bytes > options.largest) break;
    const int window = std::clamp(options.largest / bytes, 2, 32);
    const std::array seconds{time_messages(own, bytes, 1), time_messages(MPI_COMM_WORLD, bytes, 1),
                             time_messages(own, bytes, window),
                             time_messages(MPI_COMM_WORLD, bytes, window)};
    if (!first) continue;
    std::printf("%10d %12.2f %12.2f %12.1f %12.1f\n", bytes, seconds[0] * 1e6, seconds[1] * 1e6,
                bytes / seconds[2] / 1e6, bytes / seconds[3] / 1e6);
  }
}

// What mpix-info, which is installed beside this program, says of the node and of settings given.
void print_node() {
  std::error_code error;
  const auto info =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "mpix-info";
  setenv("INFO_PROGRAM", info.c_str(), 1);
  FILE* const output = popen("uname -srm; \"$INFO_PROGRAM\" 2>&1", "r");
  if (output == nullptr) return;
  bool in_settings = false;
  for (std::array<char, 1000> text{}; std::fgets(text.data(), text.size(), output) != nullptr;) {
    const std::string_view line = text.data();
    in_settings |= line == "\n";
    if (!in_settings || line.find("(default: ") != std::string_view::npos)
      std::fputs(text.data(), stdout);
  }
  pclose(output);
}

bool parse(std::span<char*> words, Options& options) {
  for (; words.size() >= 2; words = words.subspan(2)) {
    const std::string_view name = words[0], value = words[1];
    int* const number = name == "--endpoints" ? &options.endpoints
                        : name == "--largest" ? &options.largest
                        : name == "--seconds" ? &options.seconds
                                              : nullptr;
    if (number == nullptr) return false;
    const auto [rest, error] = std::from_chars(value.begin(), value.end(), *number);
    if (error != std::errc{} || rest != value.end()) return false;
  }
  return words.empty() && options.endpoints >= 1 && options.endpoints <= 65536 &&
         options.largest >= 8 && options.seconds >= 0;
}

bool check(const Options& options) {
  const bool first = rank_in(MPI_COMM_WORLD) == 0;
  if (first) {
    print_node();
    std::printf("\nProcesses: %d, with %d endpoints each\n", size_of(MPI_COMM_WORLD),
                options.endpoints);
  }
  std::vector<MPI_Comm> handles(options.endpoints);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int code =
      MPIX_Comm_create_endpoints(MPI_COMM_WORLD, options.endpoints, MPI_INFO_NULL, handles.data());
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  if (code != MPI_SUCCESS) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    if (first) std::printf("Verbs cannot be used: %s\n", text.data());
    return false;
  }
  std::atomic<bool> right{true};
  std::vector<std::thread> threads;
  threads.reserve(handles.size());
  for (MPI_Comm handle : handles) {
    MPI_Comm_set_errhandler(handle, MPI_ERRORS_ARE_FATAL);
    threads.emplace_back([&, handle] {
      if (!Validation(handle, options).run()) right = false;
    });
  }
  for (std::thread& thread : threads) thread.join();
  if (size_of(MPI_COMM_WORLD) > 1) print_speed(handles, options);
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  const bool wants_help = argc == 2 && std::string_view(argv[1]) == "--help";
  if (wants_help || !parse(std::span(argv, argc).subspan(1), options)) {
    std::fputs(usage, wants_help ? stdout : stderr);
    return wants_help ? 0 : 2;
  }
  setenv("MPIX_TRANSPORTS", "verbs", 1);
  setenv("MPIX_STATS", "1", 0);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  const bool right = check(options);
  if (rank_in(MPI_COMM_WORLD) == 0) std::printf("\n%s\n", right ? "PASSED" : "FAILED");
  MPI_Finalize();
  return right ? 0 : 1;
}
