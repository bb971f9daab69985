/* Conjugate gradients for the Poisson equation on the unit cube, with a 7-point stencil.

     mpiexec -n 4 poisson                   four processes
     mpiexec -n 2 poisson -e 2 -n 96        four OpenMP threads as ranks, on 96^3 points
     mpiexec -n 2 poisson -t 2              for comparison, two threads that share each rank
     mpiexec -n 4 poisson -i 50 -w state    stop after 50 iterations, and write a checkpoint
     mpiexec -n 1 poisson -e 3 -r state     go on from it, on any number of ranks

   solve() is ordinary MPI code that takes a communicator. It knows nothing of endpoints. Threads
   that share a rank are another matter: they need address_of() and allreduce(). */
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <mpix/endpoints.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double residual_reduction = 1e-10;
static const double accepted_error = 1e-8;

typedef struct {
  int points;
  int last_iteration;
  int sharers;                      /* How many threads share each rank. */
  const char *restart, *checkpoint; /* The files to start from and to write, or null. */
} Options;

/* A rank's planes of the grid. Its vectors have one more layer of points all round: zeros at the
   cube's surface, and elsewhere a halo, which is a copy of the neighbour's nearest plane. */
typedef struct {
  MPI_Comm comm;
  int number, count; /* Of the slab, and of all slabs. */
  int sharers;
  int points; /* Along an edge of the cube, without the surface. */
  int first_plane, planes;
  long row, plane; /* Strides. */
  int repeatable;  /* Whether sums must round alike on any number of ranks. */
} Slab;

/* All that an iteration needs from the one before it. */
typedef struct {
  int iterations;
  double goal, norm, previous_norm;
  double *estimate, *residual, *direction;
} State;

static Slab make_slab(MPI_Comm comm, int number, int count, int sharers, int points) {
  const int first_plane = number * points / count;
  return (Slab){.comm = comm,
                .number = number,
                .count = count,
                .sharers = sharers,
                .points = points,
                .first_plane = first_plane,
                .planes = (number + 1) * points / count - first_plane,
                .row = points + 2,
                .plane = (long)(points + 2) * (points + 2)};
}

static double* make_vector(const Slab* slab) {
  double* vector = calloc(slab->plane * (slab->planes + 2), sizeof(double));
  if (!vector) {
    fprintf(stderr, "poisson: not enough memory for %d^3 points\n", slab->points);
    MPI_Abort(slab->comm, EXIT_FAILURE);
  }
  return vector;
}

/* The end of the rank's own planes, which start at slab->plane. */
static long own_end(const Slab* slab) { return slab->plane * (slab->planes + 1); }

/* The solution is u = b(x) b(y) b(z) with this b. The stencil is exact for it, so that any error
   is the solver's or a message's. */
static double bump(const Slab* slab, int index) {
  const double position = index / (slab->points + 1.0);
  return 4 * position * (1 - position);
}

static void set_problem(const Slab* slab, double* solution, double* source) {
  const double spacing = 1 / (slab->points + 1.0);
  for (int z = 1; z <= slab->planes; ++z) {
    for (int y = 1; y <= slab->points; ++y) {
      for (int x = 1; x <= slab->points; ++x) {
        const double bx = bump(slab, x), by = bump(slab, y), bz = bump(slab, slab->first_plane + z);
        const long at = z * slab->plane + y * slab->row + x;
        solution[at] = bx * by * bz;
        source[at] = 8 * (by * bz + bx * bz + bx * by) * spacing * spacing;
      }
    }
  }
}

/* The rank that holds a slab, and the tags of its halos: this for the lower, and the next. */
typedef struct {
  int rank, tag;
} Address;

static Address address_of(const Slab* slab, int number) {
  if (number < 0 || number == slab->count) return (Address){MPI_PROC_NULL, 0};
  return (Address){number / slab->sharers, 2 * (number % slab->sharers)};
}

static void exchange_halos(const Slab* slab, double* vector) {
  const int count = (int)slab->plane;
  const int tag = address_of(slab, slab->number).tag;
  const Address below = address_of(slab, slab->number - 1);
  const Address above = address_of(slab, slab->number + 1);
  double* top = vector + slab->plane * slab->planes;
  MPI_Request requests[4];
  MPI_Status statuses[4];
  MPI_Irecv(vector, count, MPI_DOUBLE, below.rank, tag, slab->comm, &requests[0]);
  MPI_Irecv(top + count, count, MPI_DOUBLE, above.rank, tag + 1, slab->comm, &requests[1]);
  MPI_Isend(vector + count, count, MPI_DOUBLE, below.rank, below.tag + 1, slab->comm, &requests[2]);
  MPI_Isend(top, count, MPI_DOUBLE, above.rank, above.tag, slab->comm, &requests[3]);
  MPI_Waitall(4, requests, statuses);
}

