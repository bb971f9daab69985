// What a rank keeps from one collective of a communicator to the next.
#pragma once

#include "core/collectives/check.hpp"
#include "core/collectives/team_sync.hpp"
#include "core/communicator/communicator.hpp"

namespace mpix::core {

// One rank's tags and lanes for its communicator's collectives. Blocking collectives share
// one lane, nonblocking ones take a few others in rotation, and a persistent one has its own.
// All ranks make the same calls in the same order, so they agree on these without messages.
class CollectiveState {
 public:
  // The nonblocking collectives of one lane. A later one starts at once, but its task waits.
  struct Queue {
    explicit Queue(std::uint32_t lane) : sync(lane) {}

    collectives::TeamSync sync;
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

  collectives::TeamSync& blocking_sync() { return blocking_; }

  Queue& next_queue() {
    const std::uint32_t index = queued_ % queues_.size();
    std::unique_ptr<Queue>& queue = queues_[index];
    if (!queue) queue = std::make_unique<Queue>(1 + index);
    ++queued_;
    return *queue;
  }

  // For the plan that takes the next persistent tag.
  std::uint32_t next_persistent_lane() const { return 1 + queues_.size() + plans_; }

 private:
  static constexpr std::uint32_t persistent_tags = 1 << 30;

  [[gnu::noinline]] static void create(Communicator& communicator) {
    const Endpoint::Guard guard(communicator.endpoint().lock());
    if (!communicator.collectives)
      communicator.collectives = std::make_shared<CollectiveState>(communicator);
  }

  collectives::TeamSync blocking_{0};
  std::uint32_t plans_ = 0;
  std::uint32_t queued_ = 0;
  std::array<std::unique_ptr<Queue>, 8> queues_;
  Communicator& communicator_;
};

}  // namespace mpix::core
