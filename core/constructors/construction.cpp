// Duplicates, splits, merges and joins.
#include "core/constructors/construction.hpp"

#include <algorithm>

#include "core/collectives/check.hpp"
#include "core/communicator/caller.hpp"
#include "core/communicator/sharing.hpp"
#include "core/constructors/by_process.hpp"
#include "core/constructors/split_table.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"

namespace mpix::core {
namespace {

Communicator& make_child(const Communicator& parent, Membership membership) {
  return Communicator::create(parent.endpoint(), std::move(membership), parent.error_handler());
}

Membership in_context(Membership membership, Context context) {
  membership.context = context;
  return membership;
}

// Keeps a communicator's object alive, should the user free its handle too early.
class Hold {
 public:
  explicit Hold(Communicator& communicator) : communicator_(communicator) {
    const Endpoint::Guard guard(communicator.endpoint().lock());
    Clients::hold(communicator);
  }
  ~Hold() {
    Endpoint& endpoint = communicator_.endpoint();
    const Endpoint::Guard guard(endpoint.lock());
    endpoint.clients().release(communicator_);
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

 private:
  Communicator& communicator_;
};

Task finish_duplicate(Subgroup subgroup, Communicator& duplicate, Verdict verdict, LocalError own,
                      std::unique_ptr<CollectiveCheck> check) {
  const Hold hold(duplicate);
  const Caller caller;
  try {
    if (check) co_await check->agree();
    co_await subgroup.allreduce(verdict);
  } catch (...) {
    own = current_error();
    verdict.error_class = own->error_class();
  }
  duplicate.settle(verdict.context);
  if (verdict.error_class != MPI_SUCCESS &&
      communicator_handles.find(duplicate.handle()) == &duplicate) {
    caller.run([&] { duplicate.attributes.discard(duplicate.handle()); });
    duplicate.release();
  }
  verdict.enforce(own);
}

struct SplitTables {
  SplitTables(const Membership& parent, std::span<const std::byte> local_entries,
              std::span<const std::byte> remote_entries)
      : local(parent.local, local_entries), remote(parent.remote, remote_entries) {}

  SplitTable local;
  SplitTable remote;
};

std::shared_ptr<const SplitTables> exchange_entries(Communicator& parent, SplitEntry own) {
  const ByProcess processes(parent);
  std::vector<std::byte> entries(span_of(own).begin(), span_of(own).end());
  const Subgroup ranks = processes.ranks();
  run(parent, ranks.gather(entries));
  std::shared_ptr<const SplitTables> tables;
  if (processes.leads()) {
    std::vector<std::byte> local = SplitTable::pack(
        {reinterpret_cast<SplitEntry*>(entries.data()), entries.size() / sizeof own});
    std::vector<std::byte> remote;
    const Subgroup leaders = processes.leaders();
    run(parent, leaders.allgather(local, remote));
    tables = std::make_shared<SplitTables>(parent.membership(), local, remote);
  }
  return processes.share(tables);
}

Runs<> ranks_of_subgroup(const Communicator& parent, const Group& group) {
  Runs<> ranks = parent.membership().local->ranks_of(group.members());
  if (const int missing = ranks.find(MPI_UNDEFINED); missing >= 0)
    fail(MPI_ERR_GROUP, "rank {} of the group is not in the communicator", missing);
  return ranks;
}

// What the ranks of a merge agree on. The sides are in the order of their first identities.
struct MergeVote {
  void merge(const MergeVote& other) {
    verdict.merge(other.verdict);
    for (const int side : {0, 1}) high[side] |= other.high[side];
  }

  Verdict verdict;
  std::array<int, 2> high{};
};

struct RemoteGroup {
  std::shared_ptr<const net::CardTable> cards;
  Roster::Pointer roster;
};

// The two groups may come from different calls that made endpoints, and never have met.
void check_remote_group(const Communicator& local, const RemoteGroup& remote) {
  if (remote.roster->rank_of(local.identity()) != MPI_UNDEFINED)
    fail(MPI_ERR_COMM, "the two groups have a member in common: rank {} here", local.rank());
  net::TransportFailures failures;
  check_reach({&local.endpoint().card(), 1}, *remote.cards, failures);
  if (!failures.transports.empty())
    fail(error_class_endpoints, "{}: leave it out of MPIX_TRANSPORTS", failures.reason);
}

class Joining {
 public:
  Joining(Communicator& local, int leader, Bridge* bridge)
      : local_(local), subgroup_(local, leader), processes_(local, leader), bridge_(bridge) {}

  Communicator& run(const LocalError& local_error) {
    local_.endpoint().forget_departed_peers();
    if (bridge_ != nullptr) own_cards_ = own_roster()->pack();
    const Handshake handshake = meet(local_error);
    const auto remote = introduce(handshake);
    // After this meeting every rank knows the cards of all that may send to it.
    meet(local_error_of([&] { check_remote_group(local_, *remote); }));
    return make_child(local_,
                      {handshake.both.context, local_.rank(), own_roster(), remote->roster});
  }

 private:
  struct Handshake {
    Verdict both;
    std::size_t card_bytes = 0;  // of the sender's side, and after a swap of the other
  };

  const Roster::Pointer& own_roster() const { return local_.membership().local; }

  Handshake meet(const LocalError& local_error) {
    Handshake handshake{Verdict::of(local_.rank(), local_error), own_cards_.size()};
    core::run(local_, subgroup_.reduce(handshake.both));
    if (bridge_ != nullptr) {
      Handshake other;
      bridge_->swap(span_of(handshake), span_of(other));
      handshake.both.merge(other.both);
      handshake.card_bytes = other.card_bytes;
    }
    core::run(local_, subgroup_.broadcast(span_of(handshake)));
    handshake.both.enforce(local_error);
    return handshake;
  }

