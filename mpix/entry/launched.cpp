// The calls of mpix-run, and those whose answer it makes differ from rank to rank.
#include "mpix/entry/launched.hpp"

#include <mpix/launch.h>

#include <climits>
#include <utility>

#include "core/collectives/check.hpp"
#include "core/constructors/agreement.hpp"
#include "core/file/hints.hpp"
#include "core/models/launched_model.hpp"
#include "mpix/entry/datatype_attributes.hpp"
#include "mpix/entry/parent.hpp"

namespace mpix::entry {
namespace {

using core::binding;
using core::LaunchedRank;
using Stage = LaunchedRank::Stage;

constexpr int nobody = INT_MAX;

// Every rank comes here once, from MPI_Init or on ending without it. Returns the lowest rank of
// the second kind.
int meet(bool withdrawing) {
  int absent = withdrawing ? binding.world->rank() : nobody;
  core::check_code(PMPI_Allreduce(MPI_IN_PLACE, &absent, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD));
  return absent;
}

// The base raises the errors of calls without a communicator on its own MPI_COMM_WORLD or
// MPI_COMM_SELF, and on the thread that made the call.
void pass_to_rank(MPI_Comm* handle, int* code, ...) {
  if (binding.launched == nullptr) core::ErrorHandler(MPI_ERRORS_ARE_FATAL).call(*handle, *code);
  *code = raised_by_base = guarded({""}, nullptr, [&] { core::check_code(*code); });
}

void launch(int count, void (*before_abort)(), char* (*read_variable)(const char*)) {
  core::before_abort = before_abort;
  core::file::read_variable = read_variable;
  core::CreationArguments arguments{count, false, {}};
  if (count < 1) arguments.local_error.emplace(MPI_ERR_ARG, "a process needs at least one rank");
  core::create_launched_ranks(ParentCommunicator(MPI_COMM_WORLD), arguments);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  core::check_code(MPIX_BASE(Comm_create_errhandler)(pass_to_rank, &handler));
  for (const MPI_Comm handle : {MPI_COMM_WORLD, MPI_COMM_SELF})
    MPIX_BASE(Comm_set_errhandler)(handle, handler);
  MPIX_BASE(Errhandler_free)(&handler);
}

void withdraw() {
  if (binding.launched == nullptr || binding.launched->stage != Stage::loaded)
    core::fail(MPI_ERR_OTHER, "only a launched rank that has not called MPI_Init can withdraw");
  meet(true);
  binding.launched->stage = Stage::finalized;
}

bool initialized(const LaunchedRank& rank) { return rank.stage != Stage::loaded; }
bool finalized(const LaunchedRank& rank) { return rank.stage == Stage::finalized; }
bool on_main_thread(const LaunchedRank& rank) {
  return initialized(rank) && rank.main_thread == std::this_thread::get_id();
}

template <bool (*question)(const LaunchedRank&)>
int answer(Forward base, int* flag) {
  if (binding.launched == nullptr) return base();
  required(flag, "flag") = question(*binding.launched);
  return MPI_SUCCESS;
}

}  // namespace

int initialize_launched_rank(int* provided) {
  LaunchedRank& rank = *binding.launched;
  if (initialized(rank)) core::fail(MPI_ERR_OTHER, "this rank has initialised MPI already");
  required(provided, "provided") = MPI_THREAD_MULTIPLE;
  if (const int absent = meet(false); absent != nobody)
    core::fail(MPI_ERR_OTHER, "rank {} ended without calling MPI_Init", absent);
  rank.main_thread = std::this_thread::get_id();
  rank.stage = Stage::initialized;
  return MPI_SUCCESS;
}

int finalize_launched_rank() {
  LaunchedRank& rank = *binding.launched;
  if (rank.stage != Stage::initialized)
    core::fail(MPI_ERR_OTHER, "this rank has not initialised MPI, or has finalized it already");
  binding.self->attributes.discard(MPI_COMM_SELF);
  binding.world->attributes.discard(MPI_COMM_WORLD);
  // Afterwards nobody reads the buffer of a send whose request was freed. The ranks meet as in a
  // constructor, since a barrier would match one that this rank has left out.
  const auto check = core::CollectiveCheck::pass(*binding.world);
  core::agree(*binding.world, {});
  finish_datatypes_of_rank();
  rank.stage = Stage::finalized;
  return MPI_SUCCESS;
}

MPIX_ENTRY(Initialized, 1, Custom<answer<initialized>>)
MPIX_ENTRY(Finalized, 1, Custom<answer<finalized>>)
MPIX_ENTRY(Is_thread_main, 1, Custom<answer<on_main_thread>>)

}  // namespace mpix::entry

using mpix::entry::extension;

extern "C" {

MPIX_EXPORT int MPIX_Launch_create(int count, void (*before_abort)(void),
                                   char* (*read_variable)(const char*)) {
  return extension(__func__, [&] { mpix::entry::launch(count, before_abort, read_variable); });
}

MPIX_EXPORT int MPIX_Launch_join(int index) {
  return extension(__func__, [&] { mpix::core::join_launched_rank(index); });
}

MPIX_EXPORT int MPIX_Launch_withdraw(void) { return extension(__func__, mpix::entry::withdraw); }

MPIX_EXPORT int MPIX_Launch_index(void) {
  const mpix::core::LaunchedRank* rank = mpix::core::binding.launched;
  return rank != nullptr ? rank->index : -1;
}

MPIX_EXPORT void MPIX_Launch_sessions(int* begun, int* ended) {
  *begun = mpix::core::binding.launched->sessions_begun;
  *ended = mpix::core::binding.launched->sessions_ended;
}

MPIX_EXPORT int MPIX_Launch_take_error(void) {
  return std::exchange(mpix::entry::raised_by_base, MPI_SUCCESS);
}

}  // extern "C"
