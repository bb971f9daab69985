// Contiguous puts and gets as RDMA on the target's one registration.
//
// The first such operation asks the target for its key, and goes in packets like all until the key
// has come. An operation that fails, as when an adapter is lost, is repeated in packets by the next
// thread that waits on the endpoint.
#include "core/window/origin.hpp"

namespace mpix::core::rma {

using net::Started;

bool Origin::issue_by_rdma(Target& target, const OneSidedOperation& operation, Request* request) {
  const bool puts = operation.verb == Verb::put;
  const Buffer& local = puts ? operation.operand : operation.result;
  if (is_atomic(operation.verb) || !local.contiguous() || !operation.target.contiguous())
    return false;
  const std::uint64_t offset = operation.offset + operation.target.type->true_lower_bound();
  Started started = Started::use_packets;
  persist(target, [&] {
    if (!target.knows_key) return target.knows_key = try_send(target, {Kind::key_wanted});
    if (target.key.rail == 0) return true;
    started = start_transfer(target, puts ? Transfer::Type::write : Transfer::Type::read, offset,
                             {local.data(), operation.bytes}, request);
    return started != Started::retry;
  });
  return started != Started::use_packets;
}

Started Origin::start_transfer(Target& target, Transfer::Type type, std::uint64_t offset,
                               std::span<std::byte> local, Request* request) {
  using enum Transfer::Type;
  mark_busy(target);
  std::list<Transfer> made;
  Transfer& transfer = made.emplace_back(*this, target);
  net::Link& link = *target.peer.link;
  const Started started = type == write  ? link.write(target.key, offset, local, transfer)
                          : type == read ? link.read(target.key, offset, local, transfer)
                                         : link.flush(target.key, transfer);
  if (started == Started::retry || (started == Started::use_packets && type != flush))
    return started;
  transfer.place = made.begin();
  transfer.number = ++target.transfers_begun;
  transfer.type = type;
  transfer.offset = offset;
  transfer.local = local;
  transfer.request = request;
  target.transfers.splice(target.transfers.end(), made);
  if (type != read) target.unflushed = type == write;
  uses_rdma_.store(true, std::memory_order_relaxed);
  if (started != Started::posted) transfer.complete(started == Started::done);
  return started;
}

void Origin::Transfer::complete(bool succeeded) noexcept {
  if (succeeded) return origin.end_transfer(*this);
  failed = true;
  ++origin.failed_transfers_;
  origin.endpoint_.listeners().note_question();
}

void Origin::end_transfer(Transfer& transfer, const Error* error) {
  Target& target = transfer.target;
  if (Request* request = transfer.request) {
    if (error != nullptr) endpoint_.requests().set_error(*request, [&] { return *error; });
    endpoint_.requests().complete(*request);
  }
  if (error != nullptr && !target.error) target.error = *error;
  failed_transfers_ -= transfer.failed ? 1 : 0;
  target.transfers.erase(transfer.place);
  target.transfers_ended.store(
      target.transfers.empty() ? target.transfers_begun : target.transfers.front().number - 1,
      std::memory_order_release);
}

// Sends as much as there is room for, and says whether that was all.
bool Origin::repeat(Transfer& transfer) {
  Target& target = transfer.target;
  if (transfer.type == Transfer::Type::flush) {
    // A round trip in packets proves the same, once the writes before it have ended.
    if (transfer.place != target.transfers.begin()) return false;
    target.unconfirmed = true;
  }
  const bool reads = transfer.type == Transfer::Type::read;
  while (!transfer.local.empty()) {
    const std::size_t bytes =
        std::min(transfer.local.size(), Access::most_fetched - sizeof(Segment));
    const Buffer local = bytes_at(transfer.local.data(), bytes);
    const Segment segment{transfer.offset, 0, static_cast<std::uint32_t>(bytes), 1};
    const Fetch fetch{0, local, 0, bytes, transfer.request, bytes == transfer.local.size()};
    if (!try_send(target, {kind_of(reads ? Verb::get : Verb::put),
                           {},
                           {&segment, 1},
                           local,
                           0,
                           reads ? 0 : bytes,
                           reads ? &fetch : nullptr}))
      return false;
    transfer.offset += bytes;
    transfer.local = transfer.local.subspan(bytes);
  }
  if (reads) transfer.request = nullptr;
  ++target.repeats;
  end_transfer(transfer);
  return true;
}

// Says whether none is left.
bool Origin::repeat_failed_transfers() {
  for (Target* target : busy_) {
    if (target->peer.lost()) continue;
    for (auto next = target->transfers.begin(); next != target->transfers.end();) {
      Transfer& transfer = *next++;
      if (transfer.failed && repeat(transfer)) endpoint_.doorbell().ring();
    }
  }
  return failed_transfers_ == 0;
}

}  // namespace mpix::core::rma