/* Over all slabs. Of the threads that share a rank, only one may take part in a collective. */
static double allreduce(const Slab* slab, double value, MPI_Op op) {
  static double values[4096], result;
  if (slab->sharers == 1) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, slab->comm);
    return value;
  }
  values[omp_get_thread_num()] = value;
#pragma omp barrier
#pragma omp single
  {
    for (int i = 1; i < slab->sharers; ++i) MPI_Reduce_local(&values[i], values, 1, MPI_DOUBLE, op);
    MPI_Allreduce(values, &result, 1, MPI_DOUBLE, op, slab->comm);
  }
  return result;
}

static void apply_stencil(const Slab* slab, double* in, double* restrict out) {
  const long row = slab->row, plane = slab->plane;
  exchange_halos(slab, in);
  for (int z = 1; z <= slab->planes; ++z) {
    for (int y = 1; y <= slab->points; ++y) {
      const long first = z * plane + y * row + 1;
      for (long at = first; at < first + slab->points; ++at) {
        out[at] = 6 * in[at] - in[at - 1] - in[at + 1] - in[at - row] - in[at + row] -
                  in[at - plane] - in[at + plane];
      }
    }
  }
}

/* Each plane has its own sum, to which the other ranks add only zeros. */
static double repeatable_dot(const Slab* slab, const double* left, const double* right) {
  double sums[slab->points], sum = 0;
  memset(sums, 0, sizeof sums);
  for (long at = slab->plane; at < own_end(slab); ++at) {
    sums[slab->first_plane + at / slab->plane - 1] += left[at] * right[at];
  }
  MPI_Allreduce(MPI_IN_PLACE, sums, slab->points, MPI_DOUBLE, MPI_SUM, slab->comm);
  for (int z = 0; z < slab->points; ++z) sum += sums[z];
  return sum;
}

static double dot(const Slab* slab, const double* left, const double* right) {
  if (slab->repeatable) return repeatable_dot(slab, left, right);
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (long at = slab->plane; at < own_end(slab); ++at) sum += left[at] * right[at];
  return allreduce(slab, sum, MPI_SUM);
}

static void conjugate_gradients(const Slab* slab, State* state, int last_iteration) {
  double *estimate = state->estimate, *residual = state->residual, *direction = state->direction;
  double* image = make_vector(slab);
  for (; state->norm > state->goal && state->iterations < last_iteration; ++state->iterations) {
    const double turn = state->norm / state->previous_norm;
    for (long at = slab->plane; at < own_end(slab); ++at) {
      direction[at] = residual[at] + turn * direction[at];
    }
    apply_stencil(slab, direction, image);
    const double step = state->norm / dot(slab, direction, image);
    for (long at = slab->plane; at < own_end(slab); ++at) {
      estimate[at] += step * direction[at];
      residual[at] -= step * image[at];
    }
    state->previous_norm = state->norm;
    state->norm = dot(slab, residual, residual);
  }
  free(image);
}

/* Files return their errors, and a collective call fails on all ranks. */
static int succeeded(const Slab* slab, int code) {
  if (code != MPI_SUCCESS && slab->first_plane == 0) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    fprintf(stderr, "poisson: %s\n", text);
  }
  return code == MPI_SUCCESS;
}

/* A checkpoint holds doubles in external32: a header, and then the three vectors as whole cubes. */
enum { header_length = 5, vectors = 3, double_bytes = 8 };

