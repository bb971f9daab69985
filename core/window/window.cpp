// A window's life, and the way of a packet to it.
#include "core/window/window.hpp"

#include <climits>

namespace mpix::core {

using rma::Kind;

constinit HandleTable<Window, abi::Win> window_handles;

Window::Window(Communicator& communicator, std::shared_ptr<const rma::Table> table)
    : narrow_unit(static_cast<int>(
          std::min<std::int64_t>(table->shape(communicator.rank()).unit, INT_MAX))),
      table_(std::move(table)),
      // Where packets are to be expected, they should not wait long.
      poll_mask_(table_->all_direct() ? 0x1fe : 0xe),
      communicator_(communicator),
      epochs_(*this, communicator, *table_, origin_),
      origin_(*this, communicator),
      server_(communicator, *table_),
      own_(*table_->member(communicator.rank())),
      handle_(window_handles.add(this)) {
  try {
    communicator.owner = handle_;
    communicator.set_error_handler(ErrorHandler::from(MPI_ERRORS_ARE_FATAL));
    const Endpoint::Guard guard(communicator.endpoint().lock());
    communicator.endpoint().listeners().add(communicator.context(), *this);
  } catch (...) {
    window_handles.remove(handle_);
    throw;
  }
}

Window::~Window() {
  window_handles.remove(handle_);
  {
    const Endpoint::Guard guard(communicator_.endpoint().lock());
    communicator_.endpoint().listeners().remove(communicator_.context());
  }
  communicator_.release();
}

void Window::destroy_all() {
  window_handles.for_each([](Window& window) { delete &window; });
}

std::vector<Window*> Window::all_of(Endpoint& endpoint) {
  std::vector<Window*> windows;
  for (const auto& entry : endpoint.listeners().all())
    windows.push_back(static_cast<Window*>(entry.second));
  return windows;
}

void Window::register_packets() {
  for (int kind = static_cast<int>(Kind::first_verb); kind < static_cast<int>(Kind::end); ++kind)
    register_packet_handler(static_cast<PacketKind>(kind), handle);
}

// A wake-up may come after its window has been freed.
bool Window::handle(Endpoint& endpoint, const Packet& packet) {
  auto* window = static_cast<Window*>(endpoint.listeners().find(Context{packet.envelope.first}));
  if (window == nullptr) return true;
  const auto header = std::bit_cast<rma::Header>(packet.envelope.second);
  const Roster& ranks = window->communicator_.peers();
  if (header.source < 0 || header.source >= ranks.size() ||
      ranks.address(header.source) != packet.from)
    return true;
  if (const auto kind = static_cast<Kind>(packet.envelope.kind); kind < Kind::answer) {
    window->server_.handle(kind, header, packet.payload);
  } else {
    window->origin_.handle(kind, header, packet);
  }
  return true;
}

void Window::lose(const Peer& peer) {
  origin_.lose(peer);
  server_.forget(peer.contact->address);
}

void Window::poll() {
  if (!communicator_.endpoint().progress()) after_fruitless_test(communicator_.endpoint());
}

}  // namespace mpix::core
