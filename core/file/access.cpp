// Independent access: a system call for each run of the view, or a sieve.
#include "core/file/access.hpp"

#include "core/file/buffering.hpp"

namespace mpix::core::file {
namespace {

constexpr std::int64_t most_staged_bytes = 4 << 20;

void write_runs(const Storage& storage, std::span<const Runs> batch, const std::byte* packed) {
  for (const Runs& runs : batch) {
    for (std::int64_t index = 0; index < runs.count; ++index, packed += runs.length)
      storage.write(runs.offset + index * runs.stride, {packed, packed + runs.length});
  }
}

// Returns how many bytes of the slice it has moved.
std::int64_t access_slice(const Storage& storage, const Access& access, const Slices& slices) {
  const Range positions = slices.positions();
  const std::int64_t limit = slices.needs_room() ? most_staged_bytes : positions.size();
  Walker walker(access.view(), positions);
  Sieve sieve(storage, access.sieve_limit());
  Scratch room;
  std::vector<Runs> batch;
  std::int64_t position = positions.first;
  while (const std::int64_t size = walker.next_batch(batch, limit)) {
    std::span<std::byte> bytes = slices.bytes_at({position, position + size}, room);
    if (access.direction == Direction::write) {
      write_runs(storage, batch, bytes.data());
    } else {
      bytes = bytes.first(sieve.read(batch, bytes.data()));
      slices.deliver(position, bytes);
    }
    position += std::ssize(bytes);
    if (std::ssize(bytes) < size) break;
  }
  return position - positions.first;
}

}  // namespace

Slices::Slices(const Access& access)
    : access_(access), positions_(access.positions), memory_(access.memory) {
  if (access.view().representation() != Representation::external32 || positions_.empty()) return;
  converter_.emplace(access.memory);
  convert_from(positions_.first);
}

void Slices::convert_from(std::int64_t position) {
  memory_ = converted_.bytes(converter_->next_bytes(most_staged_bytes));
  positions_ = {position, position + static_cast<std::int64_t>(memory_.count)};
  if (access_.direction == Direction::write) converter_->encode({memory_.origin, memory_.count});
}

void Slices::advance(std::int64_t bytes) {
  const Range finished = std::exchange(positions_, {});
  moved_ += bytes;
  if (!converter_) return;
  if (access_.direction == Direction::read)
    converter_->decode({memory_.origin, memory_.origin + bytes});
  if (bytes == finished.size()) convert_from(finished.end);
}

std::span<std::byte> Slices::bytes_at(Range positions, Scratch& room) const {
  const auto size = static_cast<std::size_t>(positions.size());
  const auto skipped = static_cast<std::size_t>(positions.first - positions_.first);
  if (!needs_room()) return {memory_.data() + skipped, size};
  const std::span<std::byte> packed(room.bytes(size).origin, size);
  if (access_.direction == Direction::write) pack(memory_, skipped, packed);
  return packed;
}

void Slices::deliver(std::int64_t position, std::span<const std::byte> bytes) const {
  if (needs_room()) unpack(bytes, memory_, position - positions_.first);
}

bool is_brief(const Access& access, const Storage& storage) {
  constexpr std::int64_t most_bytes = 32 << 10;
  const Range positions = access.positions;
  return positions.empty() ||
         (positions.size() <= most_bytes && !access.modes.atomic && !storage.needs_locks() &&
          access.view().offsets_of(positions).size() == positions.size());
}

std::size_t access_independently(const Storage& storage, const Access& access) {
  if (access.positions.empty()) return 0;
  const View& view = access.view();
  std::optional<Storage::Lock> lock;
  if (access.modes.atomic || storage.needs_locks())
    lock.emplace(storage, access.direction, view.offsets_of(access.positions));

  if (view.contiguous() && access.memory.contiguous() &&
      view.representation() != Representation::external32) {
    const std::int64_t offset = view.offset_of(access.positions.first);
    const std::span<std::byte> bytes(access.memory.data(), access.memory.bytes());
    if (access.direction == Direction::read) return storage.read(offset, bytes);
    storage.write(offset, bytes);
    return bytes.size();
  }
  Slices slices(access);
  while (!slices.positions().empty()) slices.advance(access_slice(storage, access, slices));
  return slices.moved();
}

}  // namespace mpix::core::file
