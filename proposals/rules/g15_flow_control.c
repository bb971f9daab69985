/* G15: a sender that outruns its receiver is slowed down, but never stopped for good. */
#include <stdatomic.h>
#include <unistd.h>

#include "../validation.h"

enum { words = 1000, messages = 2000 }; /* 16 MB */

static atomic_int sent;

static void body(int index) {
  long data[words] = {0};
  if (index == 0) {
    const double start = MPI_Wtime();
    for (data[0] = 0; data[0] < messages; ++data[0], ++sent)
      OK(MPI_Send(data, words, MPI_LONG, first + 1, 0, handles[0]));
    /* Unchecked, the last byte would have been buffered within a few milliseconds. */
    CHECK(MPI_Wtime() - start > 0.05);
    return;
  }
  while (sent < messages) usleep(1000);
  for (long number = 0; number < messages; ++number) {
    OK(MPI_Recv(data, words, MPI_LONG, first, 0, handles[1], MPI_STATUS_IGNORE));
    CHECK(data[0] == number);
  }
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_handles();
  on_threads(2, body);
  free_handles(count);
  return end();
}
