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
    fence,
    started,
    locks,
    lock_all,
  };

  Epochs(Window& window, Communicator& communicator, const Table& table, Origin& origin);

  // A target that is reached by loads and stores, if an operation on it needs no admit(); else
  // null.
  [[gnu::always_inline]] const Exposure* open_target(int rank) const {
    const Exposure* target = recent_[slot_of(rank)].load(std::memory_order_acquire);
    if (target->rank == rank) [[likely]]
      return target;
    target = table_.direct(rank);
    return target != nullptr &&
                   (state() == State::fence ||
                    grants_[target->member].load(std::memory_order_acquire) >= Grant::shared)
               ? target
               : nullptr;
  }
  // Whether that target is also locked.
  [[gnu::always_inline]] bool is_locked_directly(int rank) const {
    return state() >= State::locks && open_target(rank) != nullptr;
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
  static constexpr std::size_t recent_targets = 16;
  // Stand in an empty slot. The second has a rank that does not belong to slot 0, and the first one
  // that belongs to no other.
  static const std::array<Exposure, 2> nobody;

  static std::size_t slot_of(int rank) { return static_cast<unsigned>(rank) % recent_targets; }
  void forget_recent(int rank) {
    recent_[slot_of(rank)].store(&nobody[slot_of(rank) == 0], std::memory_order_relaxed);
  }

  // Under the lock.
  std::atomic<Grant>& grant(int rank);
  void begin(State state);
  [[noreturn]] void refuse(std::string_view wanted) const;

  void acquire(int rank, std::atomic<Grant>& grant, Grant kind);
  void wait_for_turn(const Exposure& target, TicketLock::Ticket ticket);
  void release(int rank, Grant grant);
  void close();
  void notify(int rank, int tag);

  std::array<std::atomic<const Exposure*>, recent_targets> recent_;  // some that are locked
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
