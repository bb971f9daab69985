// Chooses the block for a payload.
#include "net/local/blocks.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace mpix::net::local {

int BlockPool::take() {
  const int index = std::countr_zero(unused_);
  if (unused_ == 0 || !mapping_.reserve(&blocks_[index], sizeof(Block))) return -1;
  unused_ &= unused_ - 1;
  return index;
}

void HeldBlocks::earn(std::size_t bytes) {
  earned_ = std::min(earned_ + (bytes + Block::max_payload - 1) / Block::max_payload,
                     most_from_pool - std::popcount(from_pool_));
}

// An answer uses the blocks in the order in which they came, so a short piece meets the lines of a
// short one.
void HeldBlocks::keep(Name name) {
  Name* const top = &stack_[count_++];
  std::copy_backward(top - just_read_, top, top + 1);
  *(top - just_read_++) = name ^ Block::in_mailbox;
}

// Pieces should also follow each other in memory, since the reader's prefetcher runs on from one to
// the next. Between far cores, gaps would lose all that blocks gain.
std::byte* HeldBlocks::take(Name& name) {
  const bool goes_on = std::exchange(just_read_, 0) == 0;
  if (count_ > 0) {
    Name* const top = &stack_[--count_];
    if (goes_on && *top != taken_ + 1) {
      Name* const next = std::find(stack_.data(), top, taken_ + 1);
      if (next != top) std::rotate(next, next + 1, top + 1);
    }
    return payload_of(name = taken_ = *top);
  }
  const int index = earned_ > 0 ? pool_.take() : -1;
  earned_ = index >= 0 ? earned_ - 1 : 0;
  if (index < 0) return nullptr;
  from_pool_ |= std::uint64_t{1} << index;
  return payload_of(name = static_cast<Name>(index));
}

}  // namespace mpix::net::local
