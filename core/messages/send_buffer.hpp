// Buffered sends, and the buffers that are attached for them.
#pragma once

#include <atomic>
#include <map>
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
  bool attached() const { return size_ > 0; }

  // Waits until the messages that it holds now have gone.
  void flush();
  // The same as a request, which also waits for one of the base's unless that is MPI_REQUEST_NULL.
  // Null if no message waits; the base's request is then still the caller's.
  Request* start_flush(MPI_Request of_base);

  // Throws MPI_ERR_BUFFER if there is no room.
  void send(Communicator& communicator, const Region& from, Partner to);

 private:
  class Waiting;

  bool take_room(std::size_t bytes);
  Task deliver(Communicator& communicator, std::unique_ptr<std::byte[]> copy, std::size_t bytes,
               Partner to);
  Task await_flush(std::uint64_t end, MPI_Request of_base);

  std::mutex mutex_;
  std::span<std::byte> memory_;
  std::atomic<std::size_t> size_{0};
  std::atomic<std::size_t> used_{0};
  // Messages are numbered, so that a flush does not wait for later ones.
  std::map<std::uint64_t, Communicator*> waiting_;  // under the mutex
  std::atomic<std::uint64_t> next_{0};
  std::atomic<std::uint64_t> oldest_{0};  // all before this one have gone
};

}  // namespace mpix::core
