// Ordinary memory for packets that await an acknowledgement, or the packets before them. It is
// not pinned, so a slow peer holds none of the endpoint's registered buffers.
#pragma once

#include <array>
#include <memory>
#include <new>
#include <vector>

#include "net/verbs/wire_format.hpp"

namespace mpix::net::verbs {

// The payload lies behind it.
struct PacketBuffer {
  PacketBuffer* next = nullptr;
  Envelope envelope;
  Granules missing = 0;  // still to be sent, or still to arrive
  std::uint32_t sequence = 0;
  std::uint32_t stamp = 0;  // of its latest datagram
  std::uint16_t length = 0;
  std::uint8_t cost = 0;  // its share of the window; zero until it first goes out
  bool by_datagram = false;
  bool by_connection = false;

  std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }
};

// Owns every packet that it ever gave out, and allocates only while traffic grows.
class PacketPool {
 public:
  PacketBuffer* take(std::size_t bytes) {
    PacketBuffer*& free = free_[size_class(bytes)];
    void* memory = free;
    if (free != nullptr) [[likely]] {
      free = free->next;
    } else {
      memory = allocate(sizeof(PacketBuffer) + capacities[size_class(bytes)]);
    }
    auto* const packet = new (memory) PacketBuffer;
    packet->length = static_cast<std::uint16_t>(bytes);
    packet->missing = granules_of(bytes);
    return packet;
  }

  void give_all(PacketBuffer*& list) {
    while (list != nullptr) give_first(list);
  }

  // Takes back the first packet of a list.
  void give_first(PacketBuffer*& list) {
    PacketBuffer* const packet = list;
    list = packet->next;
    PacketBuffer*& free = free_[size_class(packet->length)];
    packet->next = free;
    free = packet;
  }

 private:
  static constexpr std::array<std::size_t, 3> capacities{128, 1024, max_packet_bytes};

  static int size_class(std::size_t bytes) {
    return static_cast<int>(bytes > capacities[0]) + static_cast<int>(bytes > capacities[1]);
  }

  [[gnu::noinline]] void* allocate(std::size_t bytes) {
    return blocks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
  }

  std::array<PacketBuffer*, capacities.size()> free_{};
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
};

}  // namespace mpix::net::verbs
