// The state of the epochs, and those in which the target is active: fences, and
// post-start-complete-wait. Locks are in locks.cpp.
#include "core/window/epochs.hpp"

#include "core/collectives/at_once.hpp"
#include "core/collectives/collectives.hpp"

namespace mpix::core::rma {
namespace {

using Reason = WindowWait::Reason;

// Posts and completions are empty messages on the window's own communicator. Each names its sender,
// so a post for a later epoch cannot open this one.
constexpr int post_tag = 0;
constexpr int complete_tag = 1;

}  // namespace

const std::array<Exposure, 2> Epochs::nobody{{{}, {0, 0, 1, nullptr, 0, 1, nullptr}}};

Epochs::Epochs(Window& window, Communicator& communicator, const Table& table, Origin& origin)
    : grants_(std::make_unique<std::atomic<Grant>[]>(table.members().size())),
      window_(window),
      communicator_(communicator),
      endpoint_(communicator.endpoint()),
      table_(table),
      origin_(origin) {
  for (int slot = 0; slot < std::ssize(recent_); ++slot) forget_recent(slot);
}

std::atomic<Grant>& Epochs::grant(int rank) {
  const Exposure* target = table_.direct(rank);
  return target != nullptr ? grants_[target->member] : origin_.grant(rank);
}

void Epochs::refuse(std::string_view wanted) const {
  constexpr std::array states{"has no access epoch open", "is in the epoch of a fence",
                              "is in an epoch of MPI_Win_start", "is in an epoch of MPI_Win_lock",
                              "is in an epoch of MPI_Win_lock_all"};
  fail(MPI_ERR_RMA_SYNC, "the call needs {}, but rank {} {}", wanted, communicator_.rank(),
       states[static_cast<std::size_t>(state())]);
}

// A fence opens an epoch only if operations follow, so another kind may take its place.
void Epochs::begin(State state) {
  if (this->state() > State::fence) refuse("the last access epoch to have ended");
  state_.store(state, std::memory_order_relaxed);
}

void Epochs::close() {
  const Endpoint::Guard guard(endpoint_.lock());
  for (const int target : targets_) {
    grant(target).store(Grant::none, std::memory_order_relaxed);
    forget_recent(target);
  }
  targets_.clear();
  state_.store(State::closed, std::memory_order_relaxed);
}

void Epochs::require_closed() const {
  if (state() > State::fence) refuse("the last access epoch to have ended");
  if (exposed_)
    fail(MPI_ERR_RMA_SYNC, "rank {} has not ended the epoch of its MPI_Win_post",
         communicator_.rank());
}

void Epochs::admit(int rank) {
  std::unique_lock guard(endpoint_.lock());
  if (state() == State::fence) return;
  std::atomic<Grant>& grant = this->grant(rank);
  while (grant.load(std::memory_order_relaxed) < Grant::shared) {
    if (state() != State::lock_all) refuse(fmt::format("an access epoch on rank {}", rank));
    if (grant.load(std::memory_order_relaxed) == Grant::none) {
      targets_.push_back(rank);
      grant.store(Grant::asked, std::memory_order_relaxed);
      guard.unlock();
      return acquire(rank, grant, grant_of_all_);
    }
    guard.unlock();
    const WindowWait wait(window_, Reason::lock, rank);
    wait_until(endpoint_, [&] { return grant.load() != Grant::asked; });
    guard.lock();
  }
}

void Epochs::fence(int assertions, LocalError error) {
  keep_first(error, [&] { require_closed(); });
  const bool fits = !error;
  keep_first(error, [&] { origin_.complete_all(true); });
  const WindowWait wait(window_, Reason::fence);
  if (!collectives::barrier_at_once(communicator_)) perform(communicator_, {});
  if (fits)
    state_.store((assertions & MPI_MODE_NOSUCCEED) != 0 ? State::closed : State::fence,
                 std::memory_order_relaxed);
  if (error) throw Error(*error);
}

void Epochs::notify(int rank, int tag) {
  if (Request* request = try_send(communicator_, {}, {rank, tag})) detach(*request);
}

void Epochs::post(const Group& group, bool checked) {
  if (exposed_) fail(MPI_ERR_RMA_SYNC, "the epoch of the last MPI_Win_post has not ended");
  table_.translate(group, origins_);
  exposed_ = true;
  if (!checked) return;
  for (const int origin : origins_) notify(origin, post_tag);
}

void Epochs::start(const Group& group, bool checked) {
  {
    const Endpoint::Guard guard(endpoint_.lock());
    begin(State::started);
    try {
      table_.translate(group, targets_);
      for (const int target : targets_) grant(target);
    } catch (...) {
      targets_.clear();
      state_.store(State::closed, std::memory_order_relaxed);
      throw;
    }
    for (const int target : targets_)
      grant(target).store(Grant::started, std::memory_order_relaxed);
  }
  if (!checked) return;
  for (const int target : targets_) {
    const WindowWait wait(window_, Reason::post, target);
    receive(communicator_, {}, {target, post_tag});
  }
}

void Epochs::complete() {
  if (state() != State::started) refuse("an epoch of MPI_Win_start");
  LocalError error;
  keep_first(error, [&] { origin_.complete_all(true); });
  for (const int target : targets_) keep_first(error, [&] { notify(target, complete_tag); });
  close();
  if (error) throw Error(*error);
}

bool Epochs::end_exposure(bool block) {
  if (!exposed_)
    fail(MPI_ERR_RMA_SYNC, "rank {} has no epoch of MPI_Win_post open", communicator_.rank());
  if (!block && !endpoint_.progress()) after_fruitless_test(endpoint_);
  while (!origins_.empty()) {
    const Partner origin{origins_.back(), complete_tag};
    if (!block && !probe(communicator_, origin)) return false;
    origins_.pop_back();
    const WindowWait wait(window_, Reason::complete, origin.rank);
    receive(communicator_, {}, origin);
  }
  exposed_ = false;
  return true;
}

}  // namespace mpix::core::rma
