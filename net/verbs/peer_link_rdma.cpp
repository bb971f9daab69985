// Decides which of a link's transfers and one-sided operations go by RDMA, and starts those.
#include "net/verbs/endpoint_port.hpp"
#include "net/verbs/peer_link.hpp"

namespace mpix::net::verbs {

RdmaContext PeerLink::rdma_context() {
  return {*connection_, *this, destination_.srq_number, port_.registrations_};
}

bool PeerLink::is_large(std::size_t bytes) const { return bytes > port_.copy_limit_; }

// A large message makes a peer busy at once. Its reads wait until the connection is ready.
std::optional<RemoteKey> PeerLink::expose(std::span<const std::byte> buffer) {
  if (!is_large(buffer.size()) || !want_connection()) return {};
  rdma_traffic_ += buffer.size() / max_packet_bytes + 1;
  return connected_->exposures.add(buffer);
}

// One that the peer has asked for keeps the link due.
void PeerLink::withdraw(const RemoteKey& rkey) { connected_->exposures.withdraw(rkey); }

bool PeerLink::is_withdrawn(const RemoteKey& rkey) const {
  return !connected_->exposures.holds(rkey);
}

bool PeerLink::fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) {
  if (into.empty() || !want_connection() || !can_read_) return false;
  connected_->operations.add(Operation::Kind::fetch, rkey, into, cookie, true);
  rdma_traffic_ += into.size() / max_packet_bytes + 1;
  port_.add_due(*this);
  // So that the ask goes, and the first registration begins, before the next poll.
  advance();
  return true;
}

// XRC's target serves other links too, so it cannot be stopped to keep a failed write from landing.
bool PeerLink::opens(const WindowKey& window) const {
  return window.rail == 1U + peer_moves_ % 2 && !uses_xrc();
}

// A small one does not wait for a connection. The packets that it goes in count towards one.
Started PeerLink::access(Operation::Kind kind, const WindowKey& window, std::uint64_t offset,
                         std::span<std::byte> local, Completion& cookie) {
  const bool large = is_large(local.size());
  if (!opens(window)) return Started::use_packets;
  const bool may_wait =
      large ? want_connection() : kind == Operation::Kind::flush && is_connecting();
  if ((rc_ != Rc::ready && !may_wait) || !can_read_) return Started::use_packets;
  Operations& operations = connected_->operations;
  if (!operations.has_room()) return Started::retry;
  Operation& operation =
      operations.add(kind, {window.address + offset, window.key}, local, &cookie, large);
  if (!large && rc_ == Rc::ready) operations.hasten(operation, rdma_context());
  rdma_traffic_ += local.size() / max_packet_bytes + 1;
  port_.add_due(*this);
  return Started::posted;
}

Started PeerLink::write(const WindowKey& window, std::uint64_t offset,
                        std::span<const std::byte> from, Completion& cookie) {
  if (from.empty()) return Started::done;
  return access(Operation::Kind::write, window, offset,
                {const_cast<std::byte*>(from.data()), from.size()}, cookie);
}

Started PeerLink::read(const WindowKey& window, std::uint64_t offset, std::span<std::byte> into,
                       Completion& cookie) {
  return into.empty() ? Started::done : access(Operation::Kind::read, window, offset, into, cookie);
}

Started PeerLink::flush(const WindowKey& window, Completion& cookie) {
  if (!connected_ || connected_->operations.is_flushed()) return Started::done;
  return access(Operation::Kind::flush, window, 0, {}, cookie);
}

}  // namespace mpix::net::verbs
