// Partitioned sends and receives. Each of the sender's partitions travels as soon as it is ready.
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

 private:
  void notify(PartitionedNotice::Stage stage);
  Task round();

  PartitionedNotice notice_;
  std::vector<Pending> sends_;
  std::vector<std::atomic<bool>> marked_;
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
  Task receive_partition(int partition, std::byte* copy);
  void note_arrival(std::size_t offset, std::size_t bytes);

  PartitionedClaim claim_;
  std::shared_ptr<PartitionedMatcher> matcher_;    // null for MPI_PROC_NULL
  std::vector<std::atomic<std::size_t>> missing_;  // bytes, for each partition
};

}  // namespace mpix::core
