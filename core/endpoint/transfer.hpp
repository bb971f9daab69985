// One side of a large or synchronous message, and the table that finds it by its number.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/endpoint/shared_copy.hpp"

namespace mpix::core {

struct Peer;
struct Request;

// Packets and fetches change the state; Rendezvous::step() acts on it.
struct Transfer {
  enum class State : std::uint8_t {
    // The sender's.
    rts_sent,    // waits for the receiver
    cancel_due,  // must ask the receiver to drop its RTS
    streaming,
    sent,         // must withdraw its rkey
    withdrawing,  // completes its request once the peer can no longer reach the buffer
    // The receiver's.
    matched,    // must choose how the data comes
    pulling,    // makes a shared copy alone
    fetching,   // waits for the link
    cts_due,    // must ask for a stream
    receiving,  // waits for packets
    received,   // must complete its request
    ack_due,    // must tell the sender
    // Either side's, in a shared copy.
    sharing,     // claims chunks
    report_due,  // must tell the other side how much it has copied
    reported,    // waits for the other side's report
    // It has no more to do, but is still in its peer's queue.
    ended,
  };

  State state{};
  bool queued = false;
  bool pushes = false;  // it is the sender's side of a shared copy
  bool takes_head = false;
  Transfer* next = nullptr;
  std::uint64_t number = 0;
  Request* request = nullptr;  // null once that is complete
  Peer* peer = nullptr;
  net::Address from{};
  std::uint64_t counterpart = 0;  // its number at the other side
  std::optional<net::RemoteKey> rkey;
  std::size_t bytes = 0;
  std::size_t moved = 0;  // in a stream
};

// A number holds a slot's index and a serial, so a late packet finds nothing. No number is 0.
class TransferTable {
 public:
  // What few transfers need is kept from one use of the slot to the next.
  struct Slot : Transfer {
    SharedCopy copy;
    ClaimCounter::Pointer counter;
  };
  static Slot& slot_of(Transfer& transfer) { return static_cast<Slot&>(transfer); }

  Transfer& add(Transfer::State state) {
    if (spare_.empty()) [[unlikely]]
      grow();
    std::unique_ptr<Slot>& slot = slots_[spare_.back()];
    if (!slot) [[unlikely]]
      slot = std::make_unique<Slot>();
    Transfer& transfer = *slot;
    transfer = {};
    transfer.state = state;
    transfer.number = (serial_ += 2) << 32 | spare_.back();
    spare_.pop_back();
    return transfer;
  }

  Transfer* find(std::uint64_t number) const {
    const auto index = static_cast<std::uint32_t>(number);
    Slot* slot = index < slots_.size() ? slots_[index].get() : nullptr;
    return slot != nullptr && slot->number == number && number != 0 ? slot : nullptr;
  }

  void remove(Transfer& transfer) {
    const auto index = static_cast<std::uint32_t>(std::exchange(transfer.number, 0));
    if (index >= most_kept) slots_[index].reset();
    spare_.push_back(index);
  }

  // The visitor may remove the transfer that it is given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& slot : slots_) {
      if (slot && slot->number != 0) visit(*slot);
    }
  }

 private:
  static constexpr std::uint32_t most_kept = 256;

  // With room for every index, remove() cannot fail.
  void grow() {
    spare_.reserve(std::bit_ceil(slots_.size() + 1));
    slots_.emplace_back();
    spare_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
  }

  std::vector<std::unique_ptr<Slot>> slots_;
  std::vector<std::uint32_t> spare_;
  std::uint64_t serial_ = 1;  // odd
};

}  // namespace mpix::core
