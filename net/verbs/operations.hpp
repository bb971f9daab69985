// A link's own RDMA operations: fetches, and writes, reads and flushes on the peer's windows. Up to
// the copy limit their data passes through send slots, and above it the buffer is registered.
#pragma once

#include <optional>

#include "net/verbs/rdma.hpp"

namespace mpix::net::verbs {

struct Operation final : Tracker {
  enum class Kind : std::uint8_t { fetch, read, write, flush };

  // For one whose buffer is registered.
  struct Large {
    static constexpr std::size_t unused = SIZE_MAX;
    struct Grant {
      std::size_t end = 0;
      std::uint32_t rkey = 0;
    };

    Large() { starts.fill(unused); }

    std::optional<Pieces> pieces;
    std::array<std::size_t, 16> starts;  // of the requests in flight, which end in any order
    // The rest is for a fetch. The grants that may still be in use, by their count.
    std::array<Grant, Pieces::most_held> grants;
    std::size_t grants_taken = 0;
    std::size_t grants_released = 0;
    bool asked = false;
    bool gave_up = false;
  };

  void completed(const SendSlot& slot) override;

  Kind kind{};
  bool failed = false;
  int in_flight = 0;
  void* cookie = nullptr;  // a Completion, unless it is a fetch
  std::span<std::byte> local;
  RemoteKey remote;  // for a fetch, the key is the exposed buffer's number
  std::size_t posted = 0;
  std::size_t slot_bytes = 0;
  std::uint64_t writes_before = 0;
  std::unique_ptr<Large> large;
};

// The port's lists. An operation moves between lists, so a steady stream allocates nothing.
struct OperationLists {
  std::list<Operation> ended;  // for the receiver to hear of
  std::list<Operation> spare;
};

class Operations {
 public:
  explicit Operations(OperationLists& lists) : lists_(lists) {}

  bool has_room() const { return accesses_.size() < most_accesses; }
  bool is_flushed() const { return flushed_writes_ == writes_; }
  // A flush has no local buffer.
  Operation& add(Operation::Kind kind, const RemoteKey& remote, std::span<std::byte> local,
                 void* cookie, bool large);
  // Posts a small one's requests at once, as far as there is room.
  void hasten(Operation& operation, const RdmaContext& context);
  // It sends nothing, and needs no memory.
  void take_grant(std::uint64_t number, std::size_t end, std::span<const std::byte> rkey);

  bool active() const { return !fetches_.empty() || !accesses_.empty(); }
  bool has_requests() const;
  void advance(const RdmaContext& context);
  // For a connection that has stopped. Call until it returns true.
  bool wind_up();
  // Then, once the peer's QPs have stopped too.
  void fail_all();

 private:
  static constexpr std::size_t most_accesses = 128;

  void advance(std::list<Operation>& list, const RdmaContext& context);

  OperationLists& lists_;
  std::list<Operation> fetches_;
  std::list<Operation> accesses_;
  std::uint64_t writes_ = 0;
  std::uint64_t flushed_writes_ = 0;
};

}  // namespace mpix::net::verbs
