// The base allocates and frees the memory. The transports learn of it, so that they can register a
// block once for its whole life.
#include "mpix/entry/infos.hpp"
#include "net/allocations.hpp"

namespace mpix::entry {
namespace {

int alloc_mem(Forward base, MPI_Aint bytes, MPI_Info /*info*/, void* result) {
  const int code = base();
  if (code == MPI_SUCCESS)
    net::note_allocation({*static_cast<std::byte**>(result), static_cast<std::size_t>(bytes)});
  return code;
}

int free_mem(Forward base, void* block) {
  net::forget_allocation(block);
  return base();
}

}  // namespace

MPIX_ENTRY(Alloc_mem, 3, ReadsInfo<1, Custom<alloc_mem>>)
MPIX_ENTRY(Free_mem, 1, Custom<free_mem>)

}  // namespace mpix::entry
