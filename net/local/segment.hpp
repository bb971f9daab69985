// The memory that holds mailboxes: private to the process, or shared with the node's others.
#pragma once

#include <atomic>
#include <bitset>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "net/card.hpp"
#include "net/local/ring.hpp"
#include "threads/doorbell.hpp"

namespace mpix::net::local {

// All that an endpoint's local peers write to. It serves one endpoint and is never reused, so a
// late packet harms nobody.
struct Mailbox {
  static constexpr int ring_count = 16;

  threads::Doorbell doorbell;
  std::atomic<bool> closed;
  alignas(4096) Ring inbox;  // for first contact, and for all peers that have no ring
  Ring rings[ring_count];    // backed by memory only once they are lent to a peer
};

// A shared segment is a memfd, which has no name that could outlive the job. Another process
// of the same user opens it through /proc.
class Segment {
 public:
  static constexpr std::uint32_t mailbox_count = 16;

  // Both throw Failure. find() returns null if the owner has closed the segment.
  static std::shared_ptr<Segment> create(threads::Reach reach);
  static std::shared_ptr<Segment> find(const MailboxCard& card);

  explicit Segment(const MailboxCard& card) : card_(card) {}
  ~Segment();
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  Mailbox& mailbox(std::uint32_t index) const { return mailboxes_[index]; }
  MailboxCard card(std::uint32_t index) const;

  // Backs a part with memory now, so that touching it cannot raise SIGBUS. False sets errno.
  bool reserve(const void* start, std::size_t bytes) const;
  // Gives a closed mailbox's queues back to the system.
  void discard(Mailbox& mailbox) const;

  // Keeps another process's segment mapped while this one lives and that mailbox is open.
  void keep(const std::shared_ptr<Segment>& neighbour, std::uint32_t index);

 private:
  static constexpr std::size_t bytes = mailbox_count * sizeof(Mailbox);

  void map(int descriptor);

  MailboxCard card_;
  int descriptor_ = -1;  // held only by the owner of a shared segment
  Mailbox* mailboxes_ = nullptr;
  std::mutex mutex_;
  std::unordered_map<std::shared_ptr<Segment>, std::bitset<mailbox_count>> neighbours_;
};

}  // namespace mpix::net::local
