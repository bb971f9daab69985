// The access and exposure epochs of one rank of a window.
#pragma once

#include "core/constructors/agreement.hpp"
#include "core/window/origin.hpp"
#include "core/window/table.hpp"

namespace mpix::core::rma {

// Called without the endpoint's lock, with ranks that are valid. A call that does not fit the
// epochs throws MPI_ERR_RMA_SYNC. Threads may lock, access and flush at the same time.
class Epochs {
 public:
  enum class State : std::uint8_t {
    closed,
    after_fence,  // an operation would begin a fence epoch, but another kind may still follow
    fence,
    started,
    locks,
    lock_all,
  };

  Epochs(Window& window, Communicator& communicator, const Table& table, Origin& origin);

  // Whether an operation may go ahead without admit().
  [[gnu::always_inline]] bool is_open(const Exposure& target) const {
    return grants_[target.member].load(std::memory_order_acquire) >= Grant::shared ||
           state() == State::fence;
  }
  [[gnu::always_inline]] bool is_locked(const Exposure& target) const {
    const Grant grant = grants_[target.member].load(std::memory_order_relaxed);
    return grant >= Grant::shared && grant != Grant::started;
  }
  // Before an operation. Under MPI_Win_lock_all, the first one on a target takes its lock.
  void admit(int rank);

  // The rank takes part even with an error, so that no other waits for ever.
  void fence(int assertions, LocalError error);

  void post(const Group& group, bool checked);
  void start(const Group& group, bool checked);
  void complete();
  // MPI_Win_wait, or without `block` MPI_Win_test.
  bool end_exposure(bool block);

  void lock(int rank, bool exclusive, bool checked);
  void unlock(int rank);
  void lock_all(bool checked);
  void unlock_all();
  void flush(int rank, bool at_target);
  void flush_all(bool at_target);

  // Throws unless the window may be freed.
  void require_closed() const;

  // For stall reports, under the lock.
  State state() const { return state_.load(std::memory_order_relaxed); }
  const std::vector<int>& targets() const { return targets_; }
  Grant grant_of(int rank) { return grant(rank).load(); }

 private:
  // Under the lock.
  std::atomic<Grant>& grant(int rank);
  void begin(State state);
  [[noreturn]] void refuse(std::string_view wanted) const;

  void acquire(int rank, std::atomic<Grant>& grant, Grant kind);
  void wait_for_turn(const Exposure& target, TicketLock::Ticket ticket);
  void release(int rank, Grant grant);
  void close();
  void notify(int rank, int tag);

  std::unique_ptr<std::atomic<Grant>[]> grants_;  // for each member; the Origin keeps the others
  std::atomic<State> state_{State::closed};
  Window& window_;
  Communicator& communicator_;
  Endpoint& endpoint_;
  const Table& table_;
  Origin& origin_;
  Grant grant_of_all_ = Grant::none;  // what MPI_Win_lock_all takes from each target
  std::vector<int> targets_;          // those with a grant, or asked for one
  bool exposed_ = false;
  std::vector<int> origins_;  // those that have yet to complete
};

}  // namespace mpix::core::rma
