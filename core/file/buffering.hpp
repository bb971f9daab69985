// Buffers that stand between short runs and the file, so that one system call serves many runs.
#pragma once

#include <vector>

#include "core/datatype/scratch.hpp"
#include "core/file/view.hpp"

namespace mpix::core::file {

// Reading this many unwanted bytes costs about as much as one more system call.
inline constexpr std::int64_t widest_sieved_gap = 4096;

// Data sieving: reads runs that lie close together along with the gaps between them.
class Sieve {
 public:
  // It loads at most `limit` bytes of its own accord.
  Sieve(const Storage& storage, std::int64_t limit) : storage_(storage), limit_(limit) {}

  // From now on, reading runs that lie in this range makes no system call.
  void load(Range offsets);
  // Packs the runs. Returns how many bytes come before the first that lies past the end of the
  // file.
  std::size_t read(std::span<const Runs> batch, std::byte* into);

 private:
  std::int64_t end_of_neighbours(std::span<const Runs> batch, std::int64_t passed) const;

  const Storage& storage_;
  std::int64_t limit_;
  Scratch room_;
  const std::byte* image_ = nullptr;
  Range loaded_;
  std::int64_t existing_end_ = 0;
};

// Collects runs from many ranks, and writes those that touch as one. It never writes a gap.
class WriteBuffer {
 public:
  explicit WriteBuffer(std::int64_t bytes);

  // For an empty buffer: the offset of its first byte.
  void move_to(std::int64_t offset) { origin_ = offset; }
  // The runs ascend, and lie within the buffer.
  void add(std::span<const Runs> batch, const std::byte* packed);
  // Leaves the buffer empty.
  void flush(const Storage& storage);

 private:
  void mark(std::size_t first, std::size_t end);
  std::size_t find(bool filled, std::size_t from) const;

  std::unique_ptr<std::byte[]> image_;
  std::vector<std::uint64_t> filled_;  // a bit for each byte
  std::int64_t origin_ = 0;
  std::size_t first_ = SIZE_MAX;  // these two bound the bytes that are filled
  std::size_t end_ = 0;
};

}  // namespace mpix::core::file
