// Applies accesses, and keeps the queue of remote origins that wait for the lock.
#include "core/window/server.hpp"

#include <cstring>

#include "core/progress/progress_thread.hpp"

namespace mpix::core::rma {

// A handler must not make a link, so a rank that has none yet is looked up in the roster.
net::Contact Server::contact(int rank) const {
  const Peer* peer = communicator_.recent_peer(rank);
  if (peer == nullptr) peer = communicator_.endpoint().peers().find(address(rank));
  return peer != nullptr ? peer->contact : communicator_.peers().contact(rank);
}

std::span<std::byte> Server::reply(int rank, Kind kind, std::size_t bytes, bool flag) {
  return communicator_.endpoint().sender().queue_reply(contact(rank), envelope(kind, flag), bytes);
}

bool Server::is_local(int rank) const {
  static_assert(Access::most_fetched_on_node <= net::local::Ring::max_payload);
  const Peer* peer = communicator_.recent_peer(rank);
  if (peer != nullptr) return peer->local != nullptr;
  return traits_of(*route(communicator_.endpoint().card(), *contact(rank))).locality <=
         net::Locality::node;
}

// On the node it leaves at once, unless other replies wait.
template <class Fill>
void Server::answer(int rank, std::size_t bytes, Fill fill) {
  Peer* peer = communicator_.recent_peer(rank);
  if (peer != nullptr && peer->local != nullptr && peer->local->has_own_room(bytes) &&
      communicator_.endpoint().sender().idle()) {
    peer->emit(envelope(Kind::answer), bytes, fill);
  } else {
    fill(reply(rank, Kind::answer, bytes));
  }
}

// A window is registered only with a transport that carries some origin's traffic.
Server::Server(Communicator& communicator, const Table& table)
    : communicator_(communicator), table_(table), own_(*table.member(communicator.rank())) {
  const Endpoint& endpoint = communicator.endpoint();
  for (const net::RemotePort& remote : endpoint.ports().remote) {
    const auto uses_it = [&](int leader) {
      return route(endpoint.card(), communicator_.peers().card(leader)) == remote.transport;
    };
    if (registration_ || own_.size == 0 || std::ranges::none_of(table.leaders(), uses_it)) continue;
    registration_ = remote.port->register_window({own_.at(0), own_.size});
  }
}

void Server::handle(Kind kind, Header header, std::span<const std::byte> payload) {
  switch (kind) {
    case Kind::flush: return answer(header.source, 0, [](std::span<std::byte>) {});
    case Kind::lock: return lock(header.source, header.flag != 0);
    case Kind::unlock: reply(header.source, Kind::answer); return release(header.source);
    case Kind::key_wanted:
      if (registration_) reply_with(header.source, Kind::key, registration_->key());
      return;
    case Kind::wake: return grant_in_turn();
    default: return serve(verb_of(kind), header, payload);
  }
}

void Server::serve(Verb verb, Header header, std::span<const std::byte> payload) {
  const bool question = is_question(kind_of(verb), header.flag != 0);
  const auto access = Access::decode(verb, header.action, header.number, header.segments, payload);
  const bool valid =
      access && (access->fetched_bytes() <= Access::most_fetched || is_local(header.source));
  if (const auto outside = valid ? access->find_outside(own_) : ByteRange{}) {
    return reply_with(header.source, Kind::refusal, *outside, question);
  }
  if (!question) return access->apply(own_, nullptr);
  answer(header.source, access->fetched_bytes(), [&](std::span<std::byte> result) {
    access->apply(own_, fetches(verb) ? result.data() : nullptr);
  });
}

void Server::lock(int origin, bool exclusive) {
  if (claims_.contains(origin)) return;
  std::list<int> place{origin};
  Claim claim{{}, {{contact(origin), envelope(Kind::answer), {}}}};
  std::list<Reply> notice{
      {contact(origin), envelope(Kind::queued), std::vector<std::byte>(sizeof(Holder))}};
  claims_.emplace(origin, std::move(claim)).first->second.ticket =
      own_.control->lock.take(exclusive);
  waiting_.splice(waiting_.end(), place);
  grant_in_turn();
  if (waiting_.empty()) return;
  const Holder holder = own_.control->holder.load(std::memory_order_relaxed);
  std::memcpy(notice.front().payload.data(), &holder, sizeof holder);
  communicator_.endpoint().sender().queue_replies(notice);
}

void Server::release(int origin) {
  const auto found = claims_.find(origin);
  if (found == claims_.end() || !found->second.granted) return;
  own_.control->lock.release(found->second.ticket.exclusive);
  claims_.erase(found);
  wake_sleepers(own_);
}

void Server::forget(net::Address origin) {
  const auto found = std::ranges::find_if(
      claims_, [&](const auto& entry) { return address(entry.first) == origin; });
  if (found == claims_.end()) return;
  found->second.abandoned = true;
  release(found->first);
}

void Server::grant_in_turn() {
  Control& control = *own_.control;
  while (!waiting_.empty()) {
    const int origin = waiting_.front();
    Claim& claim = claims_.at(origin);
    if (!control.lock.admits(claim.ticket)) {
      // The server never polls the lock, so it is a sleeper from the start.
      control.add_sleeper(own_.member);
      if (!control.lock.admits(claim.ticket)) return;
    }
    waiting_.pop_front();
    claim.granted = true;
    control.holder.store({origin, claim.ticket.exclusive}, std::memory_order_relaxed);
    communicator_.endpoint().sender().queue_replies(claim.grant);
    if (claim.abandoned) release(origin);
  }
}

void Server::wake_sleepers(const Exposure& target) noexcept {
  target.control->for_each_sleeper(table_.members().size(), [&](int member) {
    const int rank = table_.members()[member].rank;
    try {
      reply(rank, Kind::wake);
    } catch (const std::bad_alloc&) {
      return;
    }
    // The packet leaves only after this, so a sleeper that must wait on sets its bit again.
    target.control->remove_sleeper(member);
    if (rank == target.rank && rank != own_.rank) summon_progress(address(rank));
  });
}

}  // namespace mpix::core::rma
