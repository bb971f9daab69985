// The steps of a transfer between two endpoints of one process.
//
// The receiver answers the RTS with an invitation that names its buffer. Each side then copies the
// chunks that it can claim, and reports its sum after each. A request is complete when the
// two sums make up the message, so a side that has copied it all waits for nothing.
#include "core/endpoint/endpoint.hpp"

namespace mpix::core {
namespace {

using State = Transfer::State;

struct Invitation {
  std::uint64_t transfer = 0;
  Region into;
};

// Whether the data lies in runs shorter than a cache line. Another core that reads or writes those
// in place takes a whole line for each, which costs more than packing them does.
bool is_sparse(const Region& region) {
  if (region.layout == nullptr) return false;
  const Piece* piece = region.layout->layout();
  while (piece != nullptr && piece->children != nullptr) piece = piece->children;
  return (piece != nullptr ? piece->unit : region.layout->size()) < threads::cache_line;
}

SharedCopy& copy_of(Transfer& transfer) { return TransferTable::slot_of(transfer).copy; }

}  // namespace

void Rendezvous::offer_copy(Transfer& transfer) {
  const Region& from = transfer.request->region;
  if (is_sparse(from)) return;
  TransferTable::Slot& slot = TransferTable::slot_of(transfer);
  if (!slot.counter) slot.counter = ClaimCounter::make();
  slot.copy = {};
  transfer.rkey = slot.copy.offer(*slot.counter, from, transfer.peer->copy_tuners.of(from.bytes));
  transfer.pushes = true;
  ++open_pushes_;
}

// An endpoint takes the same end of a message whether it sends or receives. So when a buffer goes
// to and fro, each core copies the half that is already in its cache.
Rendezvous::Step Rendezvous::accept_copy(Transfer& transfer) {
  const Region& into = transfer.request->region;
  const net::Address own = endpoint_.card().address;
  SharedCopy& copy = copy_of(transfer) = {};
  copy.accept(*transfer.rkey);
  copy.aim(into, transfer.bytes, own <= transfer.from);
  const bool invited = own != transfer.from && !is_sparse(into) &&
                       tell(transfer, PacketKind::copy_invitation,
                            Invitation{transfer.number, into}, transfer.bytes);
  transfer.state = invited ? State::sharing : State::pulling;
  // In an exchange, this endpoint's own sends are likely to come next.
  return invited ? Step::deferred : Step::again;
}

void Rendezvous::take_invitation(Transfer& transfer, const Packet& packet) {
  const auto invitation = packet.payload_as<Invitation>();
  if (!invitation || !transfer.pushes) return;
  transfer.counterpart = invitation->transfer;
  copy_of(transfer).aim(invitation->into, packet.envelope.second,
                        endpoint_.card().address < transfer.from);
  enter(transfer, State::sharing);
}

Rendezvous::Step Rendezvous::share(Transfer& transfer) {
  SharedCopy& copy = copy_of(transfer);
  if (transfer.pushes) {
    ++pushed_chunks_;
  } else if (transfer.request != nullptr && !threads::crowded()) {
    // In an exchange both cores have work, and each is best at copying what it has written.
    if (open_pushes_ != 0) copy.stand_by();
    if (!copy.is_due(pushed_chunks_ + transfer.peer->copy_reports)) return Step::deferred;
  }
  if (!copy.copy_chunk()) transfer.state = State::report_due;
  complete_if_copied(transfer);
  // The caller may not poll again for a long time, so the report goes now if it can.
  if (!report(transfer) || transfer.state == State::sharing) return Step::again;
  return await_report(transfer);
}

bool Rendezvous::report(Transfer& transfer) {
  return copy_of(transfer).report(
      [&](const CopyReport& own) { return tell(transfer, PacketKind::copy_report, own); });
}

Rendezvous::Step Rendezvous::await_report(Transfer& transfer) {
  transfer.state = State::reported;
  return transfer.request != nullptr ? Step::parked : Step::finished;
}

void Rendezvous::take_report(Transfer& transfer, const Packet& packet) {
  const auto report = packet.payload_as<CopyReport>();
  if (!report || transfer.state < State::sharing || transfer.request == nullptr) return;
  ++transfer.peer->copy_reports;
  copy_of(transfer).note(*report);
  complete_if_copied(transfer);
  if (transfer.request == nullptr && !copy_of(transfer).has_news()) end(transfer);
}

void Rendezvous::complete_if_copied(Transfer& transfer) {
  if (transfer.request == nullptr || !copy_of(transfer).complete()) return;
  if (transfer.pushes) copy_of(transfer).rate();
  complete(transfer);
}

}  // namespace mpix::core
