// Gives each collective its tag and its lane, and drives its algorithm in one of the three forms.
#include "core/collectives/collectives.hpp"

#include "core/collectives/algorithms.hpp"
#include "core/collectives/check.hpp"
#include "core/communicator/caller.hpp"
#include "core/communicator/sharing.hpp"

namespace mpix::core {

using namespace collectives;

// One rank's tags and lanes for its communicator's collectives. Blocking collectives share
// one lane, nonblocking ones take a few others in rotation, and a persistent one has its own.
// All ranks make the same calls in the same order, so they agree on these without messages.
class CollectiveState {
 public:
  // The nonblocking collectives of one lane. A later one starts at once, but its task waits.
  struct Queue {
    std::optional<TeamSync> sync;
    std::uint64_t tickets = 0;
    std::atomic<std::uint64_t> served{0};  // the ticket whose task may use `sync` now
  };

  static CollectiveState& of(Communicator& communicator) {
    if (!communicator.collectives) [[unlikely]]
      create(communicator);
    return *communicator.collectives;
  }

  explicit CollectiveState(Communicator& communicator) : communicator_(communicator) {}

  int next_tag() {
    const std::uint32_t number = communicator_.counts.begun.load(std::memory_order_relaxed);
    communicator_.counts.begun.store(number + 1, std::memory_order_relaxed);
    return static_cast<int>(number % persistent_tags);
  }
  // Set apart, since the other tags come round again while a persistent request lives.
  int next_persistent_tag() {
    return static_cast<int>(persistent_tags + plans_++ % persistent_tags);
  }

  // Ranks that have disagreed on a call have counted it differently, but their checks have not.
  void follow(const CollectiveCheck& check) {
    plans_ = queued_ = check.number();
    communicator_.counts.begun.store(check.number(), std::memory_order_relaxed);
  }

  TeamSync& blocking_sync() {
    if (!blocking_) [[unlikely]] {
      make_sync(blocking_, 0);
      if (blocking_->size() == communicator_.size()) among_all_ = &*blocking_;
    }
    return *blocking_;
  }

  // The blocking TeamSync, if it exists and its team is all of an intracommunicator.
  TeamSync* sync_among_all() const { return among_all_; }

  Queue& next_queue() {
    const std::uint32_t index = queued_ % queues_.size();
    std::unique_ptr<Queue>& queue = queues_[index];
    if (!queue) queue = std::make_unique<Queue>();
    if (!queue->sync) make_sync(queue->sync, 1 + index);
    ++queued_;
    return *queue;
  }

  // For the plan that takes the next persistent tag.
  void make_persistent_sync(std::optional<TeamSync>& sync) {
    make_sync(sync, 1 + queues_.size() + plans_);
  }

 private:
  static constexpr std::uint32_t persistent_tags = 1 << 30;

  [[gnu::noinline]] void make_sync(std::optional<TeamSync>& sync, std::uint32_t lane);
  [[gnu::noinline]] static void create(Communicator& communicator) {
    const Endpoint::Guard guard(communicator.endpoint().lock());
    if (!communicator.collectives)
      communicator.collectives = std::make_shared<CollectiveState>(communicator);
  }

  TeamSync* among_all_ = nullptr;
  std::optional<TeamSync> blocking_;
  std::uint32_t plans_ = 0;
  std::uint32_t queued_ = 0;
  std::array<std::unique_ptr<Queue>, 8> queues_;
  Communicator& communicator_;
  std::shared_ptr<const Teams> teams_;
};

void CollectiveState::make_sync(std::optional<TeamSync>& sync, std::uint32_t lane) {
  const Roster& roster = *communicator_.membership().local;
  const net::Process process = process_of(communicator_.endpoint().card().address);
  // Groups with no rank in common may have one context, so a member's serial number joins the key.
  const auto key = [](const Member& first, std::uint32_t number) {
    return static_cast<std::uint64_t>(first.contact->address) << 32 | number;
  };
  if (!teams_) {
    const auto here = [&](const Member& member) {
      return process_of(member.contact->address) == process;
    };
    teams_ = share_in_process<const Teams>(
        communicator_.context(), count_in_process(roster),
        [&] { return std::make_shared<const Teams>(roster, process); },
        key(*std::find_if(roster.begin(), roster.end(), here), 0));
  }
  const collectives::TeamPlace place = teams_->place(communicator_.rank());
  const int members = teams_->size(place.team);
  sync.emplace(
      teams_, place,
      share_in_process<Lane>(
          communicator_.context(), members, [&] { return std::make_shared<Lane>(members); },
          key(roster[teams_->rank({place.team, 0})], lane)),
      lane != 0);
}

namespace {

Communicator& group_of(Communicator& communicator) {
  return communicator.inter() ? communicator.local_part() : communicator;
}

// Under MPIX_CHECK, takes the tag and lane of the next collective from its check.
std::unique_ptr<CollectiveCheck> followed(Communicator& communicator,
                                          std::unique_ptr<CollectiveCheck> check) {
  if (check) [[unlikely]] {
    CollectiveState::of(communicator).follow(*check);
    CollectiveState::of(group_of(communicator)).follow(*check);
  }
  return check;
}

// The two are the same on an intracommunicator.
struct Invocations {
  Invocations(Communicator& communicator, TeamSync& sync, int (CollectiveState::*next_tag)())
      : across{&communicator, &sync, (CollectiveState::of(communicator).*next_tag)()},
        local(across) {
    if (!communicator.inter()) return;
    local.communicator = &communicator.local_part();
    local.tag = (CollectiveState::of(*local.communicator).*next_tag)();
  }

