// A link's fetches and one-sided calls, as the provider's RMA.
#include "net/ofi/endpoint_port.hpp"
#include "net/ofi/peer_link.hpp"

namespace mpix::net::ofi {
namespace {

using Kind = Operation::Kind;

// These bound what a packet can be queued behind, and leave frames for packets.
constexpr std::size_t piece_bytes = 1 << 20;
constexpr std::size_t most_bytes_in_flight = 4 << 20;
constexpr int most_pieces_in_flight = 32;
constexpr std::size_t most_operations = 128;

}  // namespace

bool PeerLink::allows_rma() const {
  return port_.domain_->has_rma() && life_ < Life::leaving && fault_ == nullptr;
}

std::optional<RemoteKey> PeerLink::expose(std::span<const std::byte> buffer) {
  if (buffer.size() <= port_.copy_limit_ || !allows_rma()) return {};
  Region region = port_.register_users(buffer, FI_REMOTE_READ);
  if (!region) return {};
  const RemoteKey rkey = region.start;
  exposed_.emplace(rkey.key, std::move(region));
  return rkey;
}

void PeerLink::withdraw(const RemoteKey& rkey) {
  const auto [first, end] = exposed_.equal_range(rkey.key);
  const auto found = std::find_if(
      first, end, [&](const auto& each) { return each.second.start.address == rkey.address; });
  if (found != end) exposed_.erase(found);
}

void PeerLink::add_operation(Kind kind, const RemoteKey& remote, std::span<std::byte> local,
                             void* cookie) {
  std::list<Operation>& spare = port_.spare_operations_;
  if (spare.empty()) spare.emplace_back();
  operations_.splice(operations_.end(), spare, spare.begin());
  Operation& operation = operations_.back();
  operation.kind = kind;
  operation.cookie = cookie;
  operation.local = local;
  operation.remote = remote;
  operation.is_staged = port_.domain_->needs_local_regions() && local.size() <= message_bytes;
  schedule();
  try {
    post_operations();
  } catch (const std::bad_alloc&) {
    // A poll posts it.
  }
}

bool PeerLink::fetch(const RemoteKey& rkey, std::span<std::byte> into, void* cookie) {
  if (into.empty() || !allows_rma()) return false;
  add_operation(Kind::fetch, rkey, into, cookie);
  return true;
}

Started PeerLink::access(Kind kind, const WindowKey& window, std::uint64_t offset,
                         std::span<std::byte> local, Completion& cookie) {
  if (local.empty()) return Started::done;
  if (window.rail == 0 || !allows_rma()) return Started::use_packets;
  if (operations_.size() >= most_operations) return Started::retry;
  add_operation(kind, {window.address + offset, window.key}, local, &cookie);
  return Started::posted;
}

Started PeerLink::write(const WindowKey& window, std::uint64_t offset,
                        std::span<const std::byte> from, Completion& cookie) {
  return access(Kind::write, window, offset, {const_cast<std::byte*>(from.data()), from.size()},
                cookie);
}

Started PeerLink::read(const WindowKey& window, std::uint64_t offset, std::span<std::byte> into,
                       Completion& cookie) {
  return access(Kind::read, window, offset, into, cookie);
}

// A write ends only when it is visible, so a flush sends nothing. It ends after the earlier writes.
Started PeerLink::flush(const WindowKey& /*window*/, Completion& cookie) {
  if (std::ranges::find(operations_, Kind::write, &Operation::kind) == operations_.end())
    return Started::done;
  add_operation(Kind::flush, {}, {}, &cookie);
  return Started::posted;
}

// False if there is no room.
bool PeerLink::post_piece(Operation& operation) {
  if (pieces_in_flight_ >= most_pieces_in_flight || bytes_in_flight_ >= most_bytes_in_flight)
    return false;
  Frame* const frame = spare_frame();
  if (frame == nullptr || !may_post()) return false;
  Domain& domain = *port_.domain_;
  const bool writes = operation.kind == Kind::write;
  if (domain.needs_local_regions() && !operation.is_staged && !operation.region) {
    operation.region = port_.register_users(operation.local, writes ? FI_WRITE : FI_READ);
    operation.failed = !operation.region;
    if (operation.failed) return true;
  }
  const std::size_t bytes = std::min({operation.local.size() - operation.posted, piece_bytes,
                                      domain.info().ep_attr->max_msg_size});
  const std::span<std::byte> local = operation.local.subspan(operation.posted, bytes);
  if (operation.is_staged && writes) std::memcpy(frame->data, local.data(), bytes);
  const Posting posting = operation.is_staged ? frame->posting(bytes)
                                              : Posting{local, operation.region.descriptor, frame};
  const RemoteKey remote{operation.remote.address + operation.posted, operation.remote.key};
  const ssize_t result = writes ? domain.write(posting, destination_, remote)
                                : domain.read(posting, destination_, remote);
  if (result == -FI_EAGAIN) return false;
  operation.failed = result != 0;
  if (operation.failed) return true;

  port_.frames_.note_spare_posted();
  frame->link = this;
  frame->operation = &operation;
  frame->bytes = bytes;
  operation.posted += bytes;
  ++operation.in_flight;
  ++frames_held_;
  ++pieces_in_flight_;
  bytes_in_flight_ += bytes;
  return true;
}

void PeerLink::post_operations() {
  for (Operation& operation : operations_) {
    while (!operation.is_posted()) {
      if (!post_piece(operation)) return;
    }
  }
}

// A failure is not the link's: the caller repeats the operation in packets, and those find out.
void PeerLink::complete_piece(Frame& frame, int error) {
  Operation& operation = *frame.operation;
  --operation.in_flight;
  --pieces_in_flight_;
  bytes_in_flight_ -= frame.bytes;
  operation.failed |= error != 0;
  progressed_ |= error == 0;
  if (error == 0 && operation.is_staged && operation.kind != Kind::write)
    std::memcpy(operation.local.data(), frame.data, frame.bytes);
}

bool PeerLink::end_operations(Receiver& receiver) {
  bool worked = false;
  bool write_unended = false;
  // They are posted in order, so none behind one that waits for room can have ended.
  for (auto next = operations_.begin(); next != operations_.end() && next->is_posted();) {
    const auto place = next++;
    if (place->in_flight > 0 || (place->kind == Kind::flush && write_unended)) {
      write_unended |= place->kind == Kind::write;
      continue;
    }
    if (place->kind == Kind::fetch) {
      receiver.fetched(place->cookie, !place->failed);
    } else {
      static_cast<Completion*>(place->cookie)->complete(!place->failed);
    }
    *place = {};
    port_.spare_operations_.splice(port_.spare_operations_.begin(), operations_, place);
    worked = true;
  }
  return worked;
}

}  // namespace mpix::net::ofi
