// Messages whose length only the sender knows. `Line` has send(data, to) and receive(into, from).
#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "core/messages/tasks.hpp"

namespace mpix::core::collectives {

// Tells the length. Small data rides along, and large data follows by other means.
struct SizedHead {
  static constexpr std::size_t room = 1016;

  explicit SizedHead(const Buffer& whole) : bytes(whole.bytes()) {
    if (holds_all()) pack(whole, 0, {data, bytes});
  }
  // Leaves the data uninitialised.
  SizedHead() {}

  bool holds_all() const { return bytes <= room; }
  Buffer filled() { return bytes_at(this, sizeof bytes + (holds_all() ? bytes : 0)); }
  Buffer whole() { return bytes_at(this, sizeof *this); }

  std::size_t bytes = 0;
  std::byte data[room];
};

template <class Line>
Task send_sized(const Line& line, std::span<const std::byte> bytes, int to) {
  const Buffer whole = bytes_at(bytes.data(), bytes.size());
  SizedHead head(whole);
  co_await line.send(head.filled(), to);
  if (!head.holds_all()) co_await line.send(whole, to);
}

// Appends to `bytes`.
template <class Line>
Task receive_sized(const Line& line, std::vector<std::byte>& bytes, int from) {
  SizedHead head;
  co_await line.receive(head.whole(), from);
  if (head.holds_all()) {
    bytes.insert(bytes.end(), head.data, head.data + head.bytes);
    co_return;
  }
  bytes.resize(bytes.size() + head.bytes);
  co_await line.receive(bytes_at(&bytes[bytes.size() - head.bytes], head.bytes), from);
}

// Both of the above at once, with one partner. `in` is not `out`.
template <class Line>
Task swap_sized(const Line& line, std::span<const std::byte> out, std::vector<std::byte>& in,
                int partner) {
  const Buffer whole = bytes_at(out.data(), out.size());
  SizedHead head(whole);
  Pending head_sent = line.send(head.filled(), partner);
  Pending rest_sent = head.holds_all() ? Pending() : line.send(whole, partner);
  co_await receive_sized(line, in, partner);
  co_await head_sent;
  co_await rest_sent;
}

}  // namespace mpix::core::collectives
