// Duplicates, splits, merges and joins.
#include "core/communicator/construction.hpp"

#include <algorithm>

#include "core/diagnosis/collective_check.hpp"
#include "core/models/caller.hpp"
#include "core/process/runtime.hpp"
#include "core/process/sharing.hpp"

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
    Endpoint::hold(communicator);
  }
  ~Hold() {
    Endpoint& endpoint = communicator_.endpoint();
    const Endpoint::Guard guard(endpoint.lock());
    endpoint.release(communicator_);
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

 private:
  Communicator& communicator_;
};

Task finish_duplicate(Circle circle, Communicator& duplicate, Verdict verdict, Objection own,
                      std::unique_ptr<CollectiveCheck> check) {
  const Hold hold(duplicate);
  const Caller caller;
  try {
    if (check) co_await check->agree();
    co_await circle.agree(verdict);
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

struct Offer {
  Verdict verdict;
  int color = 0;
  int key = 0;
};

// Every rank's offer, for the local group and for the remote one, if any.
class Offers {
 public:
  Offers(Communicator& parent, int color, int key, const Objection& objection)
      : all_(parent.size() + (parent.inter() ? parent.peer_count() : 0)), size_(parent.size()) {
    const auto check = CollectiveCheck::pass(parent);
    Verdict verdict = Verdict::of(parent.rank(), objection);
    all_[parent.rank()] = {verdict, color, key};
    const Circle circle(parent);
    run(parent, circle.tabulate(std::as_writable_bytes(std::span(all_)), sizeof(Offer)));
    for (const Offer& offer : all_) verdict.merge(offer.verdict);
    verdict.enforce(objection);
  }

  std::span<const Offer> local() const { return std::span(all_).first(size_); }
  std::span<const Offer> remote() const { return std::span(all_).subspan(size_); }

 private:
  std::vector<Offer> all_;
  std::size_t size_;
};

std::vector<int> ranks_with(int color, std::span<const Offer> offers) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(offers); ++rank) {
    if (offers[rank].color == color) ranks.push_back(rank);
  }
  std::sort(ranks.begin(), ranks.end(), [&](int a, int b) {
    return std::pair(offers[a].key, a) < std::pair(offers[b].key, b);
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
struct Introduction {
  Identity identity{};
  net::Card card;
};

// The two groups may come from different calls that made endpoints, and never have met.
void check_remote_group(const Communicator& local, const Roster& remote) {
  const net::Card& own = local.endpoint().card();
  for (const Member& member : remote) {
    if (member.identity == local.identity()) {
      fail(MPI_ERR_COMM, "the two groups have a member in common: rank {} here", local.rank());
    }
    const int process = static_cast<int>(process_of(member.contact->address));
    const auto path = route(own, *member.contact);
    if (!path) {
      fail(error_class_endpoints,
           "no transport that MPIX_TRANSPORTS allows reaches process {}: add mpi to it", process);
    }
    try {
      runtime().transports().check_reach(*path, own, *member.contact);
    } catch (const net::Failure& failure) {
      fail(error_class_endpoints, "{}: leave {} out of MPIX_TRANSPORTS", failure.what(),
           name_of(*path));
    }
  }
}

class Joining {
 public:
  Joining(Communicator& local, int leader, Bridge* bridge)
      : local_(local), circle_(local, leader), bridge_(bridge) {}

  Communicator& run(const Objection& objection) {
    local_.endpoint().forget_departed_peers();
    const Accord accord = meet(objection);
    const SharedRoster remote = introduce(accord);
    // After this meeting every rank knows the cards of all that may send to it.
    meet(objection_of([&] { check_remote_group(local_, *remote); }));
    return make_child(local_, {accord.both.context, local_.rank(), own_roster(), remote});
  }

 private:
  struct Accord {
    Verdict both;
    Context own_side{};
    std::int64_t size = 0;  // of the other side
  };

  const SharedRoster& own_roster() const { return local_.membership().local; }

  Accord meet(const Objection& objection) {
    Accord accord{Verdict::of(local_.rank(), objection), {}, local_.size()};
    core::run(local_, circle_.fold(accord.both));
    accord.own_side = accord.both.context;
    if (bridge_ != nullptr) {
      Accord other;
      bridge_->swap(bytes_of(accord), bytes_of(other));
      accord.both.merge(other.both);
      accord.size = other.size;
    }
    core::run(local_, circle_.spread(bytes_of(accord)));
    accord.both.enforce(objection);
    return accord;
  }

  SharedRoster introduce(const Accord& accord) {
    std::vector<Introduction> others(accord.size);
    const auto bytes = std::as_writable_bytes(std::span(others));
    if (bridge_ != nullptr) {
      std::vector<Introduction> own;
      for (const Member& member : *own_roster()) own.push_back({member.identity, *member.contact});
      bridge_->swap(std::as_bytes(std::span(own)), bytes);
    }
    core::run(local_, circle_.spread(bytes));
    return share_in_process<const Roster>(accord.own_side, count_in_process(*own_roster()), [&] {
      auto members = std::make_shared<Roster>();
      for (const Introduction& other : others) {
        members->push_back({other.identity, remember_card(other.card)});
      }
      return members;
    });
  }

  Communicator& local_;
  Circle circle_;
  Bridge* bridge_;
};

}  // namespace

Communicator& congruent(Communicator& parent, const Objection& objection) {
  const auto check = CollectiveCheck::pass(parent);
  return make_child(parent, in_context(parent.membership(), agree(parent, objection)));
}

Duplication duplicate(Communicator& parent, Objection& objection, bool blocking) {
  // The blocking form has been checked by now.
  std::unique_ptr<CollectiveCheck> check;
  if (!blocking) {
    ++counts_of(parent).constructors;
    check = CollectiveCheck::of(parent, {}, Form::nonblocking_constructor);
  }
  // Until the ranks have agreed, it has a context in which nothing can match.
  Communicator& made =
      make_child(parent, in_context(parent.membership(), runtime().new_contexts()));
  made.topology = parent.topology;
  made.of_threads = parent.of_threads;
  if (!objection) {
    objection = objection_of([&] { parent.attributes.copy_to(parent.handle(), made.attributes); });
  }
  const Verdict verdict = Verdict::of(parent.rank(), objection);
  const Circle circle =
      check ? Circle(parent, 0, construction_tags + check->number() % construction_tags)
            : Circle(parent);
  return {made, finish_duplicate(circle, made, verdict, objection, std::move(check))};
}

Communicator* split(Communicator& parent, int color, int key, const Objection& objection) {
  const Offers offers(parent, color, key, objection);
  if (color == MPI_UNDEFINED) return nullptr;
  const Selection local(parent.membership().local, ranks_with(color, offers.local()));
  const Selection remote(parent.membership().remote, ranks_with(color, offers.remote()));
  if (parent.inter() && remote.ranks().empty()) return nullptr;

  // Each side's first member has offered a context, which names that side's roster.
  const int claimants = local.count_in_process() + remote.count_in_process();
  const Context own = offers.local()[local.ranks()[0]].verdict.context;
  Membership membership{own, local.position_of(parent.rank()), local.roster(own, claimants), {}};
  if (parent.inter()) {
    const Context other = offers.remote()[remote.ranks()[0]].verdict.context;
    membership.remote = remote.roster(other, claimants);
    membership.context = std::max(own, other);
  }
  return &make_child(parent, std::move(membership));
}

Communicator* create(Communicator& parent, const std::optional<Group>& group, Objection objection) {
  std::vector<int> ranks;
  if (!objection) objection = objection_of([&] { ranks = ranks_of_subgroup(parent, *group); });
  const auto own = std::find(ranks.begin(), ranks.end(), parent.rank());
  if (own == ranks.end()) return split(parent, MPI_UNDEFINED, 0, objection);
  return split(parent, parent.inter() ? 0 : ranks[0], static_cast<int>(own - ranks.begin()),
               objection);
}

Communicator* create_among(Communicator& parent, const Group& group, int tag,
                           const Objection& objection) {
  const Selection members(parent.membership().local, ranks_of_subgroup(parent, group));
  const int position = members.position_of(parent.rank());
  Verdict verdict = Verdict::of(position, objection);
  if (position < group.size()) {
    const Circle circle(parent, members.ranks(), position, tag);
    run(parent, circle.agree(verdict));
  }
  verdict.enforce(objection);
  if (position == group.size()) return nullptr;
  const SharedRoster roster = members.roster(verdict.context, members.count_in_process());
  return &make_child(parent, {verdict.context, position, roster, nullptr});
}

Communicator& merge(Communicator& parent, bool high, const Objection& objection) {
  const Offers offers(parent, 0, high ? 1 : 0, objection);
  const Roster& local = *parent.membership().local;
  const Roster& remote = parent.peers();
  const bool first = std::pair(offers.local()[0].key, local[0].identity) <
                     std::pair(offers.remote()[0].key, remote[0].identity);
  const Context context = (first ? offers.local() : offers.remote())[0].verdict.context;
  const int claimants = count_in_process(local) + count_in_process(remote);
  const SharedRoster roster = share_in_process<const Roster>(context, claimants, [&] {
    auto members = std::make_shared<Roster>(local);
    members->insert(first ? members->end() : members->begin(), remote.begin(), remote.end());
    return members;
  });
  const int rank = parent.rank() + (first ? 0 : parent.peer_count());
  return make_child(parent, {context, rank, roster, nullptr});
}

Communicator& join(Communicator& local, int leader, Bridge* bridge, const Objection& objection) {
  const auto check = CollectiveCheck::pass(local);
  return Joining(local, leader, bridge).run(objection);
}

}  // namespace mpix::core
