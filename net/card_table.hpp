// The cards of many endpoints, in the form in which they travel and are kept.
//
// A block holds endpoints of one process with consecutive addresses: the first one's card, and how
// the others differ from it. So the table grows by a card for each process, and by little more than
// its random keys for each endpoint.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "net/card.hpp"

namespace mpix::net {

class CardTable {
 public:
  // The packed differences follow it.
  struct Block {
    Address address(int offset) const {
      return Address{static_cast<std::uint64_t>(card.address) + offset};
    }
    std::uint64_t name(int offset) const {
      return offset == 0 ? first_name : static_cast<std::uint64_t>(address(offset));
    }

    Card card;  // its node and transports hold for all
    std::uint64_t first_name = 0;
    std::uint16_t count = 0;
    std::uint16_t lag = 1;  // a card is compared with the one this many places before it
    std::uint32_t packed_bytes = 0;
  };

  // What several packers have made may be joined end to end.
  class Packer {
   public:
    // The name is the caller's own for the endpoint. It takes no room if it equals the address.
    void add(const Card& card, std::uint64_t name);
    std::vector<std::byte> finish();

   private:
    void end_block();

    std::vector<std::byte> packed_;
    std::vector<Card> cards_;
    std::uint64_t first_name_ = 0;
  };

  // The cards of `own_node` are read often, and so are kept unpacked too.
  CardTable(std::vector<std::byte> packed, Process own_node);
  ~CardTable();
  CardTable(const CardTable&) = delete;
  CardTable& operator=(const CardTable&) = delete;

  int size() const { return starts_.back(); }
  int blocks() const { return static_cast<int>(blocks_.size()); }
  const Block& block(int number) const { return *blocks_[number]; }
  // The index of a block's first card, and the block that holds an index.
  int start(int block) const { return starts_[block]; }
  int block_at(int index) const;

  Card card(int index) const;
  std::vector<Card> cards(int block) const;

  // Both give -1 for an endpoint that the table lacks.
  int index_of(Address address) const;
  int index_named(std::uint64_t name) const;

  // From now on, and for as long as the table lives, find_card() knows its cards.
  void publish();
  static std::optional<Card> find_published(Address address);

 private:
  std::vector<std::byte> packed_;
  std::vector<Block*> blocks_;
  std::vector<int> starts_{0};
  std::vector<int> by_address_;
  std::vector<int> by_name_;
  std::unordered_map<int, std::vector<Card>> unpacked_;
  bool published_ = false;
};

}  // namespace mpix::net