  Invocation across;
  Invocation local;
};

Task algorithm_for(const Invocations& calls, const Operation& operation) {
  const Invocation& call = calls.across;
  if (call.communicator->inter()) return between_groups(call, calls.local, operation);
  const Buffer& from = operation.send.first;
  const Buffer& into = operation.receive.first;
  switch (operation.kind) {
    case Collective::barrier: return collectives::barrier(call);
    case Collective::broadcast: return collectives::broadcast(call, into, operation.root);
    case Collective::gather: return gather(call, from, operation.receive, operation.root);
    case Collective::scatter: return scatter(call, operation.send, into, operation.root);
    case Collective::allgather: return collectives::allgather(call, from, operation.receive);
    case Collective::alltoall: return collectives::alltoall(call, operation);
    case Collective::reduce: return reduce(call, from, into, *operation.reduction, operation.root);
    case Collective::allreduce: return reduce(call, from, into, *operation.reduction, everyone);
    case Collective::reduce_scatter: return reduce_scatter(call, operation);
    case Collective::scan: return scan(call, from, into, *operation.reduction, true);
    case Collective::exscan: return scan(call, from, into, *operation.reduction, false);
    case Collective::neighbour_allgather:
    case Collective::neighbour_alltoall: break;
  }
  return exchange_with_neighbours(call, operation);
}

// An operation that outlives its call, and so keeps its datatypes from being freed.
class HeldOperation {
 public:
  explicit HeldOperation(Operation operation) : operation_(std::move(operation)) {
    for_each_type(&Datatype::retain);
  }
  HeldOperation(HeldOperation&& other) noexcept : operation_(std::exchange(other.operation_, {})) {}
  ~HeldOperation() { for_each_type(&Datatype::release); }

  const Operation& operator*() const { return operation_; }

 private:
  void for_each_type(void (Datatype::*action)() const) const {
    for (const Parts* parts : {&operation_.send, &operation_.receive}) {
      (parts->first.type->*action)();
      for (const Buffer& part : parts->list) (part.type->*action)();
    }
  }

  Operation operation_;
};

bool calls_user_op(const Operation& operation) {
  return operation.reduction && operation.reduction->user_defined();
}

// Runs the algorithm, and ends with its error or the one that it noted on the way.
Task carry_out(const Invocations& calls, const Operation& operation) {
  calls.local.sync->forget_noted();
  co_await algorithm_for(calls, operation);
  calls.local.sync->throw_noted();
}

Task carry_out_in_turn(Invocations calls, HeldOperation operation, CollectiveState::Queue& queue,
                       std::uint64_t ticket, std::unique_ptr<CollectiveCheck> check) {
  const auto called = [&] { return queue.served.load(std::memory_order_acquire) == ticket; };
  if (calls_user_op(*operation)) (co_await this_strand())->use(std::make_unique<Caller>());
  co_await until(called, WakeSource::event(&queue, ticket));
  std::exception_ptr error;
  try {
    if (check) co_await check->agree();
    co_await carry_out(calls, *operation);
  } catch (...) {
    error = std::current_exception();
  }
  {
    Endpoint& endpoint = calls.local.communicator->endpoint();
    const Endpoint::Guard guard(endpoint.lock());
    queue.served.store(ticket + 1, std::memory_order_release);
    endpoint.scheduler().wake(WakeSource::event(&queue, ticket + 1));
  }
  if (error) std::rethrow_exception(error);
}

class PersistentCollective final : public Persistent {
 public:
  PersistentCollective(Communicator& communicator, Operation operation)
      : plan_(std::make_shared<Plan>(communicator, std::move(operation))) {}

