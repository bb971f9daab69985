// Small MPI jobs that show the verbs and ofi transports from outside. Each prints what it saw, and
// its caller judges that. In most, one thread drives all of a process's endpoints.
//
//   verbs_jobs JOB ENDPOINTS, where main() lists the jobs
#include <mpix/endpoints.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace {

using Handles = std::vector<MPI_Comm>;

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

std::string string_of(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  return text;
}

// Processes print in one piece and in rank order, so that a pattern can span them.
void say(std::string line) {
  constexpr int width = 1024;
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  line.resize(width);
  std::string all(size * width, '\0');
  MPI_Gather(line.data(), width, MPI_CHAR, all.data(), width, MPI_CHAR, 0, MPI_COMM_WORLD);
  for (int i = 0; i < size && rank_in(MPI_COMM_WORLD) == 0; ++i) {
    std::printf("[%d] %s%s", i, &all[i * width], i + 1 < size ? " " : "\n");
  }
  std::fflush(stdout);
}

// Every rank sends to the next. Says whether the right numbers came.
bool pass_round(const Handles& handles, int count) {
  std::vector<std::vector<int>> sent;
  std::vector<std::vector<int>> received(handles.size(), std::vector<int>(count, -1));
  std::vector<MPI_Request> requests(2 * handles.size());
  int size = 0;
  MPI_Comm_size(handles[0], &size);
  const auto before = [&](MPI_Comm comm) { return (rank_in(comm) + size - 1) % size; };
  for (std::size_t i = 0; i < handles.size(); ++i) {
    MPI_Comm comm = handles[i];
    sent.emplace_back(count, rank_in(comm));
    MPI_Irecv(received[i].data(), count, MPI_INT, before(comm), 0, comm, &requests[2 * i]);
    MPI_Isend(sent[i].data(), count, MPI_INT, (rank_in(comm) + 1) % size, 0, comm,
              &requests[2 * i + 1]);
  }
  std::vector<MPI_Status> statuses(requests.size());
  bool right = MPI_Waitall(static_cast<int>(requests.size()), requests.data(), statuses.data()) ==
               MPI_SUCCESS;
  for (std::size_t i = 0; i < handles.size(); ++i) {
    right = right && std::ranges::count(received[i], before(handles[i])) == count;
  }
  return right;
}

void ring(Handles& handles) {
  int* most = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_ENDPOINTS, &most, &found);
  // Under an ordinary memlock limit, only some of the largest can be registered.
  const bool right =
      pass_round(handles, 1) && pass_round(handles, 2000) && pass_round(handles, 200'000);
  say((right ? "right, limit " : "wrong, limit ") + std::to_string(found != 0 ? *most : -1));
}

// What the kernel says that this process holds. It books each object to the thread that made it.
std::string kernel_count() {
  const auto count = [](const char* resource, const char* kind) {
    const std::string threads = "$(ls /proc/" + std::to_string(getpid()) + "/task | paste -sd'|')";
    const std::string command = std::string("PATH=$PATH:/usr/sbin rdma resource show ") + resource +
                                " | grep -cE \"" + kind + ".* pid (" + threads + ") \"";
    FILE* const output = popen(command.c_str(), "r");
    int lines = -1;
    if (std::fscanf(output, "%d", &lines) != 1) lines = -1;
    pclose(output);
    return std::to_string(lines);
  };
  return count("qp", "type UD") + " UD, " + count("qp", "type RC") + " RC, " + count("cq", "cqn") +
         " CQ";
}

std::string info_value(MPI_Comm comm, const char* key) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm_get_info(comm, &info);
  std::array<char, 100> text{};
  int found = 0;
  MPI_Info_get(info, key, text.size() - 1, text.data(), &found);
  MPI_Info_free(&info);
  return text.data();
}

