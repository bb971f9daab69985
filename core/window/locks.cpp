// The epochs in which the target is passive: locks and flushes.
#include <algorithm>

#include "core/window/epochs.hpp"
#include "core/window/window.hpp"

namespace mpix::core::rma {

// The caller has set the grant to `asked`, and listed the target.
void Epochs::acquire(int rank, std::atomic<Grant>& grant, Grant kind) {
  const bool exclusive = kind == Grant::exclusive;
  if (kind == Grant::unchecked) {
    threads::full_fence();
  } else if (const Exposure* target = table_.direct(rank)) {
    const TicketLock::Ticket ticket = target->control->lock.take(exclusive);
    if (!target->control->lock.admits(ticket)) wait_for_turn(*target, ticket);
    target->control->holder.store({communicator_.rank(), exclusive}, std::memory_order_relaxed);
  } else {
    try {
      origin_.lock(rank, exclusive);
    } catch (...) {
      const Endpoint::Guard guard(endpoint_.lock());
      grant.store(Grant::none);
      std::erase(targets_, rank);
      if (state() == State::locks && targets_.empty()) state_.store(State::closed);
      endpoint_.doorbell().ring();
      throw;
    }
  }
  if (const Exposure* target = table_.direct(rank))
    recent_[slot_of(rank)].store(target, std::memory_order_release);
  grant.store(kind, std::memory_order_release);
  // Another thread's operation may be waiting for this same lock.
  endpoint_.doorbell().ring();
}

void Epochs::wait_for_turn(const Exposure& target, TicketLock::Ticket ticket) {
  const WindowWait wait(window_, WindowWait::Reason::lock, target.rank);
  const int own = table_.member(communicator_.rank())->member;
  Waiter waiter(&endpoint_);
  do {
    waiter.step();
    if (waiter.armed()) target.control->add_sleeper(own);
  } while (!target.control->lock.admits(ticket));
}

void Epochs::release(int rank, Grant grant) {
  const Exposure* target = table_.direct(rank);
  if (grant == Grant::unchecked) return threads::full_fence();
  if (target == nullptr) return origin_.start_unlock(rank);
  target->control->lock.release(grant == Grant::exclusive);
  bool has_sleepers = false;
  target->control->for_each_sleeper(table_.members().size(), [&](int) { has_sleepers = true; });
  if (!has_sleepers) return;
  const Endpoint::Guard guard(endpoint_.lock());
  window_.server().wake_sleepers(*target);
  endpoint_.after_work();
}

void Epochs::lock(int rank, bool exclusive, bool checked) {
  std::unique_lock guard(endpoint_.lock());
  std::atomic<Grant>& grant = this->grant(rank);
  if (state() == State::locks && grant.load(std::memory_order_relaxed) != Grant::none)
    fail(MPI_ERR_RMA_SYNC, "rank {} has locked rank {} already", communicator_.rank(), rank);
  targets_.reserve(std::bit_ceil(targets_.size() + 1));
  if (state() != State::locks) begin(State::locks);
  targets_.push_back(rank);
  grant.store(Grant::asked, std::memory_order_relaxed);
  guard.unlock();
  acquire(rank, grant, !checked ? Grant::unchecked : exclusive ? Grant::exclusive : Grant::shared);
}

void Epochs::unlock(int rank) {
  Grant held = Grant::none;
  {
    const Endpoint::Guard guard(endpoint_.lock());
    std::atomic<Grant>& grant = this->grant(rank);
    held = grant.load(std::memory_order_relaxed);
    if (state() != State::locks || held < Grant::shared)
      refuse(fmt::format("a lock on rank {}", rank));
    grant.store(Grant::none, std::memory_order_relaxed);
    forget_recent(rank);
    // Locks are mostly released in the order of taking, or in its reverse.
    *(targets_.back() == rank ? targets_.end() - 1 : std::ranges::find(targets_, rank)) =
        targets_.back();
    targets_.pop_back();
    if (targets_.empty()) state_.store(State::closed, std::memory_order_relaxed);
  }
  release(rank, held);
  if (table_.direct(rank) == nullptr) origin_.complete(rank, true);
}

// To lock a million targets would take as many packets. So only the memory that the caller can
// reach without an operation is locked now, and admit() sees to the rest.
void Epochs::lock_all(bool checked) {
  {
    const Endpoint::Guard guard(endpoint_.lock());
    begin(State::lock_all);
    grant_of_all_ = checked ? Grant::shared : Grant::unchecked;
  }
  if (table_.flavor() != Flavor::shared) return admit(communicator_.rank());
  for (const Exposure& member : table_.members()) admit(member.rank);
}

void Epochs::unlock_all() {
  if (state() != State::lock_all) refuse("an epoch of MPI_Win_lock_all");
  LocalError error;
  // So the flushes that must precede the unlocks overlap.
  if (origin_.uses_rdma()) keep_first(error, [&] { origin_.complete_all(true); });
  for (const int rank : targets_) keep_first(error, [&] { release(rank, grant_of_all_); });
  close();
  keep_first(error, [&] { origin_.complete_all(true); });
  if (error) throw Error(*error);
}

void Epochs::flush(int rank, bool at_target) {
  if (state() != State::lock_all) {
    const Endpoint::Guard guard(endpoint_.lock());
    if (state() != State::locks || grant(rank).load() < Grant::shared)
      refuse(fmt::format("a lock on rank {}", rank));
  }
  if (table_.direct(rank) == nullptr) return origin_.complete(rank, at_target);
  window_.flush_stores();
}

void Epochs::flush_all(bool at_target) {
  if (state() < State::locks) refuse("a lock");
  origin_.complete_all(at_target);
  window_.flush_stores();
}

}  // namespace mpix::core::rma
