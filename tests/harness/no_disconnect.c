/* Preloaded where the base uses TCP. In MPI_Finalize, MPICH 4.0.2 waits for each peer to answer its
   disconnect, but stops answering once it has had its own answers, so now and then a job never
   ends. The connections close all the same when the base destroys its worker. */
#include <stddef.h>

void* ucp_disconnect_nb(void* endpoint) {
  (void)endpoint;
  return NULL;
}