// The same count, from MPI_Comm_get_info, which must also name a device of the kernel's.
std::string own_count(const Handles& handles) {
  int queue_pairs = 0;
  for (const MPI_Comm handle : handles) {
    const std::string device = info_value(handle, "mpix_device");
    const std::string folder = "/sys/class/infiniband/" + device.substr(0, device.find(':'));
    if (device.empty() || access(folder.c_str(), F_OK) != 0) return "no device " + device;
    queue_pairs += std::stoi(info_value(handle, "mpix_queue_pairs"));
  }
  const std::size_t rails =
      handles.size() * (access("/sys/class/infiniband/rxe1", F_OK) == 0 ? 2 : 1);
  const std::string each = std::to_string(rails);
  return each + " UD, " + std::to_string(queue_pairs - rails) + " RC, " + each + " CQ";
}

void census(Handles& handles) {
  for (int round = 0; round < 5; ++round) {
    if (!pass_round(handles, 2)) say("wrong");
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const std::string held = kernel_count(), told = own_count(handles);
  say(held == told ? held : "the kernel's count differs from " + told);
  MPI_Barrier(MPI_COMM_WORLD);
  for (MPI_Comm& handle : handles) MPI_Comm_free(&handle);
  const std::string none = "0 UD, 0 RC, 0 CQ";
  std::string left;
  for (int i = 0; i < 50 && (left = kernel_count()) != none; ++i) usleep(100'000);
  say("freed: " + left);
}

void on_interrupt(int /*signal*/) { std::_Exit(EXIT_FAILURE); }

// Tells the provider, how many copies of libfabric the process has, and whether loading one has
// left the program's signal handler in place.
void fabric(Handles& handles) {
  if (!pass_round(handles, 1) || !pass_round(handles, 200'000)) return say("wrong");
  std::set<std::string> copies;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/libfabric.so") != std::string::npos) copies.insert(line.substr(line.find('/')));
  }
  const bool kept = std::signal(SIGINT, SIG_DFL) == on_interrupt;
  say("provider " + info_value(handles[0], "mpix_provider") + ", " + std::to_string(copies.size()) +
      " loaded, handlers " + (kept ? "kept" : "lost"));
}

// Rank 1 stays out of MPI for longer than MPIX_VERBS_TIMEOUT, which the caller makes 2 s.
void computing(Handles& handles) {
  bool right = true;
  if (rank_in(handles[0]) == 1) sleep(3);
  for (int i = 0; i < 500; ++i) {
    int value = i;
    const int code = rank_in(handles[0]) == 0
                         ? MPI_Send(&value, 1, MPI_INT, 1, 0, handles[0])
                         : MPI_Recv(&value, 1, MPI_INT, 0, 0, handles[0], MPI_STATUS_IGNORE);
    right = right && code == MPI_SUCCESS && value == i;
  }
  say(right ? "right" : "wrong");
}

int errors = 0;
void count_error(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++errors; }

void count_errors_of(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
}

// Process 1 stops altogether, until process 0 has given up on it.
void with_stopped_peer(Handles& handles, bool after_small_send) {
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
  if (rank_in(MPI_COMM_WORLD) == 1) {
    std::raise(SIGSTOP);
    return say("resumed");
  }
  const std::string has_stopped = "grep -q '^State:.T' /proc/" + std::to_string(pid) + "/status";
  while (std::system(has_stopped.c_str()) != 0) usleep(1000);
  count_errors_of(handles[0]);
  if (after_small_send) MPI_Send(&pid, 1, MPI_INT, 1, 0, handles[0]);
  const int code = after_small_send ? MPI_Probe(1, 0, handles[0], MPI_STATUS_IGNORE)
                                    : MPI_Ssend(&pid, 1, MPI_INT, 1, 0, handles[0]);
  kill(pid, SIGCONT);
  say(std::to_string(errors) + " error: " + string_of(code));
}

void stopped(Handles& handles) { with_stopped_peer(handles, false); }
void dropped(Handles& handles) { with_stopped_peer(handles, true); }

// Process 1 dies after one message, while process 0 waits for a second. Neither can finalize.
void killed(Handles& handles) {
  int value = 0;
  if (rank_in(MPI_COMM_WORLD) == 1) {
    MPI_Send(&value, 1, MPI_INT, 0, 0, handles[0]);
    MPI_Barrier(MPI_COMM_WORLD);
    std::_Exit(EXIT_SUCCESS);
  }
  count_errors_of(handles[0]);
  MPI_Recv(&value, 1, MPI_INT, 1, 0, handles[0], MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  const int code = MPI_Recv(&value, 1, MPI_INT, 1, 0, handles[0], MPI_STATUS_IGNORE);
  std::printf("%d error: %s\n", errors, string_of(code).c_str());
  std::fflush(stdout);
  std::_Exit(EXIT_SUCCESS);
}

// Rank 0 is in MPI_Finalize by the time that rank 1 asks for the data, which needs the sender.
void finalizing(Handles& handles) {
  constexpr int count = 20'000;
  static std::vector<int> numbers(2 * count, rank_in(handles[0]));
  if (rank_in(handles[0]) == 0) {
    MPI_Datatype strided = MPI_DATATYPE_NULL;
    MPI_Type_vector(count, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(numbers.data(), 1, strided, 1, 0, handles[0], &request);
    MPI_Request_free(&request);
    MPI_Type_free(&strided);
    return;
  }
  sleep(3);
  const int code = MPI_Recv(numbers.data(), count, MPI_INT, 0, 0, handles[0], MPI_STATUS_IGNORE);
  std::puts(code == MPI_SUCCESS && std::ranges::count(numbers, 0) == count ? "right" : "wrong");
}

// The last rank frees its endpoint, and only then do the others first send to it.
void freed(Handles& handles) {
  int size = 0;
  MPI_Comm_size(handles[0], &size);
  if (rank_in(handles.back()) == size - 1) {
    MPI_Comm_free(&handles.back());
    handles.pop_back();
    usleep(300'000);  // It closes in the background.
  }
  MPI_Barrier(MPI_COMM_WORLD);
  bool right = true;
  const std::vector<char> large(100'000);
  for (const MPI_Comm comm : handles) {
    MPI_Send(&size, 1, MPI_INT, size - 1, 0, comm);
    std::array<MPI_Request, 2> requests{};
    MPI_Issend(&size, 1, MPI_INT, size - 1, 0, comm, &requests[0]);
    MPI_Isend(large.data(), 100'000, MPI_CHAR, size - 1, 0, comm, &requests[1]);
    for (MPI_Request& request : requests) {
      MPI_Cancel(&request);
      MPI_Status status;
      int cancelled = 0;
      if (MPI_Wait(&request, &status) == MPI_SUCCESS) MPI_Test_cancelled(&status, &cancelled);
      right = right && cancelled != 0;
    }
  }
  say(right ? "cancelled" : "wrong");
}

// Rank 1 lives on, but its process has forgotten rank 0 by the time that this first sends to it.
void forgotten(Handles& handles) {
  const int rank = rank_in(handles[0]);
  MPI_Comm alone = MPI_COMM_NULL;
  // A group of one needs no message, so the two do not hear of each other.
  MPI_Group all = MPI_GROUP_NULL, own = MPI_GROUP_NULL;
  MPI_Comm_group(handles[0], &all);
  MPI_Group_incl(all, 1, &rank, &own);
  MPI_Comm_create_group(handles[0], own, 0, &alone);
  MPI_Group_free(&all);
  MPI_Group_free(&own);
  if (rank == 1) MPI_Comm_free(&handles[0]);
  MPI_Barrier(MPI_COMM_WORLD);
  int cancelled = 0;
  if (rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Issend(&rank, 1, MPI_INT, 1, 0, handles[0], &request);
    MPI_Cancel(&request);
    if (MPI_Wait(&request, &status) == MPI_SUCCESS) MPI_Test_cancelled(&status, &cancelled);
  }
  say(cancelled != 0 ? "cancelled" : "nothing");
  MPI_Comm_free(&alone);
}

// Rank 1 makes one new endpoint after another, which joins rank 0. The first messages between the
// two cross. Each rank has a thread.
void meetings(Handles& handles) {
  std::atomic<bool> right = true;
  const auto meet = [&](MPI_Comm comm) {
    const int rank = rank_in(comm);
    MPI_Comm alone = MPI_COMM_NULL;
    MPI_Comm_split(comm, rank, 0, &alone);
    for (int round = 0; round < 400; ++round) {
      MPI_Comm side = alone, joined = MPI_COMM_NULL;
      if (rank == 1) MPIX_Comm_create_endpoints(alone, 1, MPI_INFO_NULL, &side);
      MPI_Intercomm_create(side, 0, comm, 1 - rank, 0, &joined);
      int value = rank;
      MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, joined, MPI_STATUS_IGNORE);
      if (value != 1 - rank) right = false;
      MPI_Comm_free(&joined);
      if (rank == 1) MPI_Comm_free(&side);
    }
    MPI_Comm_free(&alone);
  };
  std::thread second(meet, handles.at(1));
  meet(handles[0]);
  second.join();
  say(right ? "right" : "wrong");
}

// The mean rate of a stream, in MiB/s.
double stream(MPI_Comm comm, int bytes, int window, int rounds) {
  const int peer = 1 - rank_in(comm);
  std::vector<char> buffer(window * bytes, static_cast<char>(peer));
  std::vector<MPI_Request> requests(window);
  std::vector<MPI_Status> statuses(window);
  double start = 0;
  for (int round = -1; round < rounds; ++round) {
    if (round == 0) start = MPI_Wtime();
    for (int i = 0; i < window; ++i) {
      if (peer == 1) MPI_Isend(&buffer[i * bytes], bytes, MPI_BYTE, peer, 0, comm, &requests[i]);
      if (peer == 0) MPI_Irecv(&buffer[i * bytes], bytes, MPI_BYTE, peer, 0, comm, &requests[i]);
    }
    MPI_Waitall(window, requests.data(), statuses.data());
    // A send that is copied completes before its data has arrived.
    if (round == -1 || round == rounds - 1) MPI_Barrier(comm);
  }
  const double rate = rounds * window * (bytes / 1048576.0) / (MPI_Wtime() - start);
  if (std::ranges::count(buffer, 1) != std::ssize(buffer)) MPI_Abort(comm, 1);
  return rate;
}

// Measures as perftest does: the median half round trip, and the rates at 64 KiB and 1 MiB.
void speed(Handles& handles) {
  MPI_Comm comm = handles[0];
  const int peer = 1 - rank_in(comm);
  std::vector<double> times(3000);
  for (std::size_t i = 0; i < times.size(); ++i) {
    times[i] = MPI_Wtime();
    std::size_t value = i;
    if (peer == 1) MPI_Send(&value, 8, MPI_BYTE, peer, 0, comm);
    MPI_Recv(&value, 8, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE);
    if (peer == 0) MPI_Send(&value, 8, MPI_BYTE, peer, 0, comm);
    if (value != i) MPI_Abort(comm, 1);
  }
  for (std::size_t i = 1; i < times.size(); ++i) times[i - 1] = (times[i] - times[i - 1]) / 2;
  times.pop_back();
  std::ranges::sort(times);

  const double copied = stream(comm, 64 << 10, 32, 16), read = stream(comm, 1 << 20, 8, 6);
  if (peer == 1)
    std::printf("%.2f us %.1f MiB/s %.1f MiB/s\n", times[times.size() / 2] * 1e6, copied, read);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::pair<std::string, void (*)(Handles&)>> jobs{
      {"ring", ring},       {"census", census},       {"computing", computing},
      {"stopped", stopped}, {"dropped", dropped},     {"finalizing", finalizing},
      {"freed", freed},     {"forgotten", forgotten}, {"speed", speed},
      {"fabric", fabric},   {"killed", killed},       {"meetings", meetings}};
  const auto job =
      std::ranges::find_if(jobs, [&](auto& each) { return argc == 3 && each.first == argv[1]; });
  if (job == jobs.end() || std::atoi(argv[2]) < 1) {
    std::fputs("usage: verbs_jobs JOB ENDPOINTS\njobs:", stderr);
    for (const auto& each : jobs) std::fprintf(stderr, " %s", each.first.c_str());
    std::fputs("\n", stderr);
    return 2;
  }
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::signal(SIGINT, on_interrupt);
  Handles handles(std::atoi(argv[2]));
  const int code = MPIX_Comm_create_endpoints(MPI_COMM_WORLD, static_cast<int>(handles.size()),
                                              MPI_INFO_NULL, handles.data());
  if (code == MPI_SUCCESS) {
    job->second(handles);
  } else {
    say(string_of(code));
  }
  return MPI_Finalize();
}
