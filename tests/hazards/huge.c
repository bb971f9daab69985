/* Messages, puts and gets beyond 31 and 32 bits of size, from the first rank to the last. */
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include "../harness/large_counts.h"
#include "job.h"

enum { block = 1 << 20 };

/* Differs between transfers, and between places that are a power of two apart. */
static unsigned char byte_at(MPI_Count place, int salt) {
  return 1 + (place + place / block + salt) % 251;
}

/* The last bytes, and about one of every 16 pages, carry the pattern. */
static MPI_Count next_mark(MPI_Count at, MPI_Count bytes) {
  return at + (at < bytes - 70000 ? 65539 : 1);
}

static void transfer(MPI_Comm comm, int rank, unsigned char* buffer, MPI_Count bytes,
                     int by_datatype) {
  const int sends = rank == 0, peer = 1 - rank, salt = (int)(bytes % 7) * 2 + by_datatype;
  for (MPI_Count at = 0; at < bytes; at = next_mark(at, bytes))
    buffer[at] = sends ? byte_at(at, salt) : 0;
  buffer[bytes] = sends;
  MPI_Datatype blocks, whole;
  MPI_Type_contiguous(block, MPI_BYTE, &blocks);
  MPI_Type_create_struct(2, (int[]){bytes / block, bytes % block},
                         (MPI_Aint[]){0, bytes / block * block}, (MPI_Datatype[]){blocks, MPI_BYTE},
                         &whole);
  MPI_Type_commit(&whole);
  if (sends) {
    by_datatype ? MPI_Send(buffer, 1, whole, peer, 0, comm)
                : MPI_Send_c(buffer, bytes, MPI_BYTE, peer, 0, comm);
  } else {
    MPI_Status status;
    MPI_Count count = 0;
    by_datatype ? MPI_Recv(buffer, 1, whole, peer, 0, comm, &status)
                : MPI_Recv_c(buffer, bytes, MPI_BYTE, peer, 0, comm, &status);
    MPI_Get_elements_x(&status, MPI_BYTE, &count);
    CHECK(count == bytes && buffer[bytes] == 0);
    for (MPI_Count at = 0; at < bytes; at = next_mark(at, bytes))
      CHECK(buffer[at] == byte_at(at, salt));
  }
  MPI_Type_free(&whole);
  MPI_Type_free(&blocks);
}

/* Rank 0 puts, and rank 1 gets the same bytes back from it. */
static void put_and_get(MPI_Comm comm, int rank, unsigned char* buffer, MPI_Count bytes) {
  MPI_Win window;
  MPI_Win_create_c(buffer, bytes, 1, MPI_INFO_NULL, comm, &window);
  for (int salt = 0; salt < 2; ++salt) {
    for (MPI_Count at = 0; at < bytes; at = next_mark(at, bytes))
      buffer[at] = rank == 0 ? byte_at(at, salt) : 0;
    MPI_Win_fence(0, window);
    if (rank == 0 && salt == 0) MPI_Put_c(buffer, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
    if (rank == 1 && salt == 1) MPI_Get_c(buffer, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    for (MPI_Count at = 0; at < bytes; at = next_mark(at, bytes))
      CHECK(buffer[at] == byte_at(at, salt));
  }
  MPI_Win_free(&window);
}

static void transfer_all(MPI_Comm comm, int rank, int size) {
  const MPI_Count most = (INT64_C(4) << 30) + 1;
  unsigned char* buffer =
      mmap(NULL, most + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(size == 2 && buffer != MAP_FAILED);
  /* Otherwise page faults take most of the time. */
  madvise(buffer, most, MADV_HUGEPAGE);
  /* Without large counts, only a datatype can describe so many bytes. */
  for (int by_datatype = MPI_VERSION < 4; by_datatype < 2; ++by_datatype) {
    transfer(comm, rank, buffer, (INT64_C(2) << 30) + 100, by_datatype);
    transfer(comm, rank, buffer, most, by_datatype);
  }
  if (MPI_VERSION >= 4) put_and_get(comm, rank, buffer, most);
  munmap(buffer, most + 1);
}

int main(void) {
  begin();
  on_new_endpoints(2 / processes, transfer_all);
  return MPI_Finalize();
}
