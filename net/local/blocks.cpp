// Chooses the block for a payload.
#include "net/local/blocks.hpp"

#include <algorithm>
#include <bit>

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

// An answer uses the blocks in the order in which they came. So a short piece meets the lines of a
// short one, and pieces follow each other in memory. Between far cores a gap between them would
// lose all that blocks gain, since the reader's prefetcher runs on from one to the next.
void HeldBlocks::keep(Name name) {
  Name* const top = &stack_[count_++];
  std::copy_backward(top - just_read_, top, top + 1);
  *(top - just_read_++) = name ^ Block::in_mailbox;
}

std::byte* HeldBlocks::take(Name& name) {
  just_read_ = 0;
  if (count_ > 0) return payload_of(name = stack_[--count_]);
  const int index = earned_ > 0 ? pool_.take() : -1;
  earned_ = index >= 0 ? earned_ - 1 : 0;
  if (index < 0) return nullptr;
  from_pool_ |= std::uint64_t{1} << index;
  return payload_of(name = static_cast<Name>(index));
}

}  // namespace mpix::net::local
