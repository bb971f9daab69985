// The process's launched ranks and their bindings.
#include "core/models/launched_model.hpp"

#include "core/diagnosis/attachments.hpp"
#include "core/runtime.hpp"
#include "threads/placement.hpp"

namespace mpix::core {
namespace {

// Written before any rank's thread exists.
std::span<LaunchedRank> ranks;

void release_communicators() {
  for (LaunchedRank& rank : ranks) {
    rank.threads_binding.self->release();
    rank.threads_binding.world->release();
  }
}

}  // namespace

void create_launched_ranks(const Parent& world, const CreationArguments& arguments) {
  if (!ranks.empty()) fail(error_class_endpoints, "the ranks have been launched already");
  const NewEndpoints made = create_endpoints(world, arguments);
  const auto fatal = ErrorHandler::from(MPI_ERRORS_ARE_FATAL);
  const Context context = runtime().new_contexts(arguments.count);
  ranks = {new LaunchedRank[arguments.count], made.endpoints.size()};
  for (int index = 0; index < arguments.count; ++index) {
    Endpoint& endpoint = *made.endpoints[index];
    const Membership in_world = made.membership(index);
    const Membership alone{context_after(context, index), 0,
                           Roster::slice(*in_world.local, in_world.rank), nullptr};
    Binding& bound = ranks[index].threads_binding;
    bound.world = &Communicator::create(endpoint, in_world, fatal, MPI_COMM_WORLD);
    bound.self = &Communicator::create(endpoint, alone, fatal, MPI_COMM_SELF);
    bound.send_buffer = &ranks[index].send_buffer;
    bound.launched = &ranks[index];
    ranks[index].index = index;
    // Ranks cannot spawn, so no more of them are to be expected.
    ranks[index].universe_size = bound.world->size();
  }
  runtime().at_finalize(release_communicators);
}

void join_launched_rank(int index) {
  if (index < 0 || index >= std::ssize(ranks))
    fail(MPI_ERR_ARG, "this process has {} launched ranks, and none of index {}", ranks.size(),
         index);
  binding = ranks[index].threads_binding;
  // The endpoint of a rank that has finalized may have gone.
  if (ranks[index].stage == LaunchedRank::Stage::finalized) return;
  note_attachment(binding.world->endpoint().card().address);
  threads::bind_thread_once(binding.world->endpoint().home());
}

}  // namespace mpix::core
