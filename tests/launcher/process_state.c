/* What the kernel and the C library keep for each process, and mpix-run for each rank. */
#include <fcntl.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <wchar.h>

#include "cases.h"

static void meet(void) { MPI_Barrier(MPI_COMM_WORLD); }

static const char* numbered(const char* format) {
  static char text[256];
  snprintf(text, sizeof text, format, rank, rank);
  return text;
}

static int holds(const char* path, const char* wanted) {
  char text[256] = "";
  FILE* file = fopen(path, "r");
  CHECK(file && fread(text, 1, sizeof text - 1, file) < sizeof text && fclose(file) == 0);
  return strcmp(text, wanted) == 0;
}

static void make_file(char path[static 32]) {
  snprintf(path, 32, "/tmp/mpix-case-XXXXXX");
  CHECK(close(mkstemp(path)) == 0);
}

static void redirection(void) {
  char path[32];
  make_file(path);
  const int saved = dup(STDOUT_FILENO);
  CHECK(freopen(path, "w", stdout) == stdout && fileno(stdout) == STDOUT_FILENO);
  meet();
  printf("%d", rank);
  puts(" a");
  wprintf(L"%ls", L"b");
  fflush(stdout);
  CHECK(write(STDOUT_FILENO, "c", 1) == 1 && system("printf d") == 0);
  const pid_t child = fork();
  if (child == 0) execlp("printf", "printf", "e", NULL);
  CHECK(wait(NULL) == child);
  meet();
  CHECK(dup2(saved, STDOUT_FILENO) == STDOUT_FILENO && holds(path, numbered("%d a\nbcde")));

  int read_back = -1;
  CHECK(freopen(path, "r", stdin));
  meet();
  CHECK(getchar() == '0' + rank && scanf(" %x", &read_back) == 1 && read_back == 0xa);

  CHECK(close(STDERR_FILENO) == 0 && open(path, O_WRONLY | O_TRUNC) == STDERR_FILENO);
  meet();
  fprintf(stderr, "%d", rank);
  const int right = holds(path, numbered("%d"));
  dup2(saved, STDERR_FILENO);
  CHECK(right && unlink(path) == 0);
}

/* A child of rank 0's must not write what the others have buffered. */
static void buffers_and_fork(void) {
  char path[32];
  make_file(path);
  FILE* file = fopen(path, "w");
  if (rank != 0) fputs("once", file);
  meet();
  if (rank == 0 && fork() == 0) exit(0);
  CHECK((wait(NULL) > 0) == (rank == 0));
  meet();
  CHECK(fclose(file) == 0 && holds(path, rank != 0 ? "once" : "") && unlink(path) == 0);
}

/* Rank 0 must still be heard. */
static void silence(void) {
  if (rank == 1) CHECK(fclose(stdout) == 0);
  if (rank == 2) CHECK(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
  if (rank == 3) stdout = fopen("/dev/null", "w");
  if (rank != 0) puts("a silenced rank was heard");
}

static void pieces(void) {
  for (int piece = 0; piece < 3; ++piece) {
    printf("%d", rank);
    fflush(stdout);
    meet();
  }
  puts(" ends");
}

static void last_words(void) {
  if (rank != 1) return;
  fputs("an unfinished line", stderr);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  abort();
}

static void* directory_of_thread(void* result) { return getcwd(result, PATH_MAX); }

static void directory(void) {
  char own[] = "/tmp/mpix-case-XXXXXX", seen[PATH_MAX];
  CHECK(mkdtemp(own) && chdir(own) == 0);
  meet();
  pthread_t thread;
  pthread_create(&thread, NULL, directory_of_thread, seen);
  pthread_join(thread, NULL);
  CHECK(strcmp(basename(seen), basename(own)) == 0 && rmdir(own) == 0);
}

static void environment(void) {
  setenv("OWN", numbered("rank%d"), 1);
  if (rank % 2 == 1) unsetenv("UCX_TLS");
  meet();
  CHECK(strcmp(getenv("OWN"), numbered("rank%d")) == 0 && (getenv("UCX_TLS") == NULL) == rank % 2);
  int entries = 0;
  for (char** entry = environ; *entry; ++entry) entries += strncmp(*entry, "OWN=", 4) == 0;
  char line[32] = "";
  FILE* child = popen("printf $OWN; exit 3", "r");
  CHECK(fgets(line, sizeof line, child) && WEXITSTATUS(pclose(child)) == 3);
  CHECK(entries == 1 && strcmp(line, numbered("rank%d")) == 0);
  char program[PATH_MAX] = "";
  CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
  CHECK(strcmp(basename(program), "mpix_launcher_cases") == 0);
}

static void calendar(void) {
  setenv("TZ", numbered("ZONE-%d"), 1);
  const time_t time = (time_t)rank * 60;
  const struct tm* parts = localtime(&time);
  CHECK(setlocale(LC_CTYPE, rank % 2 == 1 ? "C.UTF-8" : "C"));
  meet();
  CHECK(parts->tm_hour == rank && parts->tm_min == rank);
  CHECK((strcmp(nl_langinfo(CODESET), "UTF-8") == 0) == rank % 2);
  CHECK((strcmp(setlocale(LC_ALL, NULL), "C") != 0) == rank % 2);
}

static double seconds_of(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void* work(void* unused) {
  while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < 0.05) continue;
  return unused;
}

static void processor_time(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
  meet();
  const double before = seconds_of(CLOCK_THREAD_CPUTIME_ID);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  const double answers[] = {(double)clock() / CLOCKS_PER_SEC, seconds_of(CLOCK_PROCESS_CPUTIME_ID),
                            (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                                1e-6 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec)};
  const double after = seconds_of(CLOCK_THREAD_CPUTIME_ID);
  for (int index = 0; index < 3; ++index)
    CHECK(answers[index] > before + 0.049 && answers[index] < after + 0.099);
}

/* Under OMP_PROC_BIND, with two ranks. */
static void places(void) {
  cpu_set_t used;
  CPU_ZERO(&used);
#pragma omp parallel num_threads(2)
  {
    cpu_set_t own;
    sched_getaffinity(0, sizeof own, &own);
#pragma omp critical
    CPU_OR(&used, &used, &own);
  }
  MPI_Allreduce(MPI_IN_PLACE, &used, sizeof used, MPI_BYTE, MPI_BAND, MPI_COMM_WORLD);
  if (omp_get_num_places() < 2) puts("SKIPPED: there is only one core");
  CHECK(CPU_COUNT(&used) == 0);
}

static void record_locks(void) {
  char path[32];
  if (rank == 0) make_file(path);
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
  const int file = open(path, O_RDWR);
  CHECK(sum_over(MPI_COMM_WORLD, lockf(file, F_TLOCK, 0) == 0) == 1);
  if (rank == 0) unlink(path);
}

static void file_named_after_process(void) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/mpix-case-%d", getpid());
  FILE* file = fopen(path, "w");
  meet();
  fclose(file);
  unlink(path);
}

static void replaced(void) {
  if (rank == 1) execlp("true", "true", NULL);
}

const struct Case process_state_cases[] = {CASE(redirection),
                                           CASE(silence),
                                           CASE(pieces),
                                           CASE(last_words),
                                           CASE(directory),
                                           CASE(environment),
                                           CASE(calendar),
                                           CASE(processor_time),
                                           CASE(places),
                                           CASE(record_locks),
                                           CASE(file_named_after_process),
                                           CASE(replaced),
                                           CASE(buffers_and_fork),
                                           {0}};
