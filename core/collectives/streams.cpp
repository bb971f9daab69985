// Copies chunks in and out.
#include "core/collectives/streams.hpp"

#include <algorithm>

namespace mpix::core::collectives {

void Streams::write(const Buffer& part, int readers) {
  if (part.bytes() != 0) outgoing_.push_back({part, readers});
}

void Streams::read(int writer, std::uint64_t first_chunk, std::size_t offset, std::size_t bytes,
                   const Buffer& into) {
  if (bytes != 0) incoming_.push_back({writer, first_chunk, offset, bytes, into});
}

// Acquire, in both: the readers have finished with the chunk, or the writer has filled it.
bool Streams::can_write() const {
  return part_ < outgoing_.size() && sync_.lane()
                                             .chunk_state(sync_.member(), sync_.chunks_sent)
                                             .readers.load(std::memory_order_acquire) == 0;
}

bool Streams::can_read(const Incoming& incoming) const {
  return incoming.done < incoming.bytes &&
         sync_.lane()
                 .chunk_state(incoming.writer, incoming.chunk())
                 .number.load(std::memory_order_acquire) == incoming.chunk() + 1;
}

void Streams::write_chunk() {
  threads::acquire_from_other_process();
  const std::uint64_t number = sync_.chunks_sent++;
  const Buffer chunk = bytes_at(sync_.lane().chunk(sync_.member(), number), Lane::chunk_bytes);
  int readers = 0;
  for (std::size_t filled = 0; filled < chunk.count && part_ < outgoing_.size();) {
    const Outgoing& next = outgoing_[part_];
    const std::size_t bytes = std::min(chunk.count - filled, next.part.bytes() - written_);
    copy_for_other(next.part, written_, chunk, filled, bytes);
    readers += next.readers;
    filled += bytes;
    written_ += bytes;
    if (written_ < next.part.bytes()) break;
    ++part_;
    written_ = 0;
  }
  ChunkState& state = sync_.lane().chunk_state(sync_.member(), number);
  state.readers.store(readers, std::memory_order_relaxed);
  threads::release_to_other_process();
  state.number.store(number + 1, std::memory_order_release);
  sync_.wake();
}

void Streams::read_chunk(Incoming& incoming) {
  threads::acquire_from_other_process();
  const std::uint64_t number = incoming.chunk();
  const std::size_t start = (incoming.offset + incoming.done) % Lane::chunk_bytes;
  const std::size_t bytes = std::min(Lane::chunk_bytes - start, incoming.bytes - incoming.done);
  ChunkState& state = sync_.lane().chunk_state(incoming.writer, number);
  threads::prefetch_for_writing(&state);
  if (incoming.done < incoming.into.bytes()) {
    copy_for_self(bytes_at(sync_.lane().chunk(incoming.writer, number), Lane::chunk_bytes), start,
                  incoming.into, incoming.done,
                  std::min(bytes, incoming.into.bytes() - incoming.done));
  }
  incoming.done += bytes;
  threads::release_to_other_process();
  if (state.readers.fetch_sub(1, std::memory_order_release) == 1) sync_.wake();
}

void Streams::advance() {
  while (can_write()) write_chunk();
  for (Incoming& incoming : incoming_) {
    while (can_read(incoming)) read_chunk(incoming);
  }
  std::erase_if(incoming_,
                [](const Incoming& incoming) { return incoming.done == incoming.bytes; });
}

Task Streams::complete() {
  const auto can_advance = [this] {
    return can_write() ||
           std::ranges::any_of(incoming_, [this](const Incoming& one) { return can_read(one); });
  };
  for (advance(); part_ < outgoing_.size() || !incoming_.empty(); advance())
    co_await sync_.when(can_advance);
}

}  // namespace mpix::core::collectives
