// Copies buffered messages and accounts for their room.
#include "core/messages/send_buffer.hpp"

#include "core/messages/tasks.hpp"
#include "core/progress/registry.hpp"
#include "net/base.hpp"

namespace mpix::core {

std::unique_ptr<std::byte[]> packed_copy_of(const Region& region) {
  auto copy = std::make_unique_for_overwrite<std::byte[]>(region.bytes);
  region.read(0, {copy.get(), region.bytes});
  return copy;
}

// Lists a message for as long as its task runs. That task keeps the communicator alive.
class SendBuffer::Waiting {
 public:
  Waiting(SendBuffer& buffer, Communicator& communicator) : buffer_(buffer) {
    const std::lock_guard lock(buffer.mutex_);
    place_ = buffer.waiting_.emplace(buffer.next_.load(), &communicator).first;
    ++buffer.next_;
  }
  ~Waiting() {
    const std::lock_guard lock(buffer_.mutex_);
    auto& all = buffer_.waiting_;
    all.erase(place_);
    buffer_.oldest_ = all.empty() ? buffer_.next_.load() : all.begin()->first;
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  SendBuffer& buffer_;
  decltype(waiting_)::iterator place_;
};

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

void SendBuffer::flush() {
  const std::uint64_t end = next_;
  for (Waiter waiter(nullptr); oldest_ < end; waiter.pause()) {
  }
}

// Other endpoints and the base ring no doorbell for this, so the task is polled.
Task SendBuffer::await_flush(std::uint64_t end, MPI_Request of_base) {
  int code = MPI_SUCCESS;
  co_await until([&] {
    int complete = 1;
    if (code == MPI_SUCCESS && of_base != MPI_REQUEST_NULL)
      code = MPIX_BASE(Test)(&of_base, &complete, MPI_STATUS_IGNORE);
    return (complete != 0 || code != MPI_SUCCESS) && oldest_ >= end;
  });
  check_code(code);
}

Request* SendBuffer::start_flush(MPI_Request of_base) {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) return nullptr;
  return &launch(*waiting_.rbegin()->second, Request::Kind::compound, [&](Outcome&) {
    // The new request holds the communicator by now.
    lock.unlock();
    return await_flush(next_, of_base);
  });
}

std::span<std::byte> SendBuffer::detach() {
  flush();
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
  const Waiting waiting(*this, communicator);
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
         "the message needs {} bytes of the buffer from MPI_Buffer_attach or "
         "MPI_Comm_attach_buffer, which has {}, with {} in use",
         needed, size_.load(), used_.load());
  }
  core::detach(launch(communicator, Request::Kind::compound, [&](Outcome&) {
    return deliver(communicator, packed_copy_of(from), from.bytes, to);
  }));
}

}  // namespace mpix::core
