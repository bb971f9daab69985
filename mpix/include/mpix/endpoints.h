/* MPIX Endpoints: threads as full MPI ranks. Communication uses the ordinary MPI_* calls. */
#ifndef MPIX_ENDPOINTS_H
#define MPIX_ENDPOINTS_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int MPIX_Endpoint;
#define MPIX_ENDPOINT_NULL ((MPIX_Endpoint)0)

/* Every endpoint of the job, and those of this process. Both follow MPIX_Endpoint_create. */
#define MPIX_COMM_TWORLD ((MPI_Comm)0x04000001)
#define MPIX_COMM_PROCESS ((MPI_Comm)0x04000002)

/* Attributes of MPI_COMM_WORLD, each a pointer to int: the most endpoints that this process may
   have alive, and how many can run at full speed. */
#define MPIX_ENDPOINTS 0x24000001
#define MPIX_ENDPOINTS_ADVISED 0x24000003

#define MPIX_ERR_ENDPOINTS 120

/* A result of comparing: handles of one communicator or group, for different ranks. */
#define MPIX_ALIASED 4

/* For MPI_Comm_split_type: the ranks of one process. */
#define MPIX_COMM_TYPE_ADDRESS_SPACE 120

/* The static model: endpoints are made once, and a thread attaches to one. */
int MPIX_Endpoint_init(int* argc, char*** argv, int required, int* provided);
int MPIX_Endpoint_create(int num_endpoints, MPIX_Endpoint endpoints[]);
int MPIX_Thread_attach(MPIX_Endpoint endpoint);
int MPIX_Thread_detach(MPIX_Endpoint endpoint);

/* The dynamic model: one communicator handle for each new rank. */
int MPIX_Comm_create_endpoints(MPI_Comm parent, int my_num_ep, MPI_Info info, MPI_Comm handles[]);

/* Between a rank of a communicator that any model made, and the rank in the parent that made it,
   with its index among that one's endpoints. Both are local. MPI_PROC_NULL maps to itself. */
int MPIX_Comm_endpoint_rank(MPI_Comm comm, int parent_rank, int index, int* rank);
int MPIX_Comm_endpoint_origin(MPI_Comm comm, int rank, int* parent_rank, int* index);

/* Thread communicators, as in MPICH 4.2: all threads use one handle. */
int MPIX_Threadcomm_init(MPI_Comm comm, int num_threads, MPI_Comm* threadcomm);
int MPIX_Threadcomm_start(MPI_Comm threadcomm);
int MPIX_Threadcomm_finish(MPI_Comm threadcomm);
int MPIX_Threadcomm_free(MPI_Comm* threadcomm);
int MPIX_Comm_test_threadcomm(MPI_Comm comm, int* flag);

#ifdef __cplusplus
}
#endif

#endif