static int move_vectors(const Slab* slab, const State* state, MPI_File file, int writing) {
  const int points = slab->points;
  const int cube[] = {points, points, points}, own[] = {slab->planes, points, points};
  const int padded[] = {slab->planes + 2, points + 2, points + 2};
  const int start_in_cube[] = {slab->first_plane, 0, 0}, corner[] = {0, 0, 0};
  MPI_Datatype in_file, in_memory;
  MPI_Type_create_subarray(3, cube, own, start_in_cube, MPI_ORDER_C, MPI_DOUBLE, &in_file);
  MPI_Type_create_subarray(3, padded, own, corner, MPI_ORDER_C, MPI_DOUBLE, &in_memory);
  MPI_Type_commit(&in_file);
  MPI_Type_commit(&in_memory);
  int code = MPI_File_set_view(file, (MPI_Offset)header_length * double_bytes, MPI_DOUBLE, in_file,
                               "external32", MPI_INFO_NULL);
  double* const all[vectors] = {state->estimate, state->residual, state->direction};
  for (int index = 0; index < vectors && code == MPI_SUCCESS; ++index) {
    /* MPICH 4.0 overruns its buffer for external32 unless a type's data starts at its origin. */
    double* first = all[index] + slab->plane + slab->row + 1;
    code = writing ? MPI_File_write_all(file, first, 1, in_memory, MPI_STATUS_IGNORE)
                   : MPI_File_read_all(file, first, 1, in_memory, MPI_STATUS_IGNORE);
  }
  MPI_Type_free(&in_memory);
  MPI_Type_free(&in_file);
  return succeeded(slab, code);
}

static MPI_Offset checkpoint_bytes(int points) {
  return (header_length + (MPI_Offset)vectors * points * points * points) * double_bytes;
}

static int view_header(const Slab* slab, MPI_File file) {
  return succeeded(slab,
                   MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "external32", MPI_INFO_NULL));
}

/* An older checkpoint is replaced only by a complete one. */
static int write_checkpoint(const Slab* slab, const State* state, const char* name) {
  const double header[header_length] = {slab->points, state->iterations, state->goal, state->norm,
                                        state->previous_norm};
  const int leads = slab->first_plane == 0;
  char draft[strlen(name) + sizeof ".part"];
  snprintf(draft, sizeof draft, "%s.part", name);
  MPI_File file;
  const int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
  if (!succeeded(slab, MPI_File_open(slab->comm, draft, mode, MPI_INFO_NULL, &file))) return 0;
  int good = succeeded(slab, MPI_File_set_size(file, checkpoint_bytes(slab->points))) &&
             view_header(slab, file) &&
             succeeded(slab, MPI_File_write_all(file, header, leads ? header_length : 0, MPI_DOUBLE,
                                                MPI_STATUS_IGNORE)) &&
             move_vectors(slab, state, file, 1) && succeeded(slab, MPI_File_sync(file));
  good &= succeeded(slab, MPI_File_close(&file));
  if (good && leads && rename(draft, name) != 0) {
    perror(name);
    good = 0;
  }
  MPI_Bcast(&good, 1, MPI_INT, 0, slab->comm);
  return good;
}

static int read_checkpoint(const Slab* slab, State* state, const char* name) {
  MPI_File file;
  if (!succeeded(slab, MPI_File_open(slab->comm, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file)))
    return 0;
  double header[header_length] = {0};
  MPI_Offset bytes = 0;
  MPI_File_get_size(file, &bytes);
  int good =
      view_header(slab, file) && succeeded(slab, MPI_File_read_all(file, header, header_length,
                                                                   MPI_DOUBLE, MPI_STATUS_IGNORE));
  if (good && (header[0] != slab->points || bytes != checkpoint_bytes(slab->points))) {
    if (slab->first_plane == 0)
      fprintf(stderr, "poisson: %s is no checkpoint of %d^3 points\n", name, slab->points);
    good = 0;
  }
  if (good) {
    state->iterations = (int)header[1];
    state->goal = header[2];
    state->norm = header[3];
    state->previous_norm = header[4];
    good = move_vectors(slab, state, file, 0);
  }
  MPI_File_close(&file);
  return good;
}

static double largest_error(const Slab* slab, const double* estimate, const double* solution) {
  double error = 0;
  for (long at = slab->plane; at < own_end(slab); ++at) {
    error = fmax(error, isnan(estimate[at]) ? INFINITY : fabs(estimate[at] - solution[at]));
  }
  return allreduce(slab, error, MPI_MAX);
}

/* Returns whether the answer is right, or the solver was told to stop before it had one. */
static int iterate(const Slab* slab, State* state, const double* solution, const Options* options,
                   const char* kind_of_rank) {
  const int most = 20 * slab->points;
  const int may_stop = options->last_iteration < most;
  allreduce(slab, 0, MPI_SUM); /* All start together. */
  const double start = MPI_Wtime();
  conjugate_gradients(slab, state, may_stop ? options->last_iteration : most);
  const double seconds = MPI_Wtime() - start;
  const double error = largest_error(slab, state->estimate, solution);
  const int stopped = may_stop && state->norm > state->goal;
  const int right = stopped || error < accepted_error;
  if (slab->first_plane == 0) {
    printf("%d^3 points on %d %s: %d iterations, error %.1e (%s), %.5f s\n", slab->points,
           slab->count, kind_of_rank, state->iterations, error,
           stopped ? "stopped"
           : right ? "ok"
                   : "WRONG",
           seconds);
  }
  return right;
}

