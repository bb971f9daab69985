/* F4: while the endpoints write, a thread that knows no MPI keeps changing the gaps of their views.
 */
#include <fcntl.h>
#include <stdatomic.h>

#include "../file_validation.h"

enum { length = 100, rounds = 20 };

static atomic_int finished;

/* The last int of each row is in nobody's view. Each process looks after some of the rows. */
static void change_gaps(void) {
  const int descriptor = open(file_name, O_RDWR);
  for (int stamp = 0, last = 0; !last; ++stamp) {
    last = finished == count;
    for (int row = process; row < length; row += processes) {
      const off_t offset = (row * (total + 1) + total) * (off_t)sizeof(int);
      int found = 0;
      CHECK(pread(descriptor, &found, sizeof found, offset) >= 0 && found == stamp);
      CHECK(pwrite(descriptor, &(int){stamp + 1}, sizeof found, offset) == sizeof found);
    }
  }
  CHECK(close(descriptor) == 0);
}

static void work(int index) {
  if (index == count) {
    change_gaps();
    return;
  }
  MPI_File file = open_file(handles[index]);
  view_ints(file, first + index, total + 1);
  int data[length];
  for (int at = 0; at < length; ++at) data[at] = -1;
  for (int round = 0; round < rounds; ++round) {
    OK(MPI_File_write_at(file, 0, data, length, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at_all(file, 0, data, length, MPI_INT, MPI_STATUS_IGNORE));
  }
  OK(MPI_File_close(&file));
  ++finished;
}

int main(int argc, char** argv) {
  begin(argc, argv);
  create_file();
  create_handles();
  on_threads(count + 1, work);
  free_handles(count);
  delete_file();
  return end();
}