  Request& start() override { return launch(*plan_->calls.across.communicator, round(plan_)); }

 private:
  struct Plan {
    Plan(Communicator& communicator, Operation arguments)
        : check(followed(communicator,
                         CollectiveCheck::of(communicator, arguments, Form::persistent))),
          operation(std::move(arguments)),
          calls(communicator, new_sync(communicator), &CollectiveState::next_persistent_tag) {}

    TeamSync& new_sync(Communicator& communicator) {
      CollectiveState::of(group_of(communicator)).make_persistent_sync(sync);
      return *sync;
    }

    std::unique_ptr<CollectiveCheck> check;
    std::exception_ptr refusal;
    HeldOperation operation;
    std::optional<TeamSync> sync;
    Invocations calls;
  };

  // A round holds the plan, in case the request is freed under it.
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  static Task round(std::shared_ptr<Plan> plan) {
    // After a refusal, the other ranks may have no such plan to start again.
    if (plan->refusal) std::rethrow_exception(plan->refusal);
    if (calls_user_op(*plan->operation)) (co_await this_strand())->use(std::make_unique<Caller>());
    try {
      if (plan->check) co_await plan->check->agree();
    } catch (...) {
      plan->refusal = std::current_exception();
      throw;
    }
    co_await carry_out(plan->calls, *plan->operation);
  }

  std::shared_ptr<Plan> plan_;
};

// The blocking TeamSync, if its team is all of the communicator and it has room for a meeting.
[[gnu::always_inline]] inline TeamSync* begin_at_once(Communicator& communicator) {
  CollectiveState* state = checking ? nullptr : communicator.collectives.get();
  TeamSync* sync = state != nullptr ? state->sync_among_all() : nullptr;
  if (sync == nullptr || !sync->has_room()) return nullptr;
  state->next_tag();
  return sync;
}

[[gnu::noinline]] void meet_slowly(Communicator& communicator, TeamSync& sync) {
  TeamSync::Wait arrivals = sync.all(Phase::arrived);
  wait_until(communicator.endpoint(), [&] { return arrivals(); });
  arrivals.await_resume();
}

}  // namespace

void perform(Communicator& communicator, const Operation& operation) {
  const auto check =
      followed(communicator, CollectiveCheck::pass(communicator, operation, Form::blocking));
  TeamSync& sync = CollectiveState::of(group_of(communicator)).blocking_sync();
  sync.forget_noted();
  run(communicator, algorithm_for({communicator, sync, &CollectiveState::next_tag}, operation));
  sync.throw_noted();
}

bool barrier_at_once(Communicator& communicator) {
  TeamSync* sync = begin_at_once(communicator);
  if (sync == nullptr) return false;
  sync->open(Purpose::barrier);
  sync->post(Phase::arrived);
  if (!sync->meet_briefly()) meet_slowly(communicator, *sync);
  return true;
}

bool allreduce_at_once(Communicator& communicator, const std::byte* from, const Buffer& into,
                       Kernel kernel) {
  const std::size_t bytes = into.bytes();
  TeamSync* sync = bytes <= SyncCell::room ? begin_at_once(communicator) : nullptr;
  if (sync == nullptr) return false;
  SyncCell& cell = sync->open(Purpose::reduce);
  cell.bytes = bytes;
  copy_bytes(cell.data, from, bytes);
  sync->post(Phase::arrived);
  sync->forget_noted();
  if (!sync->meet_briefly()) meet_slowly(communicator, *sync);
  if (sync->size() == 1) {
    copy_bytes(into.origin, cell.data, bytes);
  } else if (same_sizes(*sync)) {
    fold_packed_cells(*sync, 0, sync->size(), 0, into.origin, into.count, kernel);
  }
  sync->throw_noted();
  return true;
}

Task collective(Communicator& communicator, Operation operation) {
  auto check =
      followed(communicator, CollectiveCheck::of(communicator, operation, Form::nonblocking));
  CollectiveState::Queue& queue = CollectiveState::of(group_of(communicator)).next_queue();
  return carry_out_in_turn({communicator, *queue.sync, &CollectiveState::next_tag},
                           HeldOperation(std::move(operation)), queue, queue.tickets++,
                           std::move(check));
}

Request& persistent_collective(Communicator& communicator, Operation operation) {
  return persistent_request(
      communicator, std::make_unique<PersistentCollective>(communicator, std::move(operation)));
}

}  // namespace mpix::core
