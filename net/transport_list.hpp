// The transports, in order of preference. Each also has a row of factories in transports.cpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace mpix::net {

enum class TransportId : std::uint8_t { thread, shm, verbs, ofi, mpi };

// Where a peer may be, for a transport to reach it.
enum class Locality : std::uint8_t { process, node, job };

struct TransportTraits {
  std::string_view name;
  Locality locality;
  std::size_t address_bytes;  // the room for a port's address in a card
  bool has_devices;           // so two endpoints of one process may differ in what they reach
  // It opens only for an endpoint that lacks that transport, and then takes its room in the card.
  std::optional<TransportId> substitutes = {};
};

// The two local transports share one port, and so one address.
inline constexpr std::array<TransportTraits, 5> transport_traits{{
    {"thread", Locality::process, 24, false},
    {"shm", Locality::node, 0, false},
    {"verbs", Locality::job, 88, true},
    {"ofi", Locality::job, 0, false, TransportId::verbs},
    {"mpi", Locality::job, 0, false},
}};

inline constexpr auto all_transports = [] {
  std::array<TransportId, transport_traits.size()> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<TransportId>(i);
  return all;
}();

constexpr std::size_t index_of(TransportId id) { return static_cast<std::size_t>(id); }
constexpr const TransportTraits& traits_of(TransportId id) {
  return transport_traits[index_of(id)];
}
constexpr std::string_view name_of(TransportId id) { return traits_of(id).name; }

class TransportSet {
 public:
  constexpr TransportSet() = default;
  constexpr explicit TransportSet(std::uint32_t bits) : bits_(bits) {}
  static constexpr TransportSet all() { return TransportSet((1U << all_transports.size()) - 1); }
  static constexpr std::uint32_t bit(TransportId id) { return 1U << index_of(id); }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool has(TransportId id) const { return (bits_ & bit(id)) != 0; }
  constexpr void add(TransportId id) { bits_ |= bit(id); }
  constexpr void remove(TransportId id) { bits_ &= ~bit(id); }
  constexpr TransportSet operator&(TransportSet other) const {
    return TransportSet(bits_ & other.bits_);
  }
  constexpr bool operator==(const TransportSet&) const = default;

 private:
  std::uint32_t bits_ = 0;
};

}  // namespace mpix::net
