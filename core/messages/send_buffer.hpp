// Buffered sends, and the buffer that MPI_Buffer_attach gives them.
#pragma once

#include <atomic>
#include <mutex>

#include "core/messages/messages.hpp"

namespace mpix::core {

std::unique_ptr<std::byte[]> packed_copy_of(const Region& region);

// The buffer's size bounds the messages that wait, but their copies lie on the heap: the base
// manages the process's buffer itself, for the sends on its own communicators.
class SendBuffer {
 public:
  static SendBuffer& of_process();

  void attach(std::span<std::byte> memory);
  // Waits until the messages have gone. Empty if nothing was attached.
  std::span<std::byte> detach();

  // Throws MPI_ERR_BUFFER if there is no room.
  void send(Communicator& communicator, const Region& from, Partner to);

 private:
  bool take_room(std::size_t bytes);
  Task deliver(Communicator& communicator, std::unique_ptr<std::byte[]> copy, std::size_t bytes,
               Partner to);

  std::mutex mutex_;
  std::span<std::byte> memory_;
  std::atomic<std::size_t> size_{0};
  std::atomic<std::size_t> used_{0};
};

}  // namespace mpix::core