/* Returns whether all went well. */
static int solve(MPI_Comm comm, const Options* options, const char* kind_of_rank) {
  int rank, size;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  const int sharers = options->sharers, count = size * sharers;
  const int number = rank * sharers + omp_get_thread_num() % sharers;
  if (count > options->points) {
    if (number == 0)
      fprintf(stderr, "poisson: %d %s need -n %d or more\n", count, kind_of_rank, count);
    return 0;
  }
  Slab slab = make_slab(comm, number, count, sharers, options->points);
  slab.repeatable = options->restart || options->checkpoint;
  double* solution = make_vector(&slab);
  State state = {.estimate = make_vector(&slab),
                 .residual = make_vector(&slab),
                 .direction = make_vector(&slab)};
  set_problem(&slab, solution, state.residual);
  state.norm = state.previous_norm = dot(&slab, state.residual, state.residual);
  state.goal = state.norm * residual_reduction * residual_reduction;

  const int right = (!options->restart || read_checkpoint(&slab, &state, options->restart)) &&
                    iterate(&slab, &state, solution, options, kind_of_rank) &&
                    (!options->checkpoint || write_checkpoint(&slab, &state, options->checkpoint));
  free(state.direction);
  free(state.residual);
  free(state.estimate);
  free(solution);
  return right;
}

/* A slab without a thread would leave the others waiting. */
static void check_team(int threads) {
  if (omp_get_num_threads() == threads) return;
  fprintf(stderr, "poisson: OpenMP gave %d threads, not %d\n", omp_get_num_threads(), threads);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static int solve_on_endpoints(int threads, const Options* options) {
  int right = 1;
  MPI_Comm handles[threads];
  MPIX_Comm_create_endpoints(MPI_COMM_WORLD, threads, MPI_INFO_NULL, handles);
#pragma omp parallel num_threads(threads) reduction(&& : right)
  {
    check_team(threads);
    MPI_Comm comm = handles[omp_get_thread_num()];
    right = solve(comm, options, "endpoints");
    MPI_Comm_free(&comm);
  }
  return right;
}

static int solve_on_processes(const Options* options) {
  int right = 1;
#pragma omp parallel num_threads(options->sharers) reduction(&& : right)
  {
    check_team(options->sharers);
    right = solve(MPI_COMM_WORLD, options, options->sharers > 1 ? "threads" : "processes");
  }
  return right;
}

/* The option's value, or -1 unless it is a number from 1 to 4096. */
static int option_value(void) {
  char* end;
  const long value = strtol(optarg, &end, 10);
  return *end == '\0' && value >= 1 && value <= 4096 ? (int)value : -1;
}

int main(int argc, char** argv) {
  int threads = 0;
  Options options = {.points = 64, .last_iteration = INT_MAX, .sharers = 1};
  for (int option; (option = getopt(argc, argv, "e:t:n:i:r:w:")) != -1;) {
    if (option == 'e') threads = option_value();
    if (option == 't') options.sharers = option_value();
    if (option == 'n') options.points = option_value();
    if (option == 'i') options.last_iteration = option_value();
    if (option == 'r') options.restart = optarg;
    if (option == 'w') options.checkpoint = optarg;
    if (option == '?' || threads < 0 || options.sharers < 0 || options.points < 0 ||
        options.last_iteration < 0 ||
        (options.sharers > 1 && (threads || options.restart || options.checkpoint))) {
      fprintf(stderr,
              "usage: poisson [-e ENDPOINTS_PER_PROCESS] [-n POINTS_PER_EDGE] [-i LAST_ITERATION]\n"
              "               [-r CHECKPOINT_TO_READ] [-w CHECKPOINT_TO_WRITE]\n"
              "       poisson -t THREADS_PER_RANK [-n POINTS_PER_EDGE] [-i LAST_ITERATION]\n");
      return 2;
    }
  }
  /* Plain processes get their MPI at its fastest, without locks. */
  const int level = threads || options.sharers > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided;
  MPI_Init_thread(&argc, &argv, level, &provided);
  const int right = threads ? solve_on_endpoints(threads, &options) : solve_on_processes(&options);
  MPI_Finalize();
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
