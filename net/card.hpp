// Names an endpoint, and says how to reach it.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>

#include "net/transport_list.hpp"

namespace mpix::net {

// A process's rank in the base's MPI_COMM_WORLD.
enum class Process : std::int32_t {};

// The process, and a serial number that the process never uses again. The serial is the
// generation that keeps a late packet from a freed endpoint's successor.
enum class Address : std::uint64_t {};

constexpr Address make_address(Process process, std::uint32_t serial) {
  return Address{static_cast<std::uint64_t>(process) << 32 | serial};
}
constexpr Process process_of(Address address) {
  return static_cast<Process>(static_cast<std::uint64_t>(address) >> 32);
}

// Where the address of a transport's port begins in a card.
constexpr std::size_t address_offset(std::size_t transport) {
  std::size_t offset = 0;
  for (std::size_t i = 0; i < transport; ++i) offset += transport_traits[i].address_bytes;
  return offset;
}

// An endpoint's business card, as MPICH calls it: plain bytes, which travel with every call that
// builds a communicator. Only a transport knows what its own port's address means.
struct Card {
  template <TransportId id, class Value>
  Value port_address() const {
    static_assert(sizeof(Value) <= traits_of(id).address_bytes);
    Value value;
    std::memcpy(static_cast<void*>(&value), &port_addresses[address_offset(index_of(id))],
                sizeof value);
    return value;
  }
  template <TransportId id, class Value>
  void set_port_address(const Value& value) {
    static_assert(sizeof value <= traits_of(id).address_bytes);
    std::memcpy(&port_addresses[address_offset(index_of(id))], &value, sizeof value);
  }
  void clear_port_address(TransportId id) {
    std::memset(port_addresses.data() + address_offset(index_of(id)), 0,
                traits_of(id).address_bytes);
  }

  Address address{};
  Process node{};  // the first process of the node
  TransportSet transports;
  std::uint32_t package = 0;  // of its home, as the node numbers them
  std::uint32_t cache = 0;    // likewise, the last-level cache
  std::array<std::byte, address_offset(all_transports.size())> port_addresses{};
};

// The transport that carries all traffic between two endpoints, the same in both directions.
std::optional<TransportId> route(const Card& one, const Card& other);

// Whether the endpoint lets others of its process read and write its buffers in place.
bool allows_direct_access(const Card& card);
// Whether it may share memory with the endpoints of other processes on its node.
bool allows_shared_memory(const Card& card);

// A process keeps one copy of each card, for as long as anything refers to it.
using Contact = std::shared_ptr<const Card>;
Contact remember_card(const Card& card);

// Null unless the card is remembered, or in a published CardTable. Takes a process-wide lock.
Contact find_card(Address address);

}  // namespace mpix::net
