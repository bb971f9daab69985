// One rank's read or write, once its place in the view is known, and the way to do it alone.
#pragma once

#include <memory>
#include <optional>

#include "core/file/external32.hpp"
#include "core/file/hints.hpp"
#include "core/file/view.hpp"

namespace mpix::core::file {

// What the collective calls on a file set. An access keeps those that it began with.
struct Modes {
  std::shared_ptr<const View> view;
  Hints hints;
  bool atomic = false;
};

struct Access {
  const View& view() const { return *modes.view; }
  // How many bytes a sieve may load.
  std::int64_t sieve_limit() const {
    return modes.hints.sieve_reads == Choice::disable ? 0 : modes.hints.sieve_bytes;
  }

  Direction direction = Direction::read;
  Buffer memory;
  Range positions;
  Modes modes;
};

// Hands out an access in slices whose memory is in the file's representation. For native data, the
// user's buffer is the only slice. Converted data passes through a buffer of a few MiB.
class Slices {
 public:
  explicit Slices(const Access& access);

  // Empty after the last slice, and after one that met the end of the file.
  Range positions() const { return positions_; }
  // Moves on. The first `bytes` of the slice have been read or written.
  void advance(std::int64_t bytes);
  // How many bytes of the user's buffer the slices so far have moved.
  std::size_t moved() const { return converter_ ? converter_->memory_bytes() : moved_; }

  // These take positions within the slice. If its memory has gaps, the packed bytes are in `room`:
  // they are put there at once for a write, and by deliver() taken from there for a read.
  std::span<std::byte> bytes_at(Range positions, Scratch& room) const;
  void deliver(std::int64_t position, std::span<const std::byte> bytes) const;
  bool needs_room() const { return !memory_.contiguous(); }

 private:
  void convert_from(std::int64_t position);

  const Access& access_;
  Range positions_;
  Buffer memory_;
  std::size_t moved_ = 0;
  std::optional<Converter> converter_;
  Scratch converted_;
};

// Whether it is one system call that takes no longer than it would to hand it to another thread.
bool is_brief(const Access& access, const Storage& storage);

// Blocks, and returns how many bytes of the user's buffer it has moved.
std::size_t access_independently(const Storage& storage, const Access& access);

}  // namespace mpix::core::file
