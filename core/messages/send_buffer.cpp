// Copies buffered messages and accounts for their room.
#include "core/messages/send_buffer.hpp"

#include "core/messages/tasks.hpp"
#include "core/progress/registry.hpp"

namespace mpix::core {

std::unique_ptr<std::byte[]> packed_copy_of(const Region& region) {
  auto copy = std::make_unique_for_overwrite<std::byte[]>(region.bytes);
  region.read(0, {copy.get(), region.bytes});
  return copy;
}

SendBuffer& SendBuffer::of_process() {
  static auto* const instance = new SendBuffer;
  return *instance;
}

void SendBuffer::attach(std::span<std::byte> memory) {
  const std::lock_guard lock(mutex_);
  if (!memory_.empty()) fail(MPI_ERR_BUFFER, "a buffer is attached already");
  memory_ = memory;
  size_ = memory.size();
}

std::span<std::byte> SendBuffer::detach() {
  for (Waiter waiter(nullptr); used_ > 0; waiter.pause()) {
  }
  const std::lock_guard lock(mutex_);
  size_ = 0;
  return std::exchange(memory_, {});
}

bool SendBuffer::take_room(std::size_t bytes) {
  std::size_t used = used_.load();
  while (used + bytes <= size_) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

Task SendBuffer::deliver(Communicator& communicator, std::unique_ptr<std::byte[]> copy,
                         std::size_t bytes, Partner to) {
  co_await Pending(try_send(communicator, bytes_at(copy.get(), bytes), to));
  used_ -= bytes + MPI_BSEND_OVERHEAD;
}

void SendBuffer::send(Communicator& communicator, const Region& from, Partner to) {
  if (to.rank == MPI_PROC_NULL) return;
  const std::size_t needed = from.bytes + MPI_BSEND_OVERHEAD;
  if (needed <= size_.load(std::memory_order_relaxed)) {
    const Endpoint::Guard guard(communicator.endpoint().lock());
    if (send_at_once(communicator, from, to)) return;
  }
  // Room may be held by messages that have been received, which only a poll finds out.
  while (!take_room(needed)) {
    if (communicator.endpoint().progress_fully(true) || help_others(&communicator.endpoint()))
      continue;
    fail(MPI_ERR_BUFFER,
         "the message needs {} bytes of the buffer from MPI_Buffer_attach, which has {}, with {} "
         "in use",
         needed, size_.load(), used_.load());
  }
  core::detach(launch(communicator, Request::Kind::compound, [&](Outcome&) {
    return deliver(communicator, packed_copy_of(from), from.bytes, to);
  }));
}

}  // namespace mpix::core
