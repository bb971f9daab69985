/* Shared libraries, linked and opened. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"

int unloads;
extern int common_variable;
int linked_count(int caller);

typedef int Count(int caller);

int shadowed(void) { return 1; }

static void linked_library(void) {
  for (int calls = 1; calls <= 3; ++calls) {
    CHECK(linked_count(rank) == calls);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  CHECK(dlsym(RTLD_DEFAULT, "linked_count") == (void*)linked_count);
  CHECK(dlsym(dlopen(NULL, RTLD_LAZY), "rank") == &rank);
  CHECK(dlsym(dlopen("liblinked.so", RTLD_LAZY), "linked_count") == (void*)linked_count);
  CHECK(((int (*)(void))dlsym(RTLD_NEXT, "shadowed"))() == 2);
  Dl_info info;
  CHECK(dladdr((void*)linked_count, &info) &&
        strcmp(basename(info.dli_fname), "liblinked.so") == 0);
}

/* The program's run path leads to it. */
static void opened_library(void) {
  CHECK(!dlopen("libabsent.so", RTLD_NOW) && strstr(dlerror(), "libabsent.so") && !dlerror());
  for (int round = 0; round < 3; ++round) {
    CHECK(!dlopen("libopened.so", RTLD_NOW | RTLD_NOLOAD));
    void* library = dlopen("libopened.so", RTLD_NOW);
    CHECK(library && library == dlopen("libopened.so", RTLD_LAZY) && dlclose(library) == 0);
    Count* count = (Count*)dlsym(library, "opened_count");
    CHECK(count(rank) == 1 && !dlsym(RTLD_DEFAULT, "opened_count") && dlerror());
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(count(rank) == 2 && unloads == round && dlclose(library) == 0 && unloads == round + 1);
  }
  CHECK(dlopen("libopened.so", RTLD_NOW | RTLD_GLOBAL));
  CHECK(((Count*)dlsym(RTLD_DEFAULT, "opened_count"))(rank) == 1);
}

/* The threads have started, so no static TLS can be set aside any more. */
static void uncopyable_library(void) {
  const int failures = sum_over(MPI_COMM_WORLD, !dlopen("libinitial_exec.so", RTLD_NOW));
  CHECK(failures > 0);
}

static int ranks_with_own_variable(void) {
  intptr_t first = (intptr_t)&common_variable;
  MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, MPI_COMM_WORLD);
  return sum_over(MPI_COMM_WORLD, rank == 0 || first != (intptr_t)&common_variable);
}

static void private_library(void) { CHECK(ranks_with_own_variable() == size); }
static void shared_library(void) { CHECK(ranks_with_own_variable() == 1); }

static void note_destruction(void* flag) { *(int*)flag = 1; }

static pthread_key_t last_key;

static void* set_last_key(void* flag) {
  CHECK(!pthread_getspecific(last_key) && pthread_setspecific(last_key, flag) == 0);
  return NULL;
}

static void keys(void) {
  for (int count = 0; count < 700; ++count) {
    CHECK(pthread_key_create(&last_key, note_destruction) == 0);
    CHECK(!pthread_getspecific(last_key));
  }
  int destroyed = 0;
  pthread_t thread;
  pthread_create(&thread, NULL, set_last_key, &destroyed);
  pthread_join(thread, NULL);
  CHECK(destroyed && !pthread_getspecific(last_key));
}

/* All ranks run the code in the library's own file. */
static void shared_code(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[4096] = "";
  uintptr_t start = 0, end = 0;
  while ((uintptr_t)linked_count - start >= end - start && fgets(line, sizeof line, maps)) {
    char* rest = NULL;
    start = strtoul(line, &rest, 16);
    end = strtoul(rest + 1, NULL, 16);
  }
  fclose(maps);
  CHECK(strstr(line, "/liblinked.so\n"));
}

const struct Case library_cases[] = {
    CASE(linked_library), CASE(opened_library), CASE(uncopyable_library), CASE(private_library),
    CASE(shared_library), CASE(keys),           CASE(shared_code),        {0}};
