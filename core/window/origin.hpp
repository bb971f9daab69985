// A window's rank as an origin, towards the targets that it reaches only through their endpoints.
//
// Packets leave within their call, which waits if the link has no room, so only answers are ever
// outstanding. Contiguous puts and gets go by RDMA where the link has it: see origin_rdma.cpp.
#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "core/communicator/communicator.hpp"
#include "core/progress/waiter.hpp"
#include "core/window/operation.hpp"
#include "core/window/packets.hpp"
#include "core/window/waiting.hpp"
#include "threads/backoff.hpp"

namespace mpix::core::rma {

// What lets an origin access one target. From `shared` on it may.
enum class Grant : std::uint8_t {
  none,
  asked,
  shared,
  exclusive,
  unchecked,  // a lock under MPI_MODE_NOCHECK
  started,    // by MPI_Win_start
};

class Origin {
 public:
  Origin(Window& window, Communicator& communicator)
      : window_(window), communicator_(communicator), endpoint_(communicator.endpoint()) {}
  ~Origin();
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;

  // ---- Called without the endpoint's lock. They throw if the target is lost. ----

  // A request, if there is one, completes when the origin's buffers are done with. After an
  // exception it is the caller's to release.
  void issue(const OneSidedOperation& operation, Request* request);
  // Returns once the lock is granted.
  void lock(int rank, bool exclusive);
  // The next completion waits for it. An unlock is a packet, and may overtake RDMA, so that is
  // completed first.
  void start_unlock(int rank);

  // Both wait for the results of earlier operations, and with `at_target` for their effects too.
  // They then throw what a target has refused since the last such call.
  void complete(int rank, bool at_target);
  void complete_all(bool at_target) {
    if (any_busy_.load(std::memory_order_acquire)) complete_busy(at_target);
  }

  bool uses_rdma() const { return uses_rdma_.load(std::memory_order_relaxed); }

  // ---- Under the lock ----

  std::atomic<Grant>& grant(int rank) { return target(rank).grant; }
  // One packet to a target of this node, if there is room.
  bool send_block(int rank, Verb verb, const Update& update, ByteRange range, const Buffer& operand,
                  const Buffer& result);
  // Of a lock that was not free when this origin asked for it.
  std::optional<Holder> holder(int rank) { return target(rank).holder; }

  // As a packet handler. The header's source is valid.
  void handle(Kind kind, Header header, const Packet& packet);
  void lose(const Peer& peer);
  bool remind();

 private:
  // A question whose answer brings data.
  struct Fetch {
    std::uint64_t question = 0;
    Buffer result;
    std::size_t position = 0;
    std::size_t bytes = 0;
    Request* request = nullptr;
    bool last = false;  // of its operation
  };

  // A packet before it has left.
  struct Outgoing {
    Kind kind;
    Header header{};
    std::span<const Segment> segments{};
    Region operand{};
    std::size_t position = 0;
    std::size_t operand_bytes = 0;
    const Fetch* fetch = nullptr;
  };

  struct Target;

  // An RDMA operation. One that fails stays in its list until packets have done its job.
  struct Transfer final : net::Completion {
    enum class Type : std::uint8_t { write, read, flush };

    Transfer(Origin& origin, Target& target) : origin(origin), target(target) {}
    void complete(bool succeeded) noexcept override;

    Origin& origin;
    Target& target;
    std::list<Transfer>::iterator place;
    std::uint64_t number = 0;
    Type type{};
    bool failed = false;
    std::uint64_t offset = 0;
    std::span<std::byte> local;
    Request* request = nullptr;
  };

  // What a target's counts must reach for the operations so far to be complete.
  struct Mark {
    std::uint64_t question = 0;
    std::uint64_t transfer = 0;
    std::uint64_t repeats = 0;
  };

  struct Target {
    Target(int rank, Peer& peer) : rank(rank), peer(peer) {}
    bool owes() const { return answered.load(std::memory_order_relaxed) != asked || blocked; }
    // A lock that another thread waits for is no operation, and may be long in coming.
    Mark mark(bool at_target) const {
      if (!at_target)
        return {fetches.empty() ? 0 : fetches.back().question, transfers_begun, repeats};
      return {asked - (asked == lock_question && asked > 0 ? 1 : 0), transfers_begun, repeats};
    }

    int rank;
    Peer& peer;
    std::atomic<Grant> grant{Grant::none};
    std::uint64_t asked = 0;
    std::uint64_t lock_question = 0;
    std::atomic<std::uint64_t> answered{0};
    std::deque<Fetch> fetches;
    bool unconfirmed = false;  // the last packet was no question
    bool busy = false;         // it is in the list
    bool blocked = false;      // the last packet found no room
    std::optional<Error> error;
    std::optional<Holder> holder;

    std::uint64_t traffic = 0;  // packets, both ways
    std::uint64_t traffic_at_reminder = 0;
    bool summoned = false;  // its progress thread, since the last packet

    bool knows_key = false;  // or has asked for it
    bool unflushed = false;  // RDMA writes have been started since the last flush
    net::WindowKey key;
    std::list<Transfer> transfers;
    std::uint64_t transfers_begun = 0;
    std::atomic<std::uint64_t> transfers_ended{0};  // all up to this number
    std::uint64_t repeats = 0;                      // of transfers, in packets
  };

  // Under the lock.
  Target& target(int rank) {
    return recent_ != nullptr && recent_->rank == rank ? *recent_ : look_up(rank);
  }
  Target& look_up(int rank);
  bool try_send(Target& target, const Outgoing& packet);
  void mark_busy(Target& target);
  void take_answer(Target& target, std::span<const std::byte> data, const Error* error);
  net::Started start_transfer(Target& target, Transfer::Type type, std::uint64_t offset,
                              std::span<std::byte> local, Request* request);
  void end_transfer(Transfer& transfer, const Error* error = nullptr);
  bool repeat(Transfer& transfer);
  bool repeat_failed_transfers();

  Target& find_target(int rank);
  // Calls `attempt` under the lock until it returns true.
  template <class Attempt>
  void persist(Target& target, Attempt attempt) {
    const auto locked = [&] {
      const Endpoint::Guard guard(endpoint_.lock());
      if (target.peer.lost()) throw target.peer.loss();
      return attempt();
    };
    if (locked()) [[likely]]
      return;
    const WindowWait wait(window_, WindowWait::Reason::room, target.rank);
    wait_until(endpoint_, locked);
  }
  void send_batches(Target& target, const OneSidedOperation& operation, Request* request);
  bool issue_by_rdma(Target& target, const OneSidedOperation& operation, Request* request);
  Mark begin_completion(Target& target, bool at_target);
  void await(Target& target, Mark mark, WindowWait::Reason reason);
  void end_completion(Target& target, Mark mark, bool at_target);
  void complete_busy(bool at_target);

  Window& window_;
  Communicator& communicator_;
  Endpoint& endpoint_;
  std::unordered_map<int, Target> targets_;
  Target* recent_ = nullptr;
  std::vector<Target*> busy_;  // all with something unfinished or unreported
  std::atomic<bool> any_busy_{false};
  std::atomic<bool> uses_rdma_{false};
  std::size_t failed_transfers_ = 0;
  std::size_t fetching_bytes_ = 0;
  threads::Clock::time_point next_reminder_;
};

}  // namespace mpix::core::rma
