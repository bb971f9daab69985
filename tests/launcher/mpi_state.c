/* What MPI keeps for each process, and mpix-run for each rank. */
#include <stdlib.h>
#include <string.h>

#include "cases.h"

#if MPI_VERSION >= 4
static MPI_Comm from_set(MPI_Session session, const char* name) {
  MPI_Group group;
  MPI_Comm comm;
  MPI_Group_from_session_pset(session, name, &group);
  MPI_Comm_create_from_group(group, "case", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&group);
  MPI_Info info;
  char value[16];
  int length = sizeof value, found = 0;
  MPI_Session_get_pset_info(session, name, &info);
  MPI_Info_get_string(info, "mpi_size", &length, value, &found);
  MPI_Info_free(&info);
  CHECK(found && strtol(value, NULL, 10) == sum_over(comm, 1));
  return comm;
}

static void sessions(void) {
  MPI_Session session;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  const char* names[] = {"mpi://WORLD", "mpi://SELF"};
  const MPI_Comm matches[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
  for (int index = 0; index < 2; ++index) {
    MPI_Comm comm = from_set(session, names[index]);
    int result = MPI_UNEQUAL;
    MPI_Comm_compare(comm, matches[index], &result);
    CHECK(result == MPI_CONGRUENT);
    MPI_Comm_free(&comm);
  }
  MPI_Session_finalize(&session);
}

int use_only_session(int finalize) {
  MPI_Session session;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Comm world = from_set(session, "mpi://WORLD");
  if (!finalize && rank_in(world) == 1) return 0;
  const int ranks = sum_over(world, 1);
  if (rank_in(world) == 0) printf("the session has %d ranks\n", ranks);
  MPI_Comm_free(&world);
  return MPI_Session_finalize(&session);
}
#endif

static int attribute(int key) {
  int found = 0, *value = NULL;
  MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
  CHECK(found);
  return *value;
}

static void universe(void) { CHECK(attribute(MPI_UNIVERSE_SIZE) == size); }

static void added_errors(void) {
  int last = 0;
  for (int count = 0; count < 200; ++count) {
    int added = 0, length = 0;
    char own[32], string[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&added);
    MPI_Add_error_code(added, &last);
    snprintf(own, sizeof own, "error %d of rank %d", count, rank);
    MPI_Add_error_string(last, own);
    CHECK(sum_over(MPI_COMM_WORLD, last - MPI_ERR_LASTCODE) == size * (last - MPI_ERR_LASTCODE));
    MPI_Error_string(last, string, &length);
    CHECK(strcmp(string, own) == 0 && class_of(last) == added && class_of(added) == added);
    CHECK(added > MPI_ERR_LASTCODE && attribute(MPI_LASTUSEDCODE) >= added);
  }
  MPI_Add_error_code(MPI_ERR_IO, &last);
  CHECK(class_of(last) == MPI_ERR_IO);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  CHECK(class_of(MPI_Add_error_string(last + 1, "unknown")) == MPI_ERR_ARG);
  CHECK(class_of(MPI_Add_error_code(last, &last)) == MPI_ERR_ARG);
#if 10 * MPI_VERSION + MPI_SUBVERSION >= 41
  CHECK(class_of(MPI_Remove_error_class(last)) == MPI_ERR_ARG);
  CHECK(MPI_Remove_error_code(last) == MPI_SUCCESS && MPI_Remove_error_code(last) != MPI_SUCCESS);
#endif
}

static void fatal_added_error(void) {
  int code = 0;
  MPI_Add_error_class(&code);
  MPI_Add_error_string(code, "the mesh is tangled");
  if (rank == 1) MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
}

/* The library has no entry points for these calls. */
static void unwrapped_errors(void) {
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  MPI_Info info = MPI_INFO_NULL;
  int bytes = 0, sides[2] = {3, 0};
  CHECK(MPI_Info_free(&info) != MPI_SUCCESS);
  CHECK(class_of(MPI_Dims_create(4, 2, sides)) == MPI_ERR_DIMS);
  CHECK(class_of(PMPI_Type_size(MPI_DATATYPE_NULL, &bytes)) == MPI_ERR_TYPE);
  CHECK(MPI_Type_size(MPI_INT, &bytes) == MPI_SUCCESS && bytes == sizeof(int));
}

const struct Case mpi_state_cases[] = {
#if MPI_VERSION >= 4
    CASE(sessions),
#endif
    CASE(universe), CASE(added_errors), CASE(fatal_added_error), CASE(unwrapped_errors), {0}};
