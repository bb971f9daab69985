// Who the ranks of a communicator or group are. A process keeps one roster for all of its members.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <typeindex>

#include "core/communicator/runs.hpp"
#include "core/runtime.hpp"
#include "net/card.hpp"
#include "threads/adaptive_mutex.hpp"

namespace mpix::net {
class CardTable;
}

namespace mpix::core {

// An MPI process, as groups know it. It is separate from any ports: handle 0 of a new set of
// endpoints has its parent's identity and an address of its own.
enum class Identity : std::uint64_t {};

// That of a process's rank in MPI_COMM_WORLD. No address has the serial number 0.
constexpr Identity identity_of(net::Process process) {
  return static_cast<Identity>(make_address(process, 0));
}
// That of an endpoint which is a new MPI process.
constexpr Identity identity_of(net::Address address) { return static_cast<Identity>(address); }

// Runs of indexes into tables of cards, so a row or a column of a million ranks is one run. It is
// filled before it is shared, and then never changes.
class Roster {
 public:
  using Pointer = std::shared_ptr<const Roster>;

  // Consecutive ranks of one process. The card tells their process, node and transports.
  struct Stretch {
    int first;
    int count;
    const net::Card& card;
  };

  // Some cards of a table, whose names are their identities.
  static Pointer of(const std::shared_ptr<const net::CardTable>& table, int first, int count);
  // The members of `whole` at those ranks. If that is all of them in order, it is `whole` itself.
  static Pointer select(const Pointer& whole, const Runs<>& ranks);
  static Pointer slice(const Roster& whole, int first, int count = 1);

  void append(const Roster& from, int rank, int count = 1, int stride = 1) {
    members_.append_from(from.members_, rank, count, stride);
  }
  // A rank of the base's MPI_COMM_WORLD, or for MPI_UNDEFINED a member that equals no other.
  // Such members have an identity and nothing else.
  void append_process(int rank);

  int size() const { return members_.size(); }
  Identity identity(int rank) const;
  // MPI_UNDEFINED for one that it lacks.
  int rank_of(Identity identity) const;
  // The same for each member of `wanted`.
  Runs<> ranks_of(const Roster& wanted) const;

  // The rest is for a roster that has all its members' cards.
  bool has_cards() const;
  net::Address address(int rank) const;
  int rank_at(net::Address address) const;
  net::Card card(int rank) const;
  net::Contact contact(int rank) const { return remember_card(card(rank)); }
  void for_each_stretch(const std::function<void(const Stretch&)>& visit) const;
  int count_in_process() const;
  // For a CardTable of these members, in their order.
  std::vector<std::byte> pack() const;

  // What make() works out from the roster, shared for as long as somebody holds it. `variant` tells
  // apart several of one type. make() runs under the roster's lock.
  template <class Object, class Make>
  std::shared_ptr<const Object> derived(std::uint64_t variant, Make make) const {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const void>& kept = derived_[{typeid(Object), variant}];
    auto object = std::static_pointer_cast<const Object>(kept.lock());
    if (!object) kept = object = make();
    return object;
  }

 private:
  // Without a table, an index is a rank of MPI_COMM_WORLD, or a negative number that names a
  // stranger.
  using Members = Runs<std::shared_ptr<const net::CardTable>>;

  template <class Visit>
  void for_each_block(Visit visit) const;
  template <class IndexIn>
  int find(IndexIn index_in) const;

  Members members_;
  mutable std::atomic<int> in_process_{-1};
  mutable threads::AdaptiveMutex mutex_;
  mutable std::map<std::pair<std::type_index, std::uint64_t>, std::weak_ptr<const void>> derived_;
};

}  // namespace mpix::core
