// The queue of packets between threads or processes: one consumer, and one producer or many.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "net/local/blocks.hpp"
#include "net/transport.hpp"
#include "threads/fence.hpp"

namespace mpix::net::local {

// Flag, envelope and a small payload share the line that the consumer polls.
struct alignas(threads::cache_line) Cell {
  static constexpr std::size_t room = 32;

  // The length of a payload in a block has this flag, and the block's name above its 16 bits.
  static constexpr std::size_t in_block = 1 << 23;
  static std::size_t length_in(HeldBlocks::Name block, std::size_t bytes) {
    return in_block | block << 16 | bytes;
  }

  void address(std::size_t length, Address sender, const Envelope& envelope) {
    length_and_kind = static_cast<std::uint32_t>(length) << 8 | envelope.kind;
    first = envelope.first;
    second = envelope.second;
    from = sender;
  }
  // `other_process`: the consumer is in another process.
  void publish(std::uint32_t new_stamp, bool other_process) {
    if (other_process) threads::release_to_other_process();
    stamp.store(new_stamp, std::memory_order_release);
  }

  std::atomic<std::uint32_t> stamp;  // the cell's number in the stream, plus one
  std::uint32_t length_and_kind;
  std::uint64_t first;
  std::uint64_t second;
  Address from;
  std::byte payload[room];
};
static_assert(sizeof(Cell) == threads::cache_line);

// A place in the stream. Both counts wrap round.
struct Position {
  std::uint32_t cell = 0;
  std::uint32_t byte = 0;
  bool operator==(const Position&) const = default;
};

// Zeroed memory is an empty ring. Payloads that do not fit their cell lie in a second circular
// area, so that stale data can never be taken for a stamp.
class Ring {
 public:
  static constexpr std::uint32_t cell_count = 256;
  static constexpr std::uint32_t data_bytes = 64 * 1024;
  static constexpr std::size_t max_payload = Block::max_payload;

  // The end of a packet that starts at `start`. A payload never wraps round.
  Position after(Position start, std::size_t bytes) const {
    if (bytes <= Cell::room) return {start.cell + 1, start.byte};
    const std::uint32_t left = capacity() - (start.byte & (capacity() - 1));
    const std::uint32_t length = padded(bytes);
    return {start.cell + 1, start.byte + length + (length > left ? left : 0)};
  }

  bool fits(Position end, Position consumed) const {
    return end.cell - consumed.cell <= cell_count && end.byte - consumed.byte <= capacity();
  }

  // The payload of the packet that ends at `end`.
  std::byte* payload(Position end, std::size_t bytes) {
    if (bytes <= Cell::room) return cells_[(end.cell - 1) % cell_count].payload;
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(data_) + area_offset_ +
                                        ((end.byte - padded(bytes)) & (capacity() - 1)));
  }

  std::uint32_t capacity() const { return data_bytes + extra_bytes_; }
  // For the consumer, while the ring is empty and has no producer. Payloads then lie in that area,
  // which follows the ring in its mapping and whose size is a power of two. Empty: its own again.
  void use_area(std::span<std::byte> area) {
    if (area.empty()) area = data_;
    area_offset_ = static_cast<std::uint32_t>(area.data() - data_);
    extra_bytes_ = static_cast<std::uint32_t>(area.size()) - data_bytes;
  }

  void publish(Position end, std::size_t length, Address from, const Envelope& envelope,
               bool other_process = false) {
    Cell& last = cell(end.cell - 1);
    last.address(length, from, envelope);
    last.publish(end.cell, other_process);
  }

  Cell& cell(std::uint32_t number) { return cells_[number % cell_count]; }

  // In a burst the consumer's own prefetcher takes back a line that is fetched much too early.
  // Otherwise the lines near the one that it polls are best left alone.
  void prefetch_after(Position end, bool burst) const {
    threads::prefetch_for_writing(&cells_[(end.cell + (burst ? 4 : 16)) % cell_count]);
  }

  // Acquire: the consumer has finished reading what a producer will now overwrite.
  Position consumed() const {
    return std::bit_cast<Position>(consumed_.load(std::memory_order_acquire));
  }

  // For many producers: takes room for one packet.
  bool claim(std::size_t bytes, Position& end) {
    std::uint64_t start = claimed_.load(std::memory_order_relaxed);
    while (true) {
      end = after(std::bit_cast<Position>(start), bytes);
      if (!fits(end, consumed())) {
        // Others may have come and gone since `start` was read.
        const std::uint64_t now = claimed_.load(std::memory_order_relaxed);
        if (now == start) return false;
        start = now;
      } else if (claimed_.compare_exchange_weak(start, std::bit_cast<std::uint64_t>(end),
                                                std::memory_order_relaxed)) {
        return true;
      }
    }
  }

  // For tests: makes a new ring look as if that much had passed through it.
  void skip_to(Position start) {
    claimed_ = consumed_ = std::bit_cast<std::uint64_t>(start);
    for (std::uint32_t back = 1; back <= cell_count; ++back)
      cells_[(start.cell - back) % cell_count].stamp = start.cell - back + 1;
  }

  // Whether all room that was claimed has been consumed.
  bool all_consumed() const { return claimed_.load() == consumed_.load(); }

  // Any thread may ask.
  bool has_packet() const {
    const auto next = std::bit_cast<Position>(consumed_.load(std::memory_order_relaxed));
    return cells_[next.cell % cell_count].stamp.load(std::memory_order_relaxed) == next.cell + 1;
  }

