// One endpoint's rank in a communicator.
#pragma once

#include <array>
#include <map>

#include "core/communicator/attributes.hpp"
#include "core/communicator/error_handler.hpp"
#include "core/communicator/roster.hpp"
#include "core/endpoint/endpoint.hpp"
#include "core/endpoint/peer_cache.hpp"

namespace mpix::core {

class CollectiveState;
class Origins;
class PartitionedMatcher;
class SendBuffer;
struct Topology;

// The indexes of MPIX_COMM_TWORLD and MPIX_COMM_PROCESS lie below those of any table.
[[gnu::visibility("hidden")]] inline const MPI_Comm tworld_handle = abi::Comm::make(1);
[[gnu::visibility("hidden")]] inline const MPI_Comm process_handle = abi::Comm::make(2);
// Empty for a handle that is not predefined.
std::string_view predefined_name(MPI_Comm handle);

// Fixed for the communicator's life, and the same on all its ranks but for `rank`.
struct Membership {
  Context context{};  // the same on both sides of an intercommunicator
  int rank = 0;
  Roster::Pointer local;
  Roster::Pointer remote;  // null for an intracommunicator
  // Of the ranks that sends name. Null unless a model made the communicator, or its original.
  std::shared_ptr<const Origins> origins{};
};

// What the user has told a communicator about itself.
struct Labels {
  std::optional<std::string> name;
  std::uint8_t assertions = 0;  // a bit for each mpi_assert_ hint that is true
};

// How far a rank has come in its communicator's collectives. A report reads it from any thread.
struct CollectiveCounts {
  std::atomic<std::uint32_t> begun{0};  // numbers the collectives, alike on all ranks
  std::atomic<std::uint32_t> constructors{0};
  // Under MPIX_CHECK.
  std::atomic<std::uint32_t> checked{0};
  std::atomic<int> blocked_thread{0};
};

// Its constructor and mutable members need the endpoint's lock; create() and release() take it.
class Communicator final : public Client {
 public:
  // With a `name`, such as MPIX_COMM_TWORLD, it is reached through a thread's binding and gets
  // no handle of its own.
  static Communicator& create(Endpoint& endpoint, Membership membership,
                              ErrorHandler::Pointer handler, MPI_Comm name = MPI_COMM_NULL);
  // Gives up the handle. The object lives on while requests use it. Never waits for a peer.
  void release();
  // At finalize, for all that have handles of their own.
  static void release_all();

  Endpoint& endpoint() const { return endpoint_; }
  MPI_Comm handle() const { return handle_; }
  int rank() const { return membership_.rank; }
  int size() const { return size_; }
  const Membership& membership() const { return membership_; }
  Identity identity() const { return membership_.local->identity(rank()); }
  // For a duplicate, which has its handle before the ranks have agreed. Takes the lock.
  void settle(Context context);
  bool inter() const { return membership_.remote != nullptr; }

  // Those that ranks in sends and receives name: the remote group, if there is one.
  const Roster& peers() const { return inter() ? *membership_.remote : *membership_.local; }
  int peer_count() const { return peer_count_; }

  Context context(ContextKind kind = ContextKind::user) const {
    return membership_.context + static_cast<std::uint64_t>(kind);
  }

  // An intercommunicator's local group, as an intracommunicator without a handle.
  Communicator& local_part() const { return *local_part_; }

  // These two take the lock.
  ErrorHandler::Pointer error_handler() const;
  void set_error_handler(ErrorHandler::Pointer handler);
  // Under the lock: the error, bound for this communicator's handler.
  RoutedError route(const Error& error) const { return {error, error_source(), handler_}; }
  ErrorSource error_source() const { return owner.value_or(handle_); }

  // Under the lock.
  Peer& peer(int rank) {
    Peer* recent = recent_peer(rank);
    return recent != nullptr ? *recent : look_up(rank);
  }
  // Null unless the rank is valid and was used lately.
  [[gnu::always_inline]] Peer* recent_peer(int rank) const { return recent_.find(rank); }

  bool awaits(int source, net::Address peer) const override;
  void strike_peers(std::unordered_set<net::Address>& addresses) const override;

  // Touched only by the thread that starts a collective, one at a time as the standard requires.
  // It is destroyed under the endpoint's lock.
  std::shared_ptr<CollectiveState> collectives;
  // Likewise touched only there: tells apart the messages of constructors that overlap.
  std::uint32_t constructions = 0;
  CollectiveCounts counts;

  // For core/diagnosis/: called under the endpoint's lock as each communicator goes.
  static inline void (*before_destruction)(const Communicator&) = nullptr;

 private:
  Communicator(Endpoint& endpoint, Membership membership, ErrorHandler::Pointer handler);
  ~Communicator() override;
  Peer& look_up(int rank);

  Endpoint& endpoint_;
  int peer_count_ = 0;
  MPI_Comm handle_ = MPI_COMM_NULL;
  Membership membership_;
  PeerCache recent_;
  ErrorHandler::Pointer handler_;
  Communicator* local_part_ = nullptr;
  int size_ = membership_.local->size();

 public:
  // What no message needs comes last, away from the lines that the data path reads.
  // These three are set before the user has the handle.
  std::optional<ErrorSource> owner;  // the file or window whose requests use this communicator
  std::shared_ptr<const Topology> topology;
  bool of_threads = false;  // a thread communicator, or a duplicate of one
  Labels labels;            // under the lock
  Attributes attributes;
  std::shared_ptr<SendBuffer> send_buffer;  // under the lock; once made, it stays
  // Under the lock: partitioned receives that have no send yet, by source and tag.
  std::map<std::pair<int, int>, std::shared_ptr<PartitionedMatcher>> partitioned;
};

[[gnu::visibility("hidden")]] extern HandleTable<Communicator, abi::Comm> communicator_handles;

// For a constructor that is given a group whose endpoint has been freed.
[[noreturn]] void refuse_freed_endpoint();

inline Communicator& communicator_of(const Request& request) {
  return static_cast<Communicator&>(*request.client);
}

}  // namespace mpix::core
