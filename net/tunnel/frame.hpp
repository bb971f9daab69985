// What passes through the tunnel, and the queue that holds it on the way.
#pragma once

#include <mpi.h>

#include <memory>
#include <utility>

#include "net/transport.hpp"

namespace mpix::net::tunnel {

struct ReceiveQueue;

// Kinds of packet above the caller's.
enum Control : std::uint32_t {
  pull = 128,  // asks for an exposed buffer: `first` is its address, `second` its length
  watch,       // asks the peer's process for `gone`, which it sends once that endpoint has closed
  unwatch,
  gone,
  credit,    // gives back `first` bytes of a link's credit
  question,  // whether an endpoint is open: `first` is its number, the payload the asker's card
  answer,    // `second` is a Presence::Answer
  // These two do not travel. They stand for the base's requests that move a fetch's data.
  fetch_send,
  fetch_receive,
};

// Goes ahead of the payload.
struct FrameHeader {
  Address from{};
  Address to{};
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::uint32_t bytes = 0;
  std::uint32_t kind = 0;
  // The credit that the sender wants back once this packet and those before it are consumed.
  std::uint32_t credit = 0;
  std::int32_t tag = 0;  // of a fetch's data
};

// One allocation, with the payload behind it. It is its own entry in every queue, and can become
// the reply to itself, so that nothing fails for lack of memory once it exists.
struct Frame {
  static constexpr std::size_t max_payload = 32 * 1024;

  // Has room for `header.bytes`.
  static std::unique_ptr<Frame> make(const FrameHeader& header) {
    std::unique_ptr<Frame> packet(new (Extra{header.bytes}) Frame);
    packet->header = header;
    return packet;
  }
  enum class Extra : std::size_t {};
  static void* operator new(std::size_t size, Extra extra) {
    return ::operator new(size + static_cast<std::size_t>(extra));
  }
  static void operator delete(void* packet) { ::operator delete(packet); }

  std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }

  void become_reply(Control kind, std::uint64_t first = 0, std::uint64_t second = 0) {
    header = {header.to, header.from, first, second, 0, kind};
  }

  Frame* next = nullptr;
  std::shared_ptr<ReceiveQueue> queue;  // of the port that cannot close before the request ends
  void* fetch_cookie = nullptr;
  MPI_Request request = MPI_REQUEST_NULL;
  FrameHeader header;
};
static_assert(offsetof(Frame, header) + sizeof(FrameHeader) == sizeof(Frame));

// First in, first out. Owns its packets.
class FrameQueue {
 public:
  FrameQueue() = default;
  FrameQueue(const FrameQueue&) = delete;
  FrameQueue& operator=(const FrameQueue&) = delete;
  ~FrameQueue() {
    while (!empty()) pop();
  }

  bool empty() const { return first_ == nullptr; }
  Frame& front() const { return *first_; }

  void push(std::unique_ptr<Frame> packet) {
    *end_ = packet.release();
    end_ = &(*end_)->next;
  }
  std::unique_ptr<Frame> pop() {
    std::unique_ptr<Frame> packet(first_);
    first_ = std::exchange(packet->next, nullptr);
    if (first_ == nullptr) end_ = &first_;
    return packet;
  }
  // Moves all of the other's packets behind these.
  void splice(FrameQueue& other) {
    if (other.empty()) return;
    *end_ = std::exchange(other.first_, nullptr);
    end_ = std::exchange(other.end_, &other.first_);
  }

 private:
  Frame* first_ = nullptr;
  Frame** end_ = &first_;
};

}  // namespace mpix::net::tunnel
