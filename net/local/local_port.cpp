// Lends rings to busy peers, and handles full and closed mailboxes.
#include "net/local/local_port.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

namespace mpix::net::local {
namespace {

constexpr std::uint32_t packets_for_offer = 16;
constexpr std::uint32_t packets_between_reviews = 1024;
constexpr std::uint32_t bytes_for_area = 1 << 20;
// A reader that followed a long stream to its end would hold up the stream that it has to send.
constexpr std::size_t bytes_in_batch = 256 * 1024;

// Stands in for the mailbox of a peer whose segment is gone. Nothing but its flag is ever used.
Mailbox& closed_mailbox() {
  static const auto* const segment = [] {
    const auto* made = new std::shared_ptr(Segment::create(threads::Reach::process));
    (*made)->mailbox(0).closed = true;
    return made;
  }();
  return (*segment)->mailbox(0);
}

}  // namespace

LocalLink::LocalLink(LocalPort& port, Address own, const Card& peer)
    : Link(Ring::max_payload),
      own_(own),
      other_process_(process_of(own) != process_of(peer.address)),
      port_(port),
      segment_(Segment::find(mailbox_of(peer))) {
  mailbox_ = segment_ ? &segment_->mailbox(mailbox_of(peer).index) : &closed_mailbox();
  ring_ = &mailbox_->inbox;
  doorbell_ = &mailbox_->doorbell_of(peer.address);
}

std::byte* LocalLink::reserve_block() {
  HeldBlocks::Name name{};
  std::byte* const payload =
      length_ <= Block::max_payload && has_own_cell() ? blocks_->take(name) : nullptr;
  if (payload == nullptr) return nullptr;
  length_ = Cell::length_in(name, length_);
  last_block_ring_ = ring_;
  last_block_end_ = ++end_.cell;
  return payload;
}

// A ring that was left is read before the next.
bool LocalLink::has_unread_block() const {
  return last_block_ring_ != nullptr && !peer_closed() &&
         static_cast<std::int32_t>(last_block_end_ - last_block_ring_->consumed().cell) > 0;
}

std::byte* LocalLink::reserve_slowly() {
  if (peer_closed()) {
    // Nobody will read it, so it goes to a place of our own.
    if (!port_.sink_) port_.sink_ = std::make_unique<Ring>();
    own_ring_ = false;
    ring_ = port_.sink_.get();
    end_ = ring_->after({}, length_);
    return ring_->payload(end_, length_);
  }
  if (own_ring_) {
    look_at_consumer();
    if (ring_->fits(ring_->after(end_, length_), consumed_)) return reserve(length_);
  } else if (ring_->claim(length_, end_)) {
    if (other_process_) threads::acquire_from_other_process();
    return ring_->payload(end_, length_);
  }
  if (!std::exchange(blocked_, true)) port_.blocked_.push_back(this);
  return nullptr;
}

bool LocalLink::has_room_to_spare(std::size_t bytes) {
  bytes -= std::min(bytes, room_in_blocks());
  // Up to one payload's length is lost where the area wraps round.
  const auto needed = static_cast<std::uint32_t>(bytes + Ring::max_payload) + ring_->capacity() / 4;
  const Position end{end_.cell + Ring::cell_count / 2, end_.byte + needed};
  if (!own_ring_ || ring_->fits(end, consumed_)) return own_ring_;
  if (peer_closed()) return false;
  look_at_consumer();
  return ring_->fits(end, consumed_);
}

void LocalLink::look_at_consumer() {
  consumed_ = ring_->consumed();
  if (other_process_) threads::acquire_from_other_process();
}

bool LocalLink::peer_gone() {
  const Mailbox& own = port_.mailbox_;
  return peer_closed() && own.inbox.all_consumed() &&
         (lent_ring_ < 0 || !own.rings[lent_ring_].has_packet());
}

void LocalLink::send_notice(std::uint8_t kind, int ring) try {
  if (!peer_closed() && reserve(0) != nullptr) commit({static_cast<std::uint64_t>(ring), 0, kind});
} catch (const std::bad_alloc&) {
  // Like one that finds no room, the notice is left out.
}

void LocalLink::switch_ring(std::uint8_t kind, int ring) {
  const bool entering = kind == LocalPort::enter;
  Position mark;
  if (entering == own_ring_ || peer_closed() || !mailbox_->inbox.claim(0, mark)) return;
  own_ring_ = entering;
  ring_ = entering ? &mailbox_->rings[ring] : &mailbox_->inbox;
  end_ = consumed_ = ring_->consumed();
  if (other_process_) threads::acquire_from_other_process();
  mailbox_->inbox.publish(mark, 0, own_, {static_cast<std::uint64_t>(ring), 0, kind},
                          other_process_);
  wake_peer();
}

LocalPort::LocalPort(Address address, std::shared_ptr<Segment> segment, std::uint32_t index)
    : mailbox_(segment->mailbox(index)),
      doorbell_(mailbox_.doorbell_of(address)),
      address_(address),
      segment_(std::move(segment)),
      index_(index),
      block_pool_(mailbox_.blocks, segment_->mapping()) {}

LocalPort::~LocalPort() {
  mailbox_.closed.store(true, std::memory_order_release);
  wake_peers();
  // The flags stay, since peers may still read them, and so may blocks.
  const bool blocks_stay = std::ranges::any_of(
      links_, [](const auto& entry) { return entry.second.has_unread_block(); });
  segment_->mapping().discard(&mailbox_.inbox,
                              mailbox_.blocks + (blocks_stay ? 0 : Block::in_mailbox));
}

LocalLink& LocalPort::link(const Contact& peer) {
  // With room for every link, a poll that answers a peer need not allocate.
  blocked_.reserve(std::bit_ceil(links_.size() + 1));
  return links_.try_emplace(peer->address, *this, address_, *peer).first->second;
}

bool LocalPort::forget(Address peer) {
  LocalLink& link = links_.at(peer);
  if (!link.peer_gone()) return false;
  if (link.lent_ring_ >= 0) take_back(link.lent_ring_);
  std::erase(blocked_, &link);
  if (const int area = area_of(link); area >= 0) area_holders_[area] = nullptr;
  links_.erase(peer);
  return true;
}

// Null for a peer that is not known yet, or cannot be mapped. It stays on the inbox.
LocalLink* LocalPort::find_link(Address peer) {
  if (const auto found = links_.find(peer); found != links_.end()) return &found->second;
  try {
    const Contact contact = find_card(peer);
    return contact ? &link(contact) : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void LocalPort::rest() {
  if (blocked_.empty()) return;
  for (LocalLink* link : blocked_) {
    link->blocked_ = false;
    link->ring_->set_starved();
  }
  blocked_.clear();
  threads::fence_for_all(threads::Reach::node);
}

bool LocalPort::needs_poll() const {
  for (auto left = polled_rings_.load(std::memory_order_acquire); left != 0; left &= left - 1) {
    if (mailbox_.rings[std::countr_zero(left)].has_packet()) return true;
  }
  return mailbox_.inbox.has_packet();
}

bool LocalPort::poll(Receiver& receiver) {
  struct Declining {
    static bool deliver_quickly(const Envelope&, std::span<const std::byte>) { return false; }
  } declining;
  return poll(receiver, declining);
}

template <class Stop>
void LocalPort::read(int ring, Receiver& receiver, std::uint32_t limit, Stop stop) {
  mailbox_.rings[ring].consume(
      limit,
      [&](Address from, const Envelope& envelope, std::span<const std::byte> payload) {
        if (stop(envelope, payload.size())) return false;
        note_origin(from);
        if (envelope.kind < offer) return receiver.deliver(from, envelope, payload);
        answer(from, envelope.kind, static_cast<int>(envelope.first));
        return true;
      },
      loans_[ring].borrower->blocks_.get());
}

void LocalPort::read_lent(int ring, Receiver& receiver, bool begun) {
  std::size_t total = 0;
  read(ring, receiver, batch, [&](const Envelope& envelope, std::size_t bytes) {
    total += bytes;
    return std::exchange(begun, true) &&
           (total > bytes_in_batch || receiver.may_be_early(envelope, bytes));
  });
  const std::uint32_t bytes = mailbox_.rings[ring].consumed().byte;
  if (bytes - loans_[ring].bytes_at_last_look < bytes_for_area) return;
  loans_[ring].bytes_at_last_look = bytes;
  if (mailbox_.rings[ring].capacity() == Ring::data_bytes) look_for_area(ring);
}

int LocalPort::area_of(const LocalLink& link) const {
  const auto* const found = std::find(area_holders_.begin(), area_holders_.end(), &link);
  return found != area_holders_.end() ? static_cast<int>(found - area_holders_.begin()) : -1;
}

// A holder keeps its area until another peer wants it while the holder has no ring.
void LocalPort::look_for_area(int ring) {
  LocalLink& borrower = *loans_[ring].borrower;
  for (int area = 0; area < Mailbox::area_count && area_of(borrower) < 0; ++area) {
    const LocalLink* holder = area_holders_[area];
    if ((holder == nullptr || holder->lent_ring_ < 0) &&
        segment_->mapping().reserve(mailbox_.area(area).data(), mailbox_.area(area).size())) {
      area_holders_[area] = &borrower;
#ifdef MADV_POPULATE_WRITE
      // One call is cheaper than a fault for each page, which is what an older kernel is left with.
      madvise(mailbox_.area(area).data() - threads::staging_offset, mailbox_.area(area).size(),
              MADV_POPULATE_WRITE);
#endif
    }
  }
  if (area_of(borrower) >= 0) return borrower.send_notice(recall, ring);
  for (const LocalLink* holder : area_holders_) {
    if (holder != nullptr && holder->lent_ring_ >= 0 && is_idle(holder->lent_ring_))
      ask_back(holder->lent_ring_);
  }
}

bool LocalPort::read_inbox(Receiver& receiver) {
  const std::uint32_t taken = mailbox_.inbox.consume(
      batch, [&](Address from, const Envelope& envelope, std::span<const std::byte> payload) {
        const int ring = static_cast<int>(envelope.first);
        note_origin(from);
        inbox_blocker_ = from;
        if (envelope.kind < offer) {
          if (!receiver.deliver(from, envelope, payload)) return false;
          count_inbox_packet(from);
        } else if (envelope.kind == enter) {
          polled_rings_.fetch_or(1U << ring);
        } else if (envelope.kind == leave) {
          if (!end_loan(ring, receiver)) return false;
        } else {
          answer(from, envelope.kind, ring);
        }
        inbox_blocker_ = {};
        return true;
      });
  if (taken == 0) return false;
  if (since_review_ >= packets_between_reviews) review_loans(receiver);
  if (mailbox_.inbox.take_starved()) wake_peers();
  return true;
}

void LocalPort::answer(Address from, std::uint8_t notice, int ring) {
  if (LocalLink* link = find_link(from)) link->switch_ring(notice == offer ? enter : leave, ring);
}

void LocalPort::count_inbox_packet(Address from) {
  ++since_review_;
  LocalLink* link = find_link(from);
  if (link == nullptr || ++link->inbox_packets_ % packets_for_offer != 0) return;
  if (link->lent_ring_ < 0) {
    auto* const loan = std::find_if(loans_.begin(), loans_.end(),
                                    [](const Loan& loan) { return loan.borrower == nullptr; });
    const auto ring = loan - loans_.begin();
    if (loan == loans_.end() || !segment_->mapping().reserve(&mailbox_.rings[ring], sizeof(Ring)))
      return;
    if (!link->blocks_)
      link->blocks_.reset(new (std::nothrow) HeldBlocks(block_pool_, link->mailbox_->blocks));
    if (!link->blocks_) return;
    const int area = area_of(*link);
    mailbox_.rings[ring].use_area(area >= 0 ? mailbox_.area(area) : std::span<std::byte>());
    loan->borrower = link;
    link->lent_ring_ = static_cast<int>(ring);
  }
  link->send_notice(offer, link->lent_ring_);
}

// The inbox is busy, so rings that have carried nothing since the last review are wanted back.
void LocalPort::review_loans(Receiver& receiver) {
  since_review_ = 0;
  for (int ring = 0; ring < Mailbox::ring_count; ++ring) {
    if (loans_[ring].borrower == nullptr || !is_idle(ring)) continue;
    if (!loans_[ring].borrower->peer_closed()) {
      ask_back(ring);
    } else if (mailbox_.inbox.all_consumed()) {
      // A closed peer cannot answer, and none of its marks is still on the way.
      end_loan(ring, receiver);
    }
  }
}

// Since this was last asked.
bool LocalPort::is_idle(int ring) {
  const Position now = mailbox_.rings[ring].consumed();
  return std::exchange(loans_[ring].at_last_review, now) == now;
}

// The offer may have found no room, and only a ring that was entered can be left.
void LocalPort::ask_back(int ring) {
  const bool entered = (polled_rings_.load(std::memory_order_relaxed) >> ring & 1) != 0;
  loans_[ring].borrower->send_notice(entered ? recall : offer, ring);
}

// What is left in the ring precedes whatever its borrower has since put in the inbox.
bool LocalPort::end_loan(int ring, Receiver& receiver) {
  read(ring, receiver, Ring::cell_count, [](const Envelope&, std::size_t) { return false; });
  if (mailbox_.rings[ring].has_packet()) return false;
  take_back(ring);
  return true;
}

void LocalPort::take_back(int ring) {
  polled_rings_.fetch_and(~(1U << ring));
  std::exchange(loans_[ring].borrower, nullptr)->lent_ring_ = -1;
}

// A starved peer that has not yet got a single packet through is left to its progress thread.
void LocalPort::wake_peers() {
  for (auto& entry : links_) entry.second.wake_peer();
}

std::unique_ptr<LocalPort> LocalTransport::open_local(Address address) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Segment> segment = newest_.lock();
  if (!segment || used_ == Segment::mailbox_count) {
    newest_ = segment = Segment::create(reach_);
    used_ = 0;
  }
  Mailbox& mailbox = segment->mailbox(used_);
  if (!segment->mapping().reserve(&mailbox, offsetof(Mailbox, rings))) {
    throw Failure(fmt::format("fallocate could not reserve {} bytes of shared memory: {}",
                              sizeof(Ring), std::strerror(errno)));
  }
  new (&mailbox.doorbell_of(address)) threads::Doorbell(reach_);
  return std::make_unique<LocalPort>(address, segment, used_++);
}

void LocalTransport::check_reach(const Card& own, const Card& peer) {
  if (process_of(own.address) == process_of(peer.address)) return;
  // A peer that got no shared segment has a better reason to tell.
  if (mailbox_of(peer).segment.descriptor < 0) return;
  const auto neighbour = Segment::find(mailbox_of(peer));
  if (!neighbour) {
    throw Failure(fmt::format("the shared segment of process {} is not visible as /proc/{}/fd/{}",
                              static_cast<int>(process_of(peer.address)),
                              mailbox_of(peer).segment.pid, mailbox_of(peer).segment.descriptor));
  }
  Segment::find(mailbox_of(own))->keep(neighbour, mailbox_of(peer).index);
}

}  // namespace mpix::net::local
