// The handlers of two-sided messages.
#include "core/endpoint/packets.hpp"

#include <array>

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

bool on_eager(Endpoint& endpoint, const Packet& packet) {
  return endpoint.matcher().on_eager(packet);
}
bool on_rts(Endpoint& endpoint, const Packet& packet) { return endpoint.matcher().on_rts(packet); }
bool on_cancel(Endpoint& endpoint, const Packet& packet) {
  endpoint.matcher().on_cancel(packet);
  return true;
}
bool on_transfer(Endpoint& endpoint, const Packet& packet) {
  endpoint.rendezvous().handle(packet);
  return true;
}

constinit std::array<PacketHandler, packet_kinds> handlers = [] {
  using enum PacketKind;
  std::array<PacketHandler, packet_kinds> table{};
  const auto set = [&](std::initializer_list<PacketKind> kinds, PacketHandler handler) {
    for (const PacketKind kind : kinds) table[static_cast<std::size_t>(kind)] = handler;
  };
  set({eager}, on_eager);
  set({rts, rts_with_rkey, rts_with_rkey_and_head, rts_with_data}, on_rts);
  set({cancel}, on_cancel);
  set({cts, cts_after_head, head, data, copy_invitation, copy_report, ack, cancel_ack},
      on_transfer);
  return table;
}();

}  // namespace

void register_packet_handler(PacketKind kind, PacketHandler handler) {
  handlers.at(static_cast<std::size_t>(kind)) = handler;
}

bool handle_packet(Endpoint& endpoint, const Packet& packet) {
  const std::size_t kind = packet.envelope.kind;
  return kind >= handlers.size() || handlers[kind] == nullptr || handlers[kind](endpoint, packet);
}

}  // namespace mpix::core
