// Cuts blocks from a few large, sparse mappings, and takes them back when their users have gone.
#include "net/shared_heap.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "net/transport.hpp"

namespace mpix::net {
namespace {

// These are sizes of address space. Each mapping is twice as large as the one before.
constexpr std::size_t first_mapping = std::size_t{64} << 20;
constexpr std::size_t largest_mapping = std::size_t{64} << 30;
// So many of the latest blocks keep their pages, for a program that makes and frees in a loop.
constexpr std::size_t warm_blocks = 4;

}  // namespace

SharedHeap::Block SharedHeap::allocate(std::size_t bytes, std::size_t zeroed, Name& name) {
  std::unique_lock lock(mutex_);
  const Extent extent = find_room(std::bit_ceil(sizeof(Header) + bytes));
  Header* const header = &extent.header();
  if (!extent.mapping->reserve(header, sizeof(Header) + zeroed)) {
    free_[extent.bytes].push_back(extent);
    throw Failure("fallocate could not reserve shared memory");
  }
  lock.unlock();
  threads::acquire_from_other_process();
  auto* const start = reinterpret_cast<std::byte*>(header + 1);
  std::memset(start, 0, zeroed);
  header->users.store(1, std::memory_order_relaxed);
  name = {extent.mapping->name(), extent.mapping->bytes(), extent.offset};
  return {start, [heap = shared_from_this(), extent](std::byte*) { heap->retire(extent); }};
}

SharedHeap::Block SharedHeap::open(const Name& name) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<SharedMapping>& mapping = mappings_[name.mapping.id];
  if (!mapping) mapping = SharedMapping::open(name.mapping, name.mapping_bytes);
  if (!mapping) throw Failure("the shared memory of another process is not visible");
  Header& header = Extent{mapping.get(), name.offset, 0}.header();
  lock.unlock();
  header.users.fetch_add(1, std::memory_order_relaxed);
  return {reinterpret_cast<std::byte*>(&header + 1),
          [heap = shared_from_this(), &header](std::byte*) {
            threads::release_to_other_process();
            // Release: the next user of the block comes after all that this one did to it.
            header.users.fetch_sub(1, std::memory_order_release);
          }};
}

SharedHeap::Extent SharedHeap::find_room(std::size_t bytes) {
  for (std::size_t age = 1; age <= std::min(warm_blocks, retired_.size()); ++age) {
    const auto candidate = retired_.end() - static_cast<std::ptrdiff_t>(age);
    if (candidate->bytes != bytes || !candidate->unused()) continue;
    const Extent extent = *candidate;
    retired_.erase(candidate);
    return extent;
  }
  reclaim_oldest();
  if (std::vector<Extent>& free = free_[bytes]; !free.empty()) {
    const Extent extent = free.back();
    free.pop_back();
    return extent;
  }
  if (newest_ == nullptr || used_ + bytes > newest_->bytes()) {
    const std::size_t size =
        std::max(newest_ != nullptr ? 2 * newest_->bytes() : first_mapping, bytes);
    if (size > largest_mapping) throw Failure("the shared heap is full");
    auto mapping = SharedMapping::create(size, threads::Reach::node);
    std::unique_ptr<SharedMapping>& kept = mappings_[mapping->name().id];
    kept = std::move(mapping);
    newest_ = kept.get();
    used_ = 0;
  }
  used_ += bytes;
  return {newest_, used_ - bytes, bytes};
}

void SharedHeap::retire(const Extent& extent) noexcept try {
  extent.header().users.fetch_sub(1, std::memory_order_release);
  const std::lock_guard lock(mutex_);
  retired_.push_back(extent);
  reclaim_oldest();
} catch (const std::bad_alloc&) {
  // The block is not used again.
}

// Two at a time, so that the list shrinks, and no call takes long while others hold on to many.
void SharedHeap::reclaim_oldest() {
  for (int i = 0; i < 2 && retired_.size() > warm_blocks; ++i) {
    const Extent extent = retired_.front();
    if (extent.unused()) {
      const std::byte* const start = extent.mapping->data() + extent.offset;
      extent.mapping->discard(start, start + extent.bytes);
      free_[extent.bytes].push_back(extent);
    } else {
      retired_.push_back(extent);
    }
    retired_.pop_front();
  }
}

}  // namespace mpix::net
