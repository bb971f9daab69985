// Makes each call of the library on an endpoint: once with good arguments, which must succeed, and
// then with one bad argument at a time, which must give an error class.
//
// usage: mpix_bad_arguments [PATTERNS]     such as "Group_* Comm_dup"
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <future>

#include "tests/arguments/scene.hpp"

namespace {

// They start or end something for the whole process.
constexpr const char* not_made = "Abort Init Init_thread Finalize Endpoint_* Thread_*";
// They work on objects that are never an endpoint's.
constexpr const char* base_objects = "MPI_Session";
// No scene suits these, or they return no code, so only the bad arguments are tried.
constexpr const char* no_good_call =
    "Threadcomm_* Buffer_* Comm_call_errhandler Win_call_errhandler Request_is_complete "
    "Remove_error_*";
// Both endpoints make these, with the same mistake.
constexpr const char* for_two = "Intercomm_*";

constexpr unsigned seconds_for_a_call = 30;
std::array<char, 200> under_way;

void on_signal(int number) {
  dprintf(STDERR_FILENO, "%s: %s\n", under_way.data(), number == SIGALRM ? "hangs" : "crashes");
  _exit(EXIT_FAILURE);
}

Side side_of(int index, MPI_Comm both) {
  Side side{index, both, MPI_COMM_NULL, MPI_COMM_NULL};
  MPI_Comm_split(both, index, 0, &side.alone);
  MPI_Intercomm_create(side.alone, 0, both, 1 - index, 0, &side.inter);
  return side;
}

std::array<Side, 2> make_sides() {
  std::array<MPI_Comm, 2> handles{};
  MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, handles.data());
  auto second = std::async(std::launch::async, side_of, 1, handles[1]);
  return {side_of(0, handles[0]), second.get()};
}

int class_from(const Call& call, const Mistake* mistake, const std::array<Side, 2>& sides) {
  std::snprintf(under_way.data(), under_way.size(), "%s with %s", call.name.c_str(),
                mistake != nullptr ? mistake->description.c_str() : "good arguments");
  alarm(seconds_for_a_call);
  const auto play = [&](int side) { return Scene(call, sides[side]).play(mistake); };
  std::future<int> partner;
  if (call.named(for_two)) partner = std::async(std::launch::async, play, 1);
  int error_class = MPI_SUCCESS;
  MPI_Error_class(play(0), &error_class);
  return error_class;
}

bool is_left_out(const Call& call) {
  return call.named(not_made) || (!call.takes("MPI_Comm") && call.takes(base_objects)) ||
         call.named("*_toint T_* *_port *ublish_name Lookup_name");
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  MPI_Init(&argc, &argv);
  for (const MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF})
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (const int number : {SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGABRT})
    std::signal(number, on_signal);
  const std::array<Side, 2> sides = make_sides();
  static std::array<char, 1 << 16> send_buffer;
  MPI_Buffer_attach(send_buffer.data(), send_buffer.size());

  int calls = 0;
  int mistakes = 0;
  int failures = 0;
  const auto complain = [&](int error_class) {
    std::printf("%s: gives class %d\n", under_way.data(), error_class);
    ++failures;
  };
  for (const Call& call : all_calls()) {
    if (argc > 1 && !call.named(argv[1])) continue;
    if (is_left_out(call)) {
      std::printf("skipped: %s\n", call.name.c_str());
      continue;
    }
    ++calls;
    if (!call.named(no_good_call)) {
      const int found = class_from(call, nullptr, sides);
      if (found != MPI_SUCCESS && found != MPI_ERR_UNSUPPORTED_OPERATION) complain(found);
    }
    for (const Mistake& mistake : mistakes_for(call)) {
      ++mistakes;
      const int found = class_from(call, &mistake, sides);
      if (found == MPI_SUCCESS || found == MPI_ERR_INTERN || found == MPI_ERR_NO_MEM)
        complain(found);
    }
  }
  std::printf("%d calls, %d bad arguments, %d failures\n", calls, mistakes, failures);
  std::snprintf(under_way.data(), under_way.size(), "MPI_Finalize");
  MPI_Finalize();
  const int least = MPI_VERSION >= 4 ? 300 : 280;
  return failures == 0 && calls > (argc > 1 ? 0 : least) ? EXIT_SUCCESS : EXIT_FAILURE;
}
