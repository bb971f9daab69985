// Buffers for payloads that change hands with their packets.
//
// A core writes a line fastest if it was the last to read it, and a ring's lines are always the
// reader's. So where data flows both ways, an endpoint answers in the *blocks* that it has just
// read. A block lies in the mailbox of either endpoint, and goes to and fro between those two
// alone. Nobody has to return one: an endpoint that holds none uses its ring.
#pragma once

#include <array>
#include <cstdint>

#include "net/shared_mapping.hpp"

namespace mpix::net::local {

struct Block {
  static constexpr std::size_t least_payload = 512;
  static constexpr std::size_t max_payload = 16 * 1024;
  static constexpr unsigned in_mailbox = 64;

  std::byte bytes[max_payload];
};

// The blocks of an endpoint's own mailbox. Each is backed by memory when it is first taken.
class BlockPool {
 public:
  BlockPool(Block* blocks, const SharedMapping& mapping) : blocks_(blocks), mapping_(mapping) {}

  Block* blocks() const { return blocks_; }
  // An index, or -1.
  int take();
  void give_back(std::uint64_t bits) { unused_ |= bits; }

 private:
  Block* blocks_;
  const SharedMapping& mapping_;
  std::uint64_t unused_ = ~std::uint64_t{0};
};

// The blocks that an endpoint holds for one peer.
class HeldBlocks {
 public:
  // A block's index. Those in the mailbox of the packet's reader come after the writer's.
  using Name = std::uint8_t;

  HeldBlocks(BlockPool& pool, Block* of_peer) : pool_(pool), starts_{pool.blocks(), of_peer} {}
  // The peer must be gone.
  ~HeldBlocks() { pool_.give_back(from_pool_); }
  HeldBlocks(const HeldBlocks&) = delete;
  HeldBlocks& operator=(const HeldBlocks&) = delete;

  // How many can be taken, unless the pool runs out.
  std::size_t available() const { return count_ + earned_; }
  // For a writer. Null if there is none.
  std::byte* take(Name& name);

  // For a reader: the payload of a packet, and then its block.
  const std::byte* find(Name name) const { return payload_of(name ^ Block::in_mailbox); }
  void keep(Name name);
  // Only what the peer sends outside blocks earns new ones, so traffic in one direction takes
  // none.
  void earn(std::size_t bytes);

 private:
  static constexpr std::size_t most_from_pool = Block::in_mailbox / 2;

  std::byte* payload_of(Name name) const {
    return starts_[name / Block::in_mailbox][name % Block::in_mailbox].bytes;
  }

  BlockPool& pool_;
  std::array<Block*, 2> starts_;  // of the endpoint's own mailbox, and of the peer's
  std::uint64_t from_pool_ = 0;
  std::size_t earned_ = 0;
  std::size_t count_ = 0;
  std::size_t just_read_ = 0;  // since the last take()
  Name taken_ = 0;             // the last one from the stack
  std::array<Name, 2 * most_from_pool> stack_{};
};

}  // namespace mpix::net::local
