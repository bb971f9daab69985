// The errands that register and deregister pieces, one at a time.
#include "net/verbs/pieces.hpp"

#include <algorithm>

namespace mpix::net::verbs {

Pieces::Pieces(Queues& queues, std::span<const std::byte> buffer, Use use,
               std::atomic<std::uint64_t>& registrations)
    : adapter_(queues.adapter()),
      errands_(queues.errands()),
      registrations_(registrations),
      buffer_(buffer),
      use_(use) {}

void Pieces::pin_next() {
  const bool by_window = use_ == Use::exposed_on_qp && adapter_.has_memory_windows();
  if (pinned_ == 0 && (use_ < Use::exposed || by_window)) {
    in_hand_ = {buffer_.size(), adapter_.lasting_region(buffer_, registrations_), nullptr};
    if (in_hand_.region != nullptr && by_window) memory_window_ = adapter_.take_memory_window();
    if (in_hand_.region != nullptr && (!by_window || memory_window_)) return;
  }
  const std::size_t bytes =
      std::min(piece_bytes(buffer_.size(), adapter_.limits()), buffer_.size() - pinned_);
  unsigned access = IBV_ACCESS_RELAXED_ORDERING;
  if (use_ == Use::target) access |= IBV_ACCESS_LOCAL_WRITE;
  if (use_ >= Use::exposed) access |= IBV_ACCESS_REMOTE_READ;
  ++registrations_;
  in_hand_.owned = adapter_.pin(buffer_.subspan(pinned_, bytes), access);
  in_hand_.region = in_hand_.owned.get();
  in_hand_.end = pinned_ + bytes;
}

void Pieces::unpin_oldest() { in_hand_ = {}; }

void Pieces::unpin_all() {
  if (memory_window_ && window_is_unbound_) adapter_.give_memory_window(std::move(memory_window_));
  memory_window_.reset();
  held_ = {};
}

void Pieces::take_result() {
  if (!std::exchange(pinning_, false)) return;
  failed_ = in_hand_.region == nullptr;
  if (failed_) return;
  pinned_ = in_hand_.end;
  held_[count_++] = std::move(in_hand_);
}

// Registering goes first, since the adapter waits for it. The last pieces are left to close().
void Pieces::advance() {
  if (errand_.busy()) return;
  take_result();
  if (failed_ || pinned_ == buffer_.size()) return;
  if (count_ < most_held) {
    pinning_ = true;
    errands_.start<&Pieces::pin_next>(errand_, *this);
  } else if (held_[0].end <= released_) {
    in_hand_ = std::move(held_[0]);
    std::shift_left(held_.begin(), held_.end(), 1);
    --count_;
    errands_.start<&Pieces::unpin_oldest>(errand_, *this);
  }
}

const Pieces::Piece* Pieces::at(std::size_t offset) const {
  for (const Piece& piece : std::span(held_).first(count_)) {
    if (offset < piece.end) return &piece;
  }
  return nullptr;
}

bool Pieces::close(bool window_is_unbound) {
  if (errand_.busy()) return false;
  if (std::exchange(closed_, true)) return true;
  take_result();
  count_ = 0;
  window_is_unbound_ = window_is_unbound;
  errands_.start<&Pieces::unpin_all>(errand_, *this);
  return false;
}

}  // namespace mpix::net::verbs