  // For a consumer that has found no packet. If the next payload is as short as the last, it then
  // comes side by side with its cell, and not after it.
  void prefetch_short_payload() {
    if (polled_bytes_ == 0) return;
    const auto next = std::bit_cast<Position>(consumed_.load(std::memory_order_relaxed));
    const std::byte* start = payload(after(next, polled_bytes_), polled_bytes_);
    for (std::size_t at = 0; at < polled_bytes_; at += threads::cache_line)
      __builtin_prefetch(start + at);
  }

  // Hands up to `limit` packets to take(from, envelope, payload), until that declines one. Returns
  // how many it took. `blocks` are the consumer's for the producer, if there is only one.
  template <class Take>
  [[gnu::always_inline]] std::uint32_t consume(std::uint32_t limit, Take take,
                                               HeldBlocks* blocks = nullptr) {
    auto next = std::bit_cast<Position>(consumed_.load(std::memory_order_relaxed));
    std::uint32_t taken = 0;
    for (; taken < limit; ++taken) {
      const Cell& cell = cells_[next.cell % cell_count];
      if (cell.stamp.load(std::memory_order_acquire) != next.cell + 1) break;
      const std::size_t length = cell.length_and_kind >> 8;
      const bool in_block = blocks != nullptr && length >= Cell::in_block;
      const auto block = static_cast<HeldBlocks::Name>((length - Cell::in_block) >> 16);
      const std::size_t bytes = in_block ? static_cast<std::uint16_t>(length) : length;
      next = after(next, in_block ? 0 : bytes);
      const std::span data(in_block ? blocks->find(block) : payload(next, bytes), bytes);
      if (bytes > Cell::room) prefetch_for_reading(next, data);
      if (!take(cell.from,
                Envelope{cell.first, cell.second, static_cast<std::uint8_t>(cell.length_and_kind)},
                data)) [[unlikely]] {
        break;
      }
      if (in_block) {
        blocks->keep(block);
      } else if (blocks != nullptr && bytes >= Block::least_payload) {
        blocks->earn(bytes);
      }
      consumed_.store(std::bit_cast<std::uint64_t>(next), std::memory_order_release);
    }
    return taken;
  }

  // The same for the leading packets that fit their cells, until take(envelope, payload) declines
  // one. Says whether it stopped for want of packets.
  template <class Take>
  [[gnu::always_inline]] bool consume_small(std::uint32_t limit, Take take) {
    auto next = std::bit_cast<Position>(consumed_.load(std::memory_order_relaxed));
    bool empty = false;
    for (const std::uint32_t end = next.cell + limit; next.cell != end; ++next.cell) {
      const Cell* cell = &cells_[next.cell % cell_count];
      // Keeps the compiler from working out each member's address from the index anew.
      asm("" : "+r"(cell));
      empty = cell->stamp.load(std::memory_order_acquire) != next.cell + 1;
      if (empty) break;
      const std::size_t bytes = cell->length_and_kind >> 8;
      if (bytes > Cell::room || !take(Envelope{cell->first, cell->second,
                                               static_cast<std::uint8_t>(cell->length_and_kind)},
                                      std::span<const std::byte>(cell->payload, bytes)))
          [[unlikely]] {
        break;
      }
    }
    consumed_.store(std::bit_cast<std::uint64_t>(next), std::memory_order_release);
    return empty;
  }

  // A producer that found no room says so before it sleeps, and fences as a sleeper does.
  void set_starved() { starved_.store(true, std::memory_order_relaxed); }

  // The consumer asks after it has freed room.
  bool take_starved() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (threads::own_fence_needed != 0) [[unlikely]]
      threads::full_fence();
    return starved_.load(std::memory_order_relaxed) && starved_.exchange(false);
  }

 private:
  static constexpr std::size_t most_polled = 4 * threads::cache_line;
  static_assert(most_polled < Block::least_payload);
  static constexpr std::size_t most_prefetched = 1024;

  // The start of a payload and the next cell come side by side, while the packet is matched.
  [[gnu::always_inline]] void prefetch_for_reading(Position end, std::span<const std::byte> data) {
    const std::size_t bytes = data.size();
    polled_bytes_ = bytes <= most_polled ? padded(bytes) : 0;
    if (bytes >= 2 * most_prefetched) __builtin_prefetch(&cell(end.cell));
    for (std::size_t at = 0; at < std::min(bytes, most_prefetched); at += threads::cache_line)
      __builtin_prefetch(&data[at]);
  }

  static std::uint32_t padded(std::size_t bytes) {
    return static_cast<std::uint32_t>((bytes + threads::cache_line - 1) & -threads::cache_line);
  }

  // Two lines apart, since processors fetch lines in pairs.
  alignas(2 * threads::cache_line) std::atomic<std::uint64_t> claimed_;
  alignas(2 * threads::cache_line) std::atomic<std::uint64_t> consumed_;
  std::atomic<bool> starved_;
  std::uint32_t polled_bytes_;  // the consumer's alone
  alignas(2 * threads::cache_line) std::uint32_t area_offset_;
  std::uint32_t extra_bytes_;
  alignas(2 * threads::cache_line) Cell cells_[cell_count];
  std::byte data_[data_bytes];
};

}  // namespace mpix::net::local
