// A communicator's life.
#include "core/communicator/communicator.hpp"

#include "core/runtime.hpp"

namespace mpix::core {

constinit HandleTable<Communicator, abi::Comm> communicator_handles;

namespace {

// Both sides' local parts have this context. They have no member in common, so nothing mixes.
Context context_of_local_part(Context whole) { return whole + context_kinds; }

}  // namespace

Communicator::Communicator(Endpoint& endpoint, Membership membership, ErrorHandler::Pointer handler)
    : endpoint_(endpoint), membership_(std::move(membership)), handler_(std::move(handler)) {
  peer_count_ = peers().size();
  endpoint.clients().add(*this);
}

Communicator::~Communicator() {
  before_destruction(*this);
  // MPIX_CHECK lists such messages. A context that was worked out from a group may come again.
  if (!checking && !is_derived(context())) endpoint_.matcher().discard_messages(context());
  if (local_part_ != nullptr) endpoint_.clients().release(*local_part_);
}

std::string_view predefined_name(MPI_Comm handle) {
  if (handle == MPI_COMM_WORLD) return "MPI_COMM_WORLD";
  if (handle == MPI_COMM_SELF) return "MPI_COMM_SELF";
  if (handle == tworld_handle) return "MPIX_COMM_TWORLD";
  return handle == process_handle ? "MPIX_COMM_PROCESS" : "";
}

void refuse_freed_endpoint() {
  fail(MPI_ERR_GROUP, "the endpoint that the group came from has been freed");
}

Communicator& Communicator::create(Endpoint& endpoint, Membership membership,
                                   ErrorHandler::Pointer handler, MPI_Comm name) {
  std::unique_lock guard(endpoint.lock());
  if (endpoint.clients().retired()) refuse_freed_endpoint();
  auto* made = new Communicator(endpoint, std::move(membership), std::move(handler));
  try {
    if (made->inter()) {
      const Context context = context_of_local_part(made->context());
      made->local_part_ = new Communicator(
          endpoint, {context, made->rank(), made->membership_.local, nullptr}, made->handler_);
    }
    made->handle_ = name != MPI_COMM_NULL ? name : communicator_handles.add(made);
  } catch (...) {
    endpoint.clients().release(*made);
    throw;
  }
  return *made;
}

void Communicator::settle(Context context) {
  const Endpoint::Guard guard(endpoint_.lock());
  membership_.context = context;
  if (inter()) local_part_->membership_.context = context_of_local_part(context);
}

void Communicator::release() {
  if (communicator_handles.find(handle_) == this) communicator_handles.remove(handle_);
  Endpoint& endpoint = endpoint_;
  const Endpoint::Guard guard(endpoint.lock());
  endpoint.clients().release(*this);
}

void Communicator::release_all() {
  communicator_handles.for_each([](Communicator& communicator) { communicator.release(); });
}

ErrorHandler::Pointer Communicator::error_handler() const {
  const Endpoint::Guard guard(endpoint_.lock());
  return handler_;
}

void Communicator::set_error_handler(ErrorHandler::Pointer handler) {
  const Endpoint::Guard guard(endpoint_.lock());
  handler_.swap(handler);
}

Peer& Communicator::look_up(int rank) {
  Peer* const known = endpoint_.peers().find(peers().address(rank));
  Peer& peer = known != nullptr ? *known : endpoint_.peers().get(peers().contact(rank));
  recent_.add(rank, peer);
  return peer;
}

bool Communicator::awaits(int source, net::Address peer) const {
  return source == MPI_ANY_SOURCE ? peers().rank_at(peer) != MPI_UNDEFINED
                                  : peers().address(source) == peer;
}

void Communicator::strike_peers(std::unordered_set<net::Address>& addresses) const {
  for (int rank = 0; rank < peer_count() && !addresses.empty(); ++rank)
    addresses.erase(peers().address(rank));
}

}  // namespace mpix::core
