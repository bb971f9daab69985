// The copy of a large message between two endpoints of one process, from buffer to buffer.
//
// The message is cut into chunks, and either side may claim the next. So the sender can copy all,
// which is mostly fastest, both can work at once, and the receiver can finish without the sender.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "core/endpoint/region.hpp"
#include "net/transport.hpp"
#include "threads/backoff.hpp"

namespace mpix::core {

// The only memory that both sides write. It is reused but never freed, and each message has claim
// numbers of its own. So the sender may move on while the receiver can still try for a chunk.
struct alignas(64) ClaimCounter {
  struct Recycle {
    void operator()(ClaimCounter* counter) const;
  };
  using Pointer = std::unique_ptr<ClaimCounter, Recycle>;
  static Pointer make();

  std::atomic<std::uint64_t> next{0};
  Region from;  // may be read only by a side that holds a chunk
  ClaimCounter* next_spare = nullptr;
};

// What one side has copied so far.
struct CopyReport {
  std::uint64_t bytes = 0;
  float nanoseconds = 0;  // its cost, if the message is timed
  std::uint32_t unused = 0;
};

// One side's view of the copy.
class SharedCopy {
 public:
  // For the sender. The tuner chooses the stores, and whether the receiver joins in at once.
  // Returns the key for the receiver.
  net::RemoteKey offer(ClaimCounter& counter, const Region& from, threads::Tuner& tuner);
  // For the sender: whether the tuner can spare this message, and has found that the two cores
  // fetch each other's lines slowly. Packets then gain, since the receiver fetches while the sender
  // writes.
  bool prefers_packets() const;
  // For the receiver.
  void accept(const net::RemoteKey& rkey);
  // For both. One side takes its chunks from the front, and the other from the back.
  void aim(const Region& into, std::size_t bytes, bool from_front);

  // Claims and copies one chunk, and says whether others may be left.
  bool copy_chunk();
  // Passes the report to `bool send(report)`, unless the other side has it. False if that fails.
  template <class Send>
  bool report(Send send) {
    if (has_news_ && send(own_)) has_news_ = false;
    return !has_news_;
  }
  bool has_news() const { return has_news_; }
  void note(const CopyReport& report) { other_ = report; }
  bool complete() const { return own_.bytes + other_.bytes == bytes_; }
  // For the sender, once it is complete: tells the tuner what its choice cost.
  void rate() const;

  // For the receiver: it is not to copy unless the sender stays away.
  void stand_by() { joins_ = false; }
  // For the receiver: whether to claim a chunk now. `signs` changes with any work that explains why
  // the sender has not come to this message.
  bool is_due(std::uint32_t signs);

 private:
  ClaimCounter* counter_ = nullptr;
  threads::Tuner* tuner_ = nullptr;  // the sender's
  std::uint64_t first_claim_ = 0;
  Region into_;
  std::size_t bytes_ = 0;
  std::size_t chunk_bytes_ = 0;
  std::uint32_t chunks_ = 0;
  std::uint32_t own_chunks_ = 0;
  std::uint32_t other_chunks_ = 0;  // as last seen
  std::uint32_t signs_ = 0;
  threads::Clock::time_point patience_ends_{};
  CopyReport own_;
  CopyReport other_;
  threads::Tuner::Turn turn_;
  threads::Stores stores_ = threads::Stores::vector;
  bool timed_ = false;
  bool joins_ = false;
  bool from_front_ = false;
  bool has_news_ = false;
};

}  // namespace mpix::core
