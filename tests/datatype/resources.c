/* Datatypes and reductions that once took far too much stack or heap. The argument names a case,
   which runs on eight endpoints of one process. */
#include <mpix/endpoints.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define CHECK(condition) check(condition, #condition)

enum { ranks = 8, mebibyte = 1 << 20, small_stack = 256 * 1024 };

static MPI_Datatype shared_type;
static int blocks;
static int* source;

static void check(int holds, const char* text) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", text);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static long peak_bytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

static int* counting(int count) {
  int* values = malloc(count * sizeof *values);
  for (int i = 0; i < count; ++i) values[i] = i;
  return values;
}

static int place_of(int block) { return 4 * block + block % 3; }
static int length_of(int block) { return 1 + block % 2; }

static void share(MPI_Datatype type) {
  MPI_Type_commit(&type);
  shared_type = type;
  source = counting(place_of(blocks));
}

static void make_deep_type(void) {
  MPI_Datatype inner = MPI_INT;
  for (blocks = 1; blocks < 10000; ++blocks) {
    MPI_Datatype outer;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, place_of(blocks) * 4L},
                           (MPI_Datatype[]){inner, MPI_INT}, &outer);
    if (blocks > 1) MPI_Type_free(&inner);
    inner = outer;
  }
  share(inner);
}

static void make_indexed_type(int equal) {
  blocks = 300000;
  int* places = counting(blocks);
  int* lengths = counting(blocks);
  for (int i = 0; i < blocks; ++i) {
    places[i] = place_of(i);
    lengths[i] = equal ? 1 : length_of(i);
  }
  MPI_Datatype type;
  MPI_Type_indexed(blocks, lengths, places, MPI_INT, &type);
  share(type);
  free(places);
  free(lengths);
}

/* Returns by how much the process's peak has risen. */
static long pack_shared_type(MPI_Comm comm) {
  int bytes, position = 0;
  MPI_Type_size(shared_type, &bytes);
  int* packed = counting(bytes / 4);
  MPI_Barrier(comm);
  const long before = peak_bytes();
  MPI_Barrier(comm);
  MPI_Pack(source, 1, shared_type, packed, bytes, &position, comm);
  const int equal = bytes == 4 * blocks;
  for (int block = 0, at = 0; block < blocks; at += equal ? 1 : length_of(block), ++block)
    CHECK(packed[at] == place_of(block));
  MPI_Barrier(comm);
  free(packed);
  return peak_bytes() - before;
}

static long churn(MPI_Comm comm, int rank, int uses) {
  int data[64] = {0}, packed[8];
  const long before = peak_bytes();
  MPI_Barrier(comm);
  for (int round = 0; rank < 2 && round < 100000; ++round) {
    MPI_Datatype row, padded, type;
    int position = 0;
    MPI_Type_vector(4, 1, 1 + round % 5, MPI_INT, &row);
    MPI_Type_create_resized(row, 0, 128, &padded);
    MPI_Type_free(&row);
    MPI_Type_contiguous(2, padded, &type);
    MPI_Type_free(&padded);
    MPI_Type_commit(&type);
    if (uses) MPI_Pack(data, 1, type, packed, sizeof packed, &position, comm);
    MPI_Type_free(&type);
  }
  MPI_Barrier(comm);
  return peak_bytes() - before;
}

/* In some runs MPICH 4.0.2 itself loses 64 bytes for each type that it commits. */
static void compare_churns(MPI_Comm comm, int rank) {
  const long of_base = churn(comm, rank, 0);
  CHECK(churn(comm, rank, 1) < of_base + 4L * mebibyte);
}

/* Rank 0 gets everything. */
static void lopsided_reduce_scatter(MPI_Comm comm, int rank) {
  const int counts[ranks] = {mebibyte};
  int* operand = counting(mebibyte);
  int* result = counting(mebibyte);
  MPI_Barrier(comm);
  const long before = peak_bytes();
  MPI_Barrier(comm);
  MPI_Reduce_scatter(operand, result, counts, MPI_INT, MPI_SUM, comm);
  CHECK(rank != 0 || result[1000] == 1000 * ranks);
  CHECK(peak_bytes() - before < 4L * mebibyte * (long)sizeof(int));
  free(operand);
  free(result);
}

static const char* name;
static int is(const char* wanted) { return strcmp(name, wanted) == 0; }

static void* run(void* handle) {
  const MPI_Comm comm = *(MPI_Comm*)handle;
  int rank;
  MPI_Comm_rank(comm, &rank);
  if (is("deep")) pack_shared_type(comm);
  /* What is kept, the base's answer of 8 bytes for each block, and room for the threads' heaps. */
  if (is("equal-blocks")) CHECK(pack_shared_type(comm) < (8 + 8L) * blocks + 4L * mebibyte);
  if (is("unequal-blocks")) CHECK(pack_shared_type(comm) < (64 + 8L) * blocks + 4L * mebibyte);
  if (is("churn")) compare_churns(comm, rank);
  if (is("lopsided")) lopsided_reduce_scatter(comm, rank);
  MPI_Comm_free(handle);
  return NULL;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  name = argv[1];
  if (is("deep")) make_deep_type();
  if (is("equal-blocks") || is("unequal-blocks")) make_indexed_type(is("equal-blocks"));
  MPI_Comm handles[ranks];
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, ranks, MPI_INFO_NULL, handles);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, small_stack);
  pthread_t threads[ranks];
  for (int i = 0; i < ranks; ++i)
    CHECK(pthread_create(&threads[i], &attributes, run, &handles[i]) == 0);
  for (int i = 0; i < ranks; ++i) pthread_join(threads[i], NULL);
  if (source != NULL) MPI_Type_free(&shared_type);
  free(source);
  return MPI_Finalize();
}
