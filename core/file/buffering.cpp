// The sieve for reads, and the buffer for writes.
#include "core/file/buffering.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/endpoint/region.hpp"

namespace mpix::core::file {
namespace {

constexpr std::size_t word_bits = 64;
constexpr std::uint64_t all_bits = ~std::uint64_t{0};

}  // namespace

void Sieve::load(Range offsets) {
  loaded_ = {};
  const auto bytes = static_cast<std::size_t>(offsets.size());
  std::byte* image = room_.bytes(bytes).origin;
  existing_end_ =
      offsets.first + static_cast<std::int64_t>(storage_.read(offsets.first, {image, bytes}));
  image_ = image;
  loaded_ = offsets;
}

// The end of the last run that is worth loading together with run `passed` of the first entry.
std::int64_t Sieve::end_of_neighbours(std::span<const Runs> batch, std::int64_t passed) const {
  const std::int64_t first = batch[0].offset + passed * batch[0].stride;
  std::int64_t end = first + batch[0].length;
  for (const Runs& runs : batch) {
    const std::int64_t offset = runs.offset + passed * runs.stride;
    const std::int64_t room = limit_ - (offset - first) - runs.length;
    if (offset < first || offset - end > widest_sieved_gap || room < 0) break;
    const std::int64_t others = runs.count - std::exchange(passed, 0) - 1;
    const bool close = runs.stride > 0 && runs.stride - runs.length <= widest_sieved_gap;
    const std::int64_t taken = close ? std::min(others, room / runs.stride) : 0;
    end = std::max(end, offset + taken * runs.stride + runs.length);
    if (taken < others) break;
  }
  return end;
}

std::size_t Sieve::read(std::span<const Runs> batch, std::byte* into) {
  std::size_t done = 0;
  for (; !batch.empty(); batch = batch.subspan(1)) {
    const Runs runs = batch[0];
    const auto length = static_cast<std::size_t>(runs.length);
    for (std::int64_t index = 0; index < runs.count; ++index) {
      const std::int64_t offset = runs.offset + index * runs.stride;
      const std::int64_t end = offset + runs.length;
      if (offset < loaded_.first || end > loaded_.end) [[unlikely]] {
        const std::int64_t further = end_of_neighbours(batch, index);
        if (further == end) {
          const std::size_t got = storage_.read(offset, {into + done, length});
          done += got;
          if (got < length) return done;
          continue;
        }
        load({offset, further});
      }
      const std::byte* from = image_ + (offset - loaded_.first);
      if (end > existing_end_) [[unlikely]] {
        const std::size_t got = std::max<std::int64_t>(existing_end_ - offset, 0);
        std::copy_n(from, got, into + done);
        return done + got;
      }
      copy_bytes(into + done, from, length);
      done += length;
    }
  }
  return done;
}

WriteBuffer::WriteBuffer(std::int64_t bytes)
    : image_(new std::byte[bytes]), filled_(bytes / word_bits + 1) {}

inline void WriteBuffer::mark(std::size_t first, std::size_t end) {
  std::uint64_t bits = all_bits << first % word_bits;
  std::size_t word = first / word_bits;
  for (; word < end / word_bits; ++word, bits = all_bits) filled_[word] |= bits;
  filled_[word] |= bits & ~(all_bits << end % word_bits);
}

void WriteBuffer::add(std::span<const Runs> batch, const std::byte* packed) {
  for (const Runs runs : batch) {
    const auto length = static_cast<std::size_t>(runs.length);
    std::size_t place = runs.offset - origin_;
    first_ = std::min(first_, place);
    end_ = std::max<std::size_t>(end_, runs.last_offset() - origin_ + runs.length);
    for (std::int64_t left = runs.count; left > 0; --left, place += runs.stride, packed += length) {
      copy_bytes(&image_[place], packed, length);
      mark(place, place + length);
    }
  }
}

// The first byte from `from` on that is filled, or is not. It is `end_` at most.
std::size_t WriteBuffer::find(bool filled, std::size_t from) const {
  std::uint64_t wanted = all_bits << from % word_bits;
  for (std::size_t word = from / word_bits; word * word_bits < end_; ++word, wanted = all_bits) {
    if (const std::uint64_t bits = (filled ? filled_[word] : ~filled_[word]) & wanted; bits != 0)
      return word * word_bits + std::countr_zero(bits);
  }
  return end_;
}

void WriteBuffer::flush(const Storage& storage) {
  if (first_ >= end_) return;
  const auto offset_of = [&](std::size_t place) {
    return origin_ + static_cast<std::int64_t>(place);
  };
  std::optional<Storage::Lock> lock;
  if (storage.needs_locks())
    lock.emplace(storage, Direction::write, Range{offset_of(first_), offset_of(end_)});
  for (std::size_t first = first_; first < end_;) {
    const std::size_t end = find(false, first);
    storage.write(offset_of(first), {&image_[first], end - first});
    first = find(true, end);
  }
  std::fill_n(&filled_[first_ / word_bits], end_ / word_bits - first_ / word_bits + 1, 0);
  first_ = SIZE_MAX;
  end_ = 0;
}

}  // namespace mpix::core::file
