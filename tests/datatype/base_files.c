/* MPI-IO on a file of the base's, from a thread whose MPI_COMM_SELF and MPI_COMM_WORLD are not the
   base's. The base uses both inside these calls, and keeps attributes on the datatypes. */
#include <mpix/endpoints.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int provided, rank, job = getpid();
  MPIX_Endpoint endpoints[2];
  MPI_Comm processes;
  MPIX_Endpoint_init(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_dup(MPI_COMM_WORLD, &processes);
  MPI_Comm_rank(processes, &rank);
  MPI_Bcast(&job, 1, MPI_INT, 0, processes);
  MPIX_Endpoint_create(2, endpoints);
  MPIX_Thread_attach(endpoints[1]);

  char name[32];
  snprintf(name, sizeof name, "base-file-%d", job);
  MPI_File file;
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(processes, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &file);
  MPI_Datatype spaced, element, view;
  MPI_Type_vector(2, 1, 3, MPI_INT, &spaced);
  MPI_Type_commit(&spaced);
  MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
  MPI_Type_free(&spaced);
  int data[4] = {rank + 1, 0, 0, rank + 5}, read[2] = {0}, packed[2] = {0}, position = 0;
  MPI_Offset start;
  char representation[MPI_MAX_DATAREP_STRING];
  MPI_File_get_view(file, &start, &element, &view, representation);
  MPI_File_write_ordered(file, data, 1, view, MPI_STATUS_IGNORE);
  MPI_File_read_at_all(file, 2L * rank, read, 2, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  /* A type that MPI-IO made works on an endpoint. */
  MPI_Pack(data, 1, view, packed, sizeof packed, &position, MPI_COMM_SELF);
  MPI_Type_free(&view);

  MPIX_Thread_detach(endpoints[1]);
  MPI_Comm_free(&processes);
  MPI_Finalize();
  const int right = read[0] == data[0] && read[1] == data[3] && packed[1] == data[3];
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
