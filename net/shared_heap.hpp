// Blocks of memory that one process hands out and the others of its node use. A mapping of its own
// would cost each block tens of microseconds and a descriptor.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "net/shared_mapping.hpp"

namespace mpix::net {

// Any thread may call it. It must be owned by a shared_ptr.
class SharedHeap : public std::enable_shared_from_this<SharedHeap> {
 public:
  // Plain bytes, by which another process finds a block.
  struct Name {
    SharedMapping::Name mapping;
    std::uint64_t mapping_bytes = 0;
    std::uint64_t offset = 0;
  };

  // The start of a block, aligned to two cache lines. The block is free when the last of these has
  // gone, in whichever process.
  using Block = std::shared_ptr<std::byte>;

  // Both throw Failure. The first `zeroed` bytes are zero and backed by memory. The rest is backed
  // when it is touched.
  Block allocate(std::size_t bytes, std::size_t zeroed, Name& name);
  // The block's owner must hold it until this has returned.
  Block open(const Name& name);

 private:
  struct alignas(2 * threads::cache_line) Header {
    std::atomic<int> users;
  };
  struct Extent {
    Header& header() const { return *reinterpret_cast<Header*>(mapping->data() + offset); }
    bool unused() const { return header().users.load(std::memory_order_acquire) == 0; }

    SharedMapping* mapping;
    std::size_t offset;
    std::size_t bytes;
  };

  Extent find_room(std::size_t bytes);
  void retire(const Extent& extent) noexcept;
  void reclaim_oldest();

  std::mutex mutex_;
  std::map<std::uint64_t, std::unique_ptr<SharedMapping>> mappings_;  // own and others', by id
  SharedMapping* newest_ = nullptr;
  std::size_t used_ = 0;        // of the newest
  std::deque<Extent> retired_;  // given up by this process, and with their pages still in memory
  std::map<std::size_t, std::vector<Extent>> free_;  // by size, and without pages
};

}  // namespace mpix::net
