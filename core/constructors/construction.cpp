// Duplicates, splits, merges and joins.
#include "core/constructors/construction.hpp"

#include <algorithm>

#include "core/collectives/check.hpp"
#include "core/communicator/caller.hpp"
#include "core/communicator/sharing.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"

namespace mpix::core {
namespace {

using SharedRoster = std::shared_ptr<const Roster>;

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

// Some ranks of a roster, in a new order.
class Selection {
 public:
  Selection(SharedRoster from, std::vector<int> ranks)
      : from_(std::move(from)), ranks_(std::move(ranks)) {}

  const std::vector<int>& ranks() const { return ranks_; }
  int position_of(int rank) const {
    return static_cast<int>(std::find(ranks_.begin(), ranks_.end(), rank) - ranks_.begin());
  }
  int count_in_process() const {
    int count = 0;
    for (const int rank : ranks_) count += core::count_in_process({&(*from_)[rank], 1});
    return count;
  }

  // The first of the process's claimants makes it, under a name that no other roster has.
  SharedRoster roster(Context name, int claimants) const {
    return share_in_process<const Roster>(name, claimants, [&]() -> SharedRoster {
      if (ranks_.size() == from_->size() && std::is_sorted(ranks_.begin(), ranks_.end())) {
        return from_;
      }
      auto members = std::make_shared<Roster>();
      members->reserve(ranks_.size());
      for (const int rank : ranks_) members->push_back((*from_)[rank]);
      return members;
    });
  }

 private:
  SharedRoster from_;
  std::vector<int> ranks_;
};

struct SplitEntry {
  Verdict verdict;
  int color = 0;
  int key = 0;
};

// Every rank's entry, for the local group and for the remote one, if any.
class SplitTable {
 public:
  SplitTable(Communicator& parent, int color, int key, const LocalError& local_error)
      : all_(parent.size() + (parent.inter() ? parent.peer_count() : 0)), size_(parent.size()) {
    const auto check = CollectiveCheck::pass(parent);
    Verdict verdict = Verdict::of(parent.rank(), local_error);
    all_[parent.rank()] = {verdict, color, key};
    const Subgroup subgroup(parent);
    run(parent, subgroup.allgather(std::as_writable_bytes(std::span(all_)), sizeof(SplitEntry)));
    for (const SplitEntry& entry : all_) verdict.merge(entry.verdict);
    verdict.enforce(local_error);
  }

  std::span<const SplitEntry> local() const { return std::span(all_).first(size_); }
  std::span<const SplitEntry> remote() const { return std::span(all_).subspan(size_); }

 private:
  std::vector<SplitEntry> all_;
  std::size_t size_;
};

std::vector<int> ranks_with(int color, std::span<const SplitEntry> entries) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(entries); ++rank) {
    if (entries[rank].color == color) ranks.push_back(rank);
  }
  std::sort(ranks.begin(), ranks.end(), [&](int a, int b) {
    return std::pair(entries[a].key, a) < std::pair(entries[b].key, b);
  });
  return ranks;
}

std::vector<int> ranks_of_subgroup(const Communicator& parent, const Group& group) {
  std::vector<int> ranks = ranks_in(*parent.membership().local, group.members());
  const auto missing = std::find(ranks.begin(), ranks.end(), MPI_UNDEFINED);
  if (missing != ranks.end()) {
    fail(MPI_ERR_GROUP, "rank {} of the group is not in the communicator", missing - ranks.begin());
  }
  return ranks;
}

// A member as it travels.
struct MemberCard {
  Identity identity{};
  net::Card card;
};

// The two groups may come from different calls that made endpoints, and never have met.
void check_remote_group(const Communicator& local, const Roster& remote) {
  for (const Member& member : remote) {
    if (member.identity == local.identity()) {
      fail(MPI_ERR_COMM, "the two groups have a member in common: rank {} here", local.rank());
    }
    net::TransportFailures failures;
    check_reach({&local.endpoint().card(), 1}, *member.contact, failures);
    if (!failures.transports.empty())
      fail(error_class_endpoints, "{}: leave it out of MPIX_TRANSPORTS", failures.reason);
  }
}

class Joining {
 public:
  Joining(Communicator& local, int leader, Bridge* bridge)
      : local_(local), subgroup_(local, leader), bridge_(bridge) {}

  Communicator& run(const LocalError& local_error) {
    local_.endpoint().forget_departed_peers();
    const Handshake handshake = meet(local_error);
    const SharedRoster remote = introduce(handshake);
    // After this meeting every rank knows the cards of all that may send to it.
    meet(local_error_of([&] { check_remote_group(local_, *remote); }));
    return make_child(local_, {handshake.both.context, local_.rank(), own_roster(), remote});
  }

 private:
  struct Handshake {
    Verdict both;
    Context own_side{};
    std::int64_t size = 0;  // of the other side
  };