  std::shared_ptr<const RemoteGroup> introduce(const Handshake& handshake) {
    std::shared_ptr<const RemoteGroup> remote;
    if (processes_.leads()) {
      std::vector<std::byte> packed(handshake.card_bytes);
      if (bridge_ != nullptr) bridge_->swap(own_cards_, packed);
      const Subgroup leaders = processes_.leaders();
      core::run(local_, leaders.broadcast(packed));
      const auto cards =
          std::make_shared<net::CardTable>(std::move(packed), runtime().place().node);
      cards->publish();
      remote =
          std::make_shared<RemoteGroup>(RemoteGroup{cards, Roster::of(cards, 0, cards->size())});
    }
    return processes_.share(remote);
  }

  Communicator& local_;
  Subgroup subgroup_;
  ByProcess processes_;
  Bridge* bridge_;
  std::vector<std::byte> own_cards_;
};

}  // namespace

Roster::Pointer share_roster(Context context, const Roster::Pointer& own) {
  return share_in_process<const Roster>(context, own->count_in_process(), [&] { return own; });
}

Communicator& congruent(Communicator& parent, const LocalError& local_error) {
  const auto check = CollectiveCheck::pass(parent);
  return make_child(parent, in_context(parent.membership(), agree(parent, local_error)));
}

Duplication duplicate(Communicator& parent, LocalError& local_error, bool blocking) {
  // The blocking form has been checked by now.
  std::unique_ptr<CollectiveCheck> check;
  if (!blocking) {
    ++parent.counts.constructors;
    check = CollectiveCheck::of(parent, {}, Form::nonblocking_constructor);
  }
  // Until the ranks have agreed, it has a context in which nothing can match.
  Communicator& made =
      make_child(parent, in_context(parent.membership(), runtime().new_contexts()));
  made.topology = parent.topology;
  made.of_threads = parent.of_threads;
  if (!local_error) {
    local_error =
        local_error_of([&] { parent.attributes.copy_to(parent.handle(), made.attributes); });
  }
  const Verdict verdict = Verdict::of(parent.rank(), local_error);
  const Subgroup subgroup =
      check ? Subgroup(parent, 0, construction_tags + check->number() % construction_tags)
            : Subgroup(parent);
  return {made, finish_duplicate(subgroup, made, verdict, local_error, std::move(check))};
}

// An endpoint joins only one of the new communicators, so they can all have one context.
Communicator* split(Communicator& parent, int color, int key, const LocalError& local_error) {
  const auto check = CollectiveCheck::pass(parent);
  const auto tables = exchange_entries(
      parent, {Verdict::of(parent.rank(), local_error), parent.rank(), color, key});
  Verdict verdict = tables->local.verdict();
  verdict.merge(tables->remote.verdict());
  verdict.enforce(local_error);
  if (color == MPI_UNDEFINED) return nullptr;
  Membership membership{verdict.context, 0, tables->local.roster(color), nullptr};
  membership.rank = membership.local->rank_of(parent.identity());
  if (parent.inter()) {
    membership.remote = tables->remote.roster(color);
    if (membership.remote->size() == 0) return nullptr;
  }
  return &make_child(parent, std::move(membership));
}

Communicator* create(Communicator& parent, const std::optional<Group>& group,
                     LocalError local_error) {
  Runs<> ranks;
  if (!local_error)
    local_error = local_error_of([&] { ranks = ranks_of_subgroup(parent, *group); });
  const int own = ranks.find(parent.rank());
  if (own < 0) return split(parent, MPI_UNDEFINED, 0, local_error);
  return split(parent, parent.inter() ? 0 : ranks[0], own, local_error);
}

Communicator* create_among(Communicator& parent, const Group& group, int tag,
                           const LocalError& local_error) {
  const Runs<> ranks = ranks_of_subgroup(parent, group);
  const int position = ranks.find(parent.rank());
  Verdict verdict = Verdict::of(position, local_error);
  if (position >= 0) {
    const Subgroup subgroup(parent, {position, ranks.size(), [&](int at) { return ranks[at]; }},
                            tag, ContextKind::tagged_construction);
    run(parent, subgroup.allreduce(verdict));
  }
  verdict.enforce(local_error);
  if (position < 0) return nullptr;
  const Roster::Pointer roster =
      share_roster(verdict.context, Roster::select(parent.membership().local, ranks));
  return &make_child(parent, {verdict.context, position, roster, nullptr});
}

Communicator& merge(Communicator& parent, bool high, const LocalError& local_error) {
  const auto check = CollectiveCheck::pass(parent);
  const Roster& local = *parent.membership().local;
  const Roster& remote = parent.peers();
  const int side = local.identity(0) < remote.identity(0) ? 0 : 1;
  MergeVote vote{Verdict::of(parent.rank(), local_error)};
  if (parent.rank() == 0) vote.high[side] = high ? 1 : 0;
  const Subgroup subgroup(parent);
  run(parent, subgroup.allreduce(vote));
  vote.verdict.enforce(local_error);

  const bool first = std::pair(vote.high[side], side) < std::pair(vote.high[1 - side], 1 - side);
  const auto both = std::make_shared<Roster>();
  for (const Roster* part : {first ? &local : &remote, first ? &remote : &local})
    both->append(*part, 0, part->size());
  const Context context = vote.verdict.context;
  const int rank = parent.rank() + (first ? 0 : parent.peer_count());
  return make_child(parent, {context, rank, share_roster(context, both), nullptr});
}

Communicator& join(Communicator& local, int leader, Bridge* bridge, const LocalError& local_error) {
  const auto check = CollectiveCheck::pass(local);
  return Joining(local, leader, bridge).run(local_error);
}

}  // namespace mpix::core
