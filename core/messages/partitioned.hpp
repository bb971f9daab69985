// Partitioned sends and receives. Each of the sender's partitions travels as soon as it is ready.
//
// Small ones travel as one message, if all are made ready before the sender's endpoint is next
// polled. Otherwise that poll splits the round, so no partition waits long for the others.
#pragma once

#include "core/messages/partitioned_matching.hpp"
#include "core/messages/plans.hpp"

namespace mpix::core {

class Partitioned : public Persistent {
 public:
  Partitioned(Communicator& communicator, const Buffer& buffer, int partitions, Partner partner);
  ~Partitioned() override { buffer_.type->release(); }

 protected:
  // Throws unless the request is active and has that partition.
  void check_partition(int partition) const;
  std::size_t partition_bytes() const {
    return partitions_ > 0 ? buffer_.bytes() / partitions_ : 0;
  }

  Communicator& communicator_;
  Buffer buffer_;
  int partitions_;
  Partner partner_;
};

class PartitionedSend final : public Partitioned {
 public:
  PartitionedSend(Communicator& communicator, const Buffer& buffer, int partitions, Partner to);

  Request& start() override;
  void on_free() override;
  // Any number of threads may call this at once.
  void ready(int partition);
  // The same if there is nothing to send and nothing wrong. Otherwise it changes nothing.
  [[gnu::always_inline]] bool ready_quickly(int partition) {
    const threads::BiasedEntry entry(communicator_.endpoint().lock());
    if (!entry || !as_one_ || active == nullptr) return false;
    const int unready = unready_.load(std::memory_order_relaxed) - 1;
    if (unready == 0 || unready + 1 == partitions_ ||
        static_cast<std::size_t>(partition) >= marks_.size() || marks_[partition] == round_) {
      return false;
    }
    marks_[partition] = round_;
    unready_.store(unready, std::memory_order_release);
    return true;
  }

 private:
  void notify(PartitionedNotice::Stage stage);
  Task round();
  void split();
  Pending send(const Region& from, int tag);
  Pending send_partition(int partition);

  PartitionedNotice notice_;
  bool as_one_ = false;  // in this round, so far
  Pending opening_;      // the one message, or the one that says that the round is split
  std::vector<Pending> sends_;
  // A partition is ready when its mark is the round's number. Pready works under the lock.
  std::vector<std::uint8_t> marks_;
  std::uint8_t round_ = 0;
  std::atomic<int> unready_{0};
};

class PartitionedReceive final : public Partitioned {
 public:
  PartitionedReceive(Communicator& communicator, const Buffer& buffer, int partitions,
                     Partner from);

  Request& start() override;
  void on_free() override;
  bool arrived(int partition) const;

 private:
  Task round(Outcome& outcome);
  Task receive_partitions(std::byte* copy);

  PartitionedClaim claim_;
  std::shared_ptr<PartitionedMatcher> matcher_;  // null for MPI_PROC_NULL
  bool matched_ = false;
  // Under the lock: the receives of the sender's partitions, while they go straight to the buffer.
  std::span<const Pending> posted_;
  bool all_arrived_ = false;
};

}  // namespace mpix::core
