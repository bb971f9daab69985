// Pairs partitioned receives with sends.
//
// The standard pairs those with one source and tag in the order of their initialisation. A pair is
// fixed when its send first starts. A request that is freed before that takes its counterpart's
// place in the order with it, unless the counterpart is started: then it has never counted.
#pragma once

#include <deque>

#include "core/messages/tasks.hpp"

namespace mpix::core {

// What a partitioned send tells its receiver: when it is initialised, and when it is first started
// or is freed without that.
struct PartitionedNotice {
  enum class Stage : int { initialised, started, freed };

  Context context{};  // of the pair's own; a partition that travels alone has its number as tag
  std::uint64_t partition_bytes = 0;
  int partitions = 0;
  Stage stage = Stage::initialised;
};

// A receive's side of the pairing. It changes under the endpoint's lock.
struct PartitionedClaim {
  bool started = false;
  std::optional<PartitionedNotice> send;
};

// Serves one source and tag of a communicator. Its functions take the endpoint's lock.
class PartitionedMatcher {
 public:
  PartitionedMatcher(Communicator& communicator, Partner from)
      : communicator_(communicator), from_(from) {}

  // The claim stays in place until it has its send, or is withdrawn.
  static std::shared_ptr<PartitionedMatcher> enter(Communicator& communicator, Partner from,
                                                   PartitionedClaim& claim);
  void withdraw(PartitionedClaim& claim);
  // Ends when the claim has its send. The caller keeps the matcher alive.
  Task await_send(PartitionedClaim& claim);

 private:
  void update();
  void read_notices();
  void pair();
  void note_change();

  Communicator& communicator_;
  Partner from_;
  std::deque<PartitionedNotice> sends_;
  std::deque<PartitionedClaim*> claims_;  // null for one that was withdrawn
  std::size_t decided_sends_ = 0;         // those that are started or freed
  std::size_t live_claims_ = 0;
  Request* listening_ = nullptr;  // for the next notice, while there are live claims
  PartitionedNotice incoming_;
  std::optional<Error> error_;
  std::atomic<std::uint64_t> changes_{0};
};

}  // namespace mpix::core
