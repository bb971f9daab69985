// Sessions under mpix-run. The base keeps the session itself, and its process sets hold ranks.
#include <strings.h>

#include "core/models/launched_model.hpp"
#include "mpix/entry/entry.hpp"
#include "mpix/entry/infos.hpp"

#if MPI_VERSION >= 4
namespace mpix::entry {
namespace {

using core::binding;

int begin_session(Forward base, MPI_Info /*info*/, MPI_Errhandler /*handler*/,
                  MPI_Session* /*session*/) {
  const int code = base();
  if (code == MPI_SUCCESS && binding.launched != nullptr) ++binding.launched->sessions_begun;
  return code;
}

int end_session(Forward base, MPI_Session* /*session*/) {
  const int code = base();
  if (code == MPI_SUCCESS && binding.launched != nullptr) ++binding.launched->sessions_ended;
  return code;
}

// The base has accepted the name, whatever its case.
const core::Communicator& members_of(const char* name) {
  if (strcasecmp(name, "mpi://WORLD") == 0) return *binding.world;
  if (strcasecmp(name, "mpi://SELF") == 0) return *binding.self;
  core::fail(MPI_ERR_UNSUPPORTED_OPERATION,
             "under mpix-run the process sets are mpi://WORLD and mpi://SELF, not {}", name);
}

// MPICH 5 returns MPI_SUCCESS after a session's own handler, and leaves the result unwritten.
template <class Handle>
bool base_gives(Forward base, Handle* result, Handle null_handle, int& code) {
  if (binding.launched != nullptr && result != nullptr) *result = null_handle;
  code = base();
  return binding.launched != nullptr && code == MPI_SUCCESS && result != nullptr &&
         *result != null_handle;
}

int group_of_set(Forward base, MPI_Session /*session*/, const char* name, MPI_Group* group) {
  int code = MPI_SUCCESS;
  if (!base_gives(base, group, MPI_GROUP_NULL, code)) return code;
  MPIX_BASE(Group_free)(group);
  return PMPI_Comm_group(members_of(name).handle(), group);
}

int info_of_set(Forward base, MPI_Session /*session*/, const char* name, MPI_Info* info) {
  int code = MPI_SUCCESS;
  if (base_gives(base, info, MPI_INFO_NULL, code))
    set_info_value(*info, "mpi_size", std::to_string(members_of(name).size()).c_str());
  return code;
}

}  // namespace

MPIX_ENTRY(Session_init, 3, Custom<begin_session>)
MPIX_ENTRY(Session_finalize, 1, Custom<end_session>)
MPIX_ENTRY(Group_from_session_pset, 3, Custom<group_of_set>)
MPIX_ENTRY(Session_get_pset_info, 3, Custom<info_of_set>)

}  // namespace mpix::entry
#endif
