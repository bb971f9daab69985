/* What the cases of the launcher's test program share. */
#ifndef TESTS_LAUNCHER_CASES_H
#define TESTS_LAUNCHER_CASES_H

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHECK(condition) \
  if (!(condition))      \
  fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), _exit(99)

struct Case {
  const char* name;
  void (*run)(void);
};

#define CASE(name) \
  { #name, name }

/* Each list ends with a null name. */
extern const struct Case mpi_state_cases[], process_state_cases[], signal_cases[], library_cases[],
    object_cases[];

extern int rank, size;

int rank_in(MPI_Comm comm);
int sum_over(MPI_Comm comm, int value);
int class_of(int code);

/* These run without MPI_Init. */
int use_only_session(int finalize);

#ifdef __cplusplus
}
#endif

#endif
