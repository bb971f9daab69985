// The process's table of those blocks, by address.
#include "net/allocations.hpp"

#include <map>
#include <mutex>

#include "net/transport.hpp"

namespace mpix::net {
namespace {

struct Block {
  std::span<std::byte> memory;
  std::mutex mutex;  // held while an attachment is made, which holds up no other block
  std::map<const void*, std::shared_ptr<void>> attachments;
};

struct Table {
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<Block>, std::greater<>> blocks;
};

// Never destroyed, since MPI_Free_mem may be called from a destructor at exit.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

std::shared_ptr<Block> block_holding(std::span<const std::byte> part) {
  const std::lock_guard lock(table().mutex);
  const auto found = table().blocks.lower_bound(part.data());
  if (found == table().blocks.end()) return nullptr;
  const std::span<std::byte> memory = found->second->memory;
  return part.data() + part.size() <= memory.data() + memory.size() ? found->second : nullptr;
}

}  // namespace

void note_allocation(std::span<std::byte> block) noexcept try {
  // What fits in a packet is never registered.
  if (block.size() <= Link::least_max_payload) return;
  auto noted = std::make_shared<Block>();
  noted->memory = block;
  const std::lock_guard lock(table().mutex);
  table().blocks[block.data()].swap(noted);
} catch (const std::bad_alloc&) {
  return;
}

void forget_allocation(const void* start) noexcept try {
  decltype(Table::blocks)::node_type destroyed_last;
  const std::lock_guard lock(table().mutex);
  destroyed_last = table().blocks.extract(start);
} catch (const std::bad_alloc&) {
  return;  // there is no table
}

void* attachment_of(std::span<const std::byte> part, const void* owner,
                    const MakeAttachment& make) {
  const std::shared_ptr<Block> block = block_holding(part);
  if (!block) return nullptr;
  const std::lock_guard lock(block->mutex);
  const auto [place, added] = block->attachments.try_emplace(owner);
  if (added) place->second = make(block->memory);
  return place->second.get();
}

void detach_all(const void* owner) noexcept try {
  const std::lock_guard lock(table().mutex);
  for (const auto& [start, block] : table().blocks) {
    const std::lock_guard block_lock(block->mutex);
    block->attachments.erase(owner);
  }
} catch (const std::bad_alloc&) {
  return;  // there is no table
}

}  // namespace mpix::net
