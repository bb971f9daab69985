// <mpix/endpoints.hpp>, as C++11, on two processes. Built with OpenMP, and without for plain
// threads.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <mpix/endpoints.hpp>
#include <thread>
#include <type_traits>

#define CHECK(condition) check(condition, #condition, __LINE__)

namespace {

static_assert(!std::is_copy_constructible<mpix::Endpoints>::value, "it owns its handles");
static_assert(std::is_nothrow_move_constructible<mpix::Endpoints>::value, "it fits in a vector");

constexpr int limit = 8;  // the test sets MPIX_MAX_ENDPOINTS
int process = 0;

void check(bool holds, const char* condition, int line) {
  if (holds) return;
  std::fprintf(stderr, "process %d, line %d: %s is false\n", process, line, condition);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

template <class Action>
int class_thrown_by(Action action, const char* words = "") {
  try {
    action();
  } catch (const mpix::Error& error) {
    CHECK(std::strstr(error.what(), words) != nullptr);
    return error.error_class();
  }
  return MPI_SUCCESS;
}

int rank_in(MPI_Comm comm) {
  int rank = -1;
  return MPI_Comm_rank(comm, &rank) == MPI_SUCCESS ? rank : -1;
}

int sum_of_ranks(MPI_Comm comm) {
  int sum = rank_in(comm);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

// Each set takes the whole limit, so one that was not freed would fail the next.
void test_ownership() {
  { const mpix::Endpoints scoped(MPI_COMM_WORLD, limit); }
  mpix::Endpoints first(MPI_COMM_WORLD, limit);
  mpix::Endpoints second(std::move(first));
  first = mpix::Endpoints();
  CHECK(second.size() == limit && rank_in(second[1]) == process * limit + 1);
  CHECK(mpix::endpoint_rank(second[0], 1, 2) == limit + 2);
  const mpix::Origin origin = mpix::endpoint_origin(second[0], limit + 2);
  CHECK(origin.parent_rank == 1 && origin.index == 2);
  CHECK(class_thrown_by([&] { return mpix::endpoint_rank(second[0], 0, limit); }) == MPI_ERR_ARG);
  CHECK(class_thrown_by([] { return mpix::Endpoints(MPI_COMM_WORLD, 1); }, "MPIX_MAX_ENDPOINTS") ==
        MPIX_ERR_ENDPOINTS);
  second = mpix::Endpoints();
  CHECK(mpix::Endpoints(MPI_COMM_WORLD, process * limit).size() == process * limit);
  CHECK(class_thrown_by([] { return mpix::Endpoints(MPI_COMM_WORLD, -1); }) == MPI_ERR_ARG);
}

void test_plain_threads() {
  const mpix::Endpoints endpoints(MPI_COMM_WORLD, 2 + process);
  std::vector<std::thread> threads;
  for (MPI_Comm comm : endpoints) threads.emplace_back([comm] { CHECK(sum_of_ranks(comm) == 10); });
  for (std::thread& thread : threads) thread.join();
}

void test_attachment() {
  MPIX_Endpoint endpoints[2];
  MPIX_Endpoint_create(2, endpoints);
  std::thread other([&] {
    const mpix::Attachment attached(endpoints[1]);
    CHECK(sum_of_ranks(MPIX_COMM_TWORLD) == 6);
  });
  {
    const mpix::Attachment outer(endpoints[0]);
    { const mpix::Attachment inner(endpoints[0]); }
    CHECK(class_thrown_by([&] { const mpix::Attachment second(endpoints[1]); }) ==
          MPIX_ERR_ENDPOINTS);
    CHECK(sum_of_ranks(MPIX_COMM_TWORLD) == 6);
  }
  other.join();
  CHECK(rank_in(MPIX_COMM_TWORLD) == -1);
}

#ifdef _OPENMP
void test_teams(MPI_Comm parent, int sum) {
  const mpix::Endpoints endpoints(parent, 3);
  std::atomic<int> seen(0);
  const auto run = [&] {
    mpix::run_on_threads(endpoints, [&](MPI_Comm comm, int index) {
      const int rank = rank_in(comm);
      int total = -1;
      MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, comm);
      CHECK(comm == endpoints[index] && index == omp_get_thread_num() && total == sum);
      seen += 1 << index;
    });
  };
  // Only process 1 gets a team of one.
  omp_set_max_active_levels(process == 1 ? 0 : 1);
  CHECK(class_thrown_by(run, "2 fewer threads") == MPIX_ERR_ENDPOINTS && seen == 0);
  omp_set_max_active_levels(1);
  run();
  CHECK(seen == 7);
}

void test_openmp() {
  test_teams(MPI_COMM_WORLD, 15);
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - process, 0, &inter);
  test_teams(inter, 3);
  CHECK(mpix::Endpoints(inter, process).size() == 0);
  MPI_Comm_free(&inter);

  MPI_Comm threadcomm = MPI_COMM_NULL;
  MPIX_Threadcomm_init(MPI_COMM_WORLD, 3, &threadcomm);
#pragma omp parallel num_threads(3)
  {
    // The threads arrive in reverse, so the ranks must come from this OpenMP run-time.
    std::this_thread::sleep_for(std::chrono::milliseconds(20 * (2 - omp_get_thread_num())));
    MPIX_Threadcomm_start(threadcomm);
    CHECK(rank_in(threadcomm) == 3 * process + omp_get_thread_num());
    MPIX_Threadcomm_finish(threadcomm);
  }
  MPIX_Threadcomm_free(&threadcomm);
}
#endif

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF})
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  process = rank_in(MPI_COMM_WORLD);
  test_ownership();
  test_plain_threads();
#ifdef _OPENMP
  test_openmp();
#endif
  test_attachment();
  const mpix::Endpoints outlives_mpi(MPI_COMM_WORLD, 1);
  MPI_Finalize();
  std::puts("all passed");
}
