/* S3: a process that is confined to one core is advised one endpoint. */
#define _GNU_SOURCE
#include <sched.h>

#include "../validation.h"

int main(int argc, char** argv) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  begin(argc, argv);
  CHECK(attribute(MPI_COMM_WORLD, MPIX_ENDPOINTS_ADVISED) == 1);
  return end();
}