  const SharedRoster& own_roster() const { return local_.membership().local; }

  Handshake meet(const LocalError& local_error) {
    Handshake handshake{Verdict::of(local_.rank(), local_error), {}, local_.size()};
    core::run(local_, subgroup_.reduce(handshake.both));
    handshake.own_side = handshake.both.context;
    if (bridge_ != nullptr) {
      Handshake other;
      bridge_->swap(bytes_of(handshake), bytes_of(other));
      handshake.both.merge(other.both);
      handshake.size = other.size;
    }
    core::run(local_, subgroup_.broadcast(bytes_of(handshake)));
    handshake.both.enforce(local_error);
    return handshake;
  }

  SharedRoster introduce(const Handshake& handshake) {
    std::vector<MemberCard> others(handshake.size);
    const auto bytes = std::as_writable_bytes(std::span(others));
    if (bridge_ != nullptr) {
      std::vector<MemberCard> own;
      for (const Member& member : *own_roster()) own.push_back({member.identity, *member.contact});
      bridge_->swap(std::as_bytes(std::span(own)), bytes);
    }
    core::run(local_, subgroup_.broadcast(bytes));
    return share_in_process<const Roster>(handshake.own_side, count_in_process(*own_roster()), [&] {
      auto members = std::make_shared<Roster>();
      for (const MemberCard& other : others) {
        members->push_back({other.identity, remember_card(other.card)});
      }
      return members;
    });
  }

  Communicator& local_;
  Subgroup subgroup_;
  Bridge* bridge_;
};

}  // namespace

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

Communicator* split(Communicator& parent, int color, int key, const LocalError& local_error) {
  const SplitTable entries(parent, color, key, local_error);
  if (color == MPI_UNDEFINED) return nullptr;
  const Selection local(parent.membership().local, ranks_with(color, entries.local()));
  const Selection remote(parent.membership().remote, ranks_with(color, entries.remote()));
  if (parent.inter() && remote.ranks().empty()) return nullptr;

  // Each side's first member has offered a context, which names that side's roster.
  const int claimants = local.count_in_process() + remote.count_in_process();
  const Context own = entries.local()[local.ranks()[0]].verdict.context;
  Membership membership{own, local.position_of(parent.rank()), local.roster(own, claimants), {}};
  if (parent.inter()) {
    const Context other = entries.remote()[remote.ranks()[0]].verdict.context;
    membership.remote = remote.roster(other, claimants);
    membership.context = std::max(own, other);
  }
  return &make_child(parent, std::move(membership));
}

Communicator* create(Communicator& parent, const std::optional<Group>& group,
                     LocalError local_error) {
  std::vector<int> ranks;
  if (!local_error)
    local_error = local_error_of([&] { ranks = ranks_of_subgroup(parent, *group); });
  const auto own = std::find(ranks.begin(), ranks.end(), parent.rank());
  if (own == ranks.end()) return split(parent, MPI_UNDEFINED, 0, local_error);
  return split(parent, parent.inter() ? 0 : ranks[0], static_cast<int>(own - ranks.begin()),
               local_error);
}

Communicator* create_among(Communicator& parent, const Group& group, int tag,
                           const LocalError& local_error) {
  const Selection members(parent.membership().local, ranks_of_subgroup(parent, group));
  const int position = members.position_of(parent.rank());
  Verdict verdict = Verdict::of(position, local_error);
  if (position < group.size()) {
    const Subgroup subgroup(parent, members.ranks(), position, tag);
    run(parent, subgroup.allreduce(verdict));
  }
  verdict.enforce(local_error);
  if (position == group.size()) return nullptr;
  const SharedRoster roster = members.roster(verdict.context, members.count_in_process());
  return &make_child(parent, {verdict.context, position, roster, nullptr});
}

Communicator& merge(Communicator& parent, bool high, const LocalError& local_error) {
  const SplitTable entries(parent, 0, high ? 1 : 0, local_error);
  const Roster& local = *parent.membership().local;
  const Roster& remote = parent.peers();
  const bool first = std::pair(entries.local()[0].key, local[0].identity) <
                     std::pair(entries.remote()[0].key, remote[0].identity);
  const Context context = (first ? entries.local() : entries.remote())[0].verdict.context;
  const int claimants = count_in_process(local) + count_in_process(remote);
  const SharedRoster roster = share_in_process<const Roster>(context, claimants, [&] {
    auto members = std::make_shared<Roster>(local);
    members->insert(first ? members->end() : members->begin(), remote.begin(), remote.end());
    return members;
  });
  const int rank = parent.rank() + (first ? 0 : parent.peer_count());
  return make_child(parent, {context, rank, roster, nullptr});
}

Communicator& join(Communicator& local, int leader, Bridge* bridge, const LocalError& local_error) {
  const auto check = CollectiveCheck::pass(local);
  return Joining(local, leader, bridge).run(local_error);
}

}  // namespace mpix::core
