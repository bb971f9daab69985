// Gives each collective its tag and its lane, and drives its algorithm in one of the three forms.
#include "core/collectives/collectives.hpp"

#include "core/collectives/algorithms.hpp"
#include "core/collectives/connect.hpp"
#include "core/collectives/state.hpp"
#include "core/communicator/caller.hpp"

namespace mpix::core {

using namespace collectives;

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
        local{&communicator, &sync, across.tag} {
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
  if (!calls.local.sync->connected()) co_await connect(calls.local);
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

// It outlives its rounds, since an active collective request cannot be freed.
class PersistentCollective final : public Persistent {
 public:
  PersistentCollective(Communicator& communicator, Operation operation)
      : check_(
            followed(communicator, CollectiveCheck::of(communicator, operation, Form::persistent))),
        operation_(std::move(operation)),
        sync_(CollectiveState::of(group_of(communicator)).next_persistent_lane()),
        calls_(communicator, sync_, &CollectiveState::next_persistent_tag) {}

  Request& start() override {
    const bool plain = !check_ && !calls_user_op(*operation_);
    return launch(*calls_.across.communicator, plain ? carry_out(calls_, *operation_) : round());
  }

 private:
  Task round() {
    // After a refusal, the other ranks may have no such plan to start again.
    if (refusal_) std::rethrow_exception(refusal_);
    if (calls_user_op(*operation_)) (co_await this_strand())->use(std::make_unique<Caller>());
    try {
      if (check_) co_await check_->agree();
    } catch (...) {
      refusal_ = std::current_exception();
      throw;
    }
    co_await carry_out(calls_, *operation_);
  }

  std::unique_ptr<CollectiveCheck> check_;
  std::exception_ptr refusal_;
  HeldOperation operation_;
  TeamSync sync_;
  Invocations calls_;
};

}  // namespace

void perform(Communicator& communicator, const Operation& operation) {
  std::unique_ptr<CollectiveCheck> check;
  if (checking) [[unlikely]]
    check = followed(communicator, CollectiveCheck::pass(communicator, operation, Form::blocking));
  TeamSync& sync = CollectiveState::of(group_of(communicator)).blocking_sync();
  sync.forget_noted();
  const Invocations calls(communicator, sync, &CollectiveState::next_tag);
  if (!sync.connected()) [[unlikely]]
    run(communicator, connect(calls.local));
  run(communicator, algorithm_for(calls, operation));
  sync.throw_noted();
}

Task collective(Communicator& communicator, Operation operation) {
  auto check =
      followed(communicator, CollectiveCheck::of(communicator, operation, Form::nonblocking));
  CollectiveState::Queue& queue = CollectiveState::of(group_of(communicator)).next_queue();
  return carry_out_in_turn({communicator, queue.sync, &CollectiveState::next_tag},
                           HeldOperation(std::move(operation)), queue, queue.tickets++,
                           std::move(check));
}

Request& persistent_collective(Communicator& communicator, Operation operation) {
  return persistent_request(
      communicator, std::make_unique<PersistentCollective>(communicator, std::move(operation)));
}

}  // namespace mpix::core
