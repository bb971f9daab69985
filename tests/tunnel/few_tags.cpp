// Stands in front of the base, and makes it one whose MPI_TAG_UB is 3. It aborts if a large
// receive has a higher tag.
#include <cstdlib>

#include "net/base.hpp"

namespace {

int tag_bound = 3;

}  // namespace

int PMPI_Comm_get_attr(MPI_Comm comm, int key, void* value, int* found) {
  const int code = MPIX_BASE(Comm_get_attr)(comm, key, value, found);
  if (key == MPI_TAG_UB) *static_cast<int**>(value) = &tag_bound;
  return code;
}

#if MPI_VERSION < 4
#define PMPI_Irecv_c PMPI_Irecv
#endif
int PMPI_Irecv_c(void* buffer, mpix::net::LargeCount count, MPI_Datatype type, int source, int tag,
                 MPI_Comm comm, MPI_Request* request) {
  if (tag > tag_bound) std::abort();
  return MPIX_BASE_LARGE(Irecv)(buffer, count, type, source, tag, comm, request);
}
