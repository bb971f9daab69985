// Packs cards, and finds them again.
//
// The cards of a block form a matrix of bytes. Each column is replaced by its differences, which
// are the same from row to row for a field that is constant or counts up, and the result is
// run-length coded. That needs no knowledge of what a transport keeps in its address.
#include "net/card_table.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

namespace mpix::net {
namespace {

// A whole block is unpacked to read one card.
constexpr std::size_t most_in_block = 128;
constexpr std::size_t longest_run = 255;

using Bytes = std::vector<std::uint8_t>;

std::size_t row_before(std::size_t row, std::size_t lag) { return row < lag ? 0 : row - lag; }

Bytes differences_of(std::span<const Card> cards, std::size_t lag) {
  const auto* matrix = reinterpret_cast<const std::uint8_t*>(cards.data());
  Bytes differences;
  differences.reserve(cards.size_bytes());
  for (std::size_t column = 0; column < sizeof(Card); ++column) {
    for (std::size_t row = 1; row < cards.size(); ++row) {
      differences.push_back(matrix[row * sizeof(Card) + column] -
                            matrix[row_before(row, lag) * sizeof(Card) + column]);
    }
  }
  return differences;
}

// A record is a count, that many bytes, and how often the latest byte is repeated after them.
Bytes encode_runs(const Bytes& plain) {
  const auto repeats_at = [&](std::size_t at, std::size_t most) {
    std::size_t count = 0;
    while (at > 0 && count < most && at + count < plain.size() &&
           plain[at + count] == plain[at - 1])
      ++count;
    return count;
  };
  Bytes coded;
  for (std::size_t at = 0; at < plain.size();) {
    const std::size_t count_at = coded.size();
    coded.push_back(0);
    for (; at < plain.size() && coded[count_at] < longest_run && repeats_at(at, 3) < 3; ++at) {
      coded.push_back(plain[at]);
      ++coded[count_at];
    }
    coded.push_back(static_cast<std::uint8_t>(repeats_at(at, longest_run)));
    at += coded.back();
  }
  return coded;
}

Bytes decode_runs(const std::uint8_t* coded, std::size_t length) {
  Bytes plain;
  plain.reserve(length);
  while (plain.size() < length) {
    const std::size_t count = *coded++;
    plain.insert(plain.end(), coded, coded + count);
    coded += count;
    plain.resize(plain.size() + *coded++, std::uint8_t{plain.back()});
  }
  return plain;
}

std::vector<Card> unpack(const CardTable::Block& block) {
  std::vector<Card> cards(block.count, block.card);
  const Bytes differences = decode_runs(reinterpret_cast<const std::uint8_t*>(&block + 1),
                                        (cards.size() - 1) * sizeof(Card));
  auto* matrix = reinterpret_cast<std::uint8_t*>(cards.data());
  auto next = differences.begin();
  for (std::size_t column = 0; column < sizeof(Card); ++column) {
    for (std::size_t row = 1; row < cards.size(); ++row) {
      matrix[row * sizeof(Card) + column] =
          matrix[row_before(row, block.lag) * sizeof(Card) + column] + *next++;
    }
  }
  return cards;
}

struct Published {
  struct Entry {
    const CardTable* table;
    int block;
  };
  std::mutex mutex;
  std::unordered_multimap<Process, Entry> blocks;
};

// Never destroyed: a program that exits without finalizing leaves threads that still use it.
Published& published() {
  static auto* const instance = new Published;
  return *instance;
}

std::uint64_t distance(Address from, Address to) {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

}  // namespace

void CardTable::Packer::add(const Card& card, std::uint64_t name) {
  if (!cards_.empty() &&
      (cards_.size() == most_in_block || distance(cards_.back().address, card.address) != 1 ||
       Address{name} != card.address || card.transports != cards_.back().transports)) {
    end_block();
  }
  if (cards_.empty()) first_name_ = name;
  cards_.push_back(card);
}

std::vector<std::byte> CardTable::Packer::finish() {
  if (!cards_.empty()) end_block();
  return std::move(packed_);
}

// Endpoints take equally near adapters in turn, and then resemble the last one on the same adapter.
void CardTable::Packer::end_block() {
  Block block{cards_[0], first_name_, static_cast<std::uint16_t>(cards_.size())};
  Bytes best = encode_runs(differences_of(cards_, 1));
  for (const std::uint16_t lag : {2, 4}) {
    if (cards_.size() <= std::size_t{4} * lag) break;
    Bytes coded = encode_runs(differences_of(cards_, lag));
    if (coded.size() >= best.size()) continue;
    best = std::move(coded);
    block.lag = lag;
  }
  best.resize((best.size() + alignof(Block) - 1) / alignof(Block) * alignof(Block));
  block.packed_bytes = static_cast<std::uint32_t>(best.size());
  for (const std::span<const std::byte> part : std::initializer_list<std::span<const std::byte>>{
           std::as_bytes(std::span(&block, 1)), std::as_bytes(std::span(best))}) {
    packed_.insert(packed_.end(), part.begin(), part.end());
  }
  cards_.clear();
}

CardTable::CardTable(std::vector<std::byte> packed, Process own_node) : packed_(std::move(packed)) {
  for (std::size_t at = 0; at < packed_.size();) {
    auto* const block = reinterpret_cast<Block*>(&packed_[at]);
    if (block->card.node == own_node) unpacked_.emplace(blocks(), unpack(*block));
    blocks_.push_back(block);
    starts_.push_back(size() + block->count);
    at += sizeof(Block) + block->packed_bytes;
  }
  by_address_.resize(blocks_.size());
  std::iota(by_address_.begin(), by_address_.end(), 0);
  by_name_ = by_address_;
  std::ranges::sort(by_address_, {}, [&](int number) { return block(number).card.address; });
  std::ranges::sort(by_name_, {}, [&](int number) { return block(number).first_name; });
}

CardTable::~CardTable() {
  if (!published_) return;
  const std::lock_guard lock(published().mutex);
  for (const Block* block : blocks_) {
    auto [entry, end] = published().blocks.equal_range(process_of(block->card.address));
    while (entry != end)
      entry = entry->second.table == this ? published().blocks.erase(entry) : std::next(entry);
  }
}

int CardTable::block_at(int index) const {
  return static_cast<int>(std::ranges::upper_bound(starts_, index) - starts_.begin()) - 1;
}

Card CardTable::card(int index) const {
  const int number = block_at(index);
  const int offset = index - start(number);
  if (offset == 0) return block(number).card;
  const auto kept = unpacked_.find(number);
  return kept != unpacked_.end() ? kept->second[offset] : unpack(block(number))[offset];
}

std::vector<Card> CardTable::cards(int number) const {
  const auto kept = unpacked_.find(number);
  return kept != unpacked_.end() ? kept->second : unpack(block(number));
}

int CardTable::index_of(Address address) const {
  const auto after = std::ranges::upper_bound(
      by_address_, address, {}, [&](int number) { return block(number).card.address; });
  if (after == by_address_.begin()) return -1;
  const std::uint64_t offset = distance(block(after[-1]).card.address, address);
  return offset < block(after[-1]).count ? start(after[-1]) + static_cast<int>(offset) : -1;
}

int CardTable::index_named(std::uint64_t name) const {
  const auto first = std::ranges::lower_bound(by_name_, name, {},
                                              [&](int number) { return block(number).first_name; });
  if (first != by_name_.end() && block(*first).first_name == name) return start(*first);
  const int index = index_of(Address{name});
  return index >= 0 && index != start(block_at(index)) ? index : -1;
}

void CardTable::publish() {
  const std::lock_guard lock(published().mutex);
  if (published_) return;
  published_ = true;
  for (int number = 0; number < blocks(); ++number)
    published().blocks.insert({process_of(block(number).card.address), {this, number}});
}

std::optional<Card> CardTable::find_published(Address address) {
  const std::lock_guard lock(published().mutex);
  const auto range = published().blocks.equal_range(process_of(address));
  for (auto entry = range.first; entry != range.second; ++entry) {
    const auto [table, number] = entry->second;
    const std::uint64_t offset = distance(table->block(number).card.address, address);
    if (offset < table->block(number).count)
      return table->card(table->start(number) + static_cast<int>(offset));
  }
  return {};
}

}  // namespace mpix::net
