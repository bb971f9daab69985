// A window's rank as a target: serves the packets of origins that cannot reach its memory.
#pragma once

#include <list>
#include <unordered_map>

#include "core/communicator/communicator.hpp"
#include "core/window/packets.hpp"
#include "core/window/table.hpp"

namespace mpix::core::rma {

// Called under the endpoint's lock.
class Server {
 public:
  // Not under the lock, and neither is the destructor: both may block.
  Server(Communicator& communicator, const Table& table);

  // As a packet handler. The header's source is valid.
  void handle(Kind kind, Header header, std::span<const std::byte> payload);
  // Gives up a lost origin's lock, or its place in the queue.
  void forget(net::Address origin);

  // After a release of the target's lock. A lack of memory leaves a sleeper to its timer.
  void wake_sleepers(const Exposure& target) noexcept;

 private:
  // The server takes a ticket for each origin that asks, and watches the lock on its behalf.
  struct Claim {
    TicketLock::Ticket ticket;
    std::list<Reply> grant;  // made ahead, so that granting cannot fail
    bool granted = false;
    bool abandoned = false;
  };

  net::Address address(int rank) const { return communicator_.peers().address(rank); }
  net::Contact contact(int rank) const;
  bool is_local(int rank) const;
  net::Envelope envelope(Kind kind, bool flag = false) const {
    return envelope_of(communicator_.context(), kind, {communicator_.rank(), flag});
  }
  std::span<std::byte> reply(int rank, Kind kind, std::size_t bytes = 0, bool flag = false);
  template <class Value>
  void reply_with(int rank, Kind kind, const Value& value, bool flag = false) {
    std::memcpy(reply(rank, kind, sizeof value, flag).data(), &value, sizeof value);
  }

  template <class Fill>
  void answer(int rank, std::size_t bytes, Fill fill);

  void serve(Verb verb, Header header, std::span<const std::byte> payload);
  void lock(int origin, bool exclusive);
  void release(int origin);
  void grant_in_turn();

  Communicator& communicator_;
  const Table& table_;
  const Exposure& own_;
  std::unique_ptr<net::Registration> registration_;
  std::unordered_map<int, Claim> claims_;
  std::list<int> waiting_;  // in the order of their tickets
};

}  // namespace mpix::core::rma
