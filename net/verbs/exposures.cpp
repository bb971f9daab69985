// Grants pieces, or binds a memory window over a lasting registration, and takes either back.
#include "net/verbs/exposures.hpp"

#include <algorithm>
#include <bit>

namespace mpix::net::verbs {

RemoteKey Exposures::add(std::span<const std::byte> buffer) {
  active_.reserve(std::bit_ceil(all_.size() + 1));
  Exposure& exposure = all_[++numbered_];
  exposure.number = numbered_;
  exposure.buffer = buffer;
  return {reinterpret_cast<std::uintptr_t>(buffer.data()), numbered_};
}

void Exposures::withdraw(const RemoteKey& rkey) {
  const auto found = all_.find(rkey.key);
  if (found == all_.end()) return;
  found->second.ending = found->second.withdrawn = true;
  if (found->second.wanted == 0) all_.erase(found);
}

bool Exposures::take_ask(std::uint64_t number, std::size_t bytes) {
  const auto found = all_.find(number);
  if (found == all_.end() || found->second.wanted != 0 || bytes == 0 ||
      bytes > found->second.buffer.size())
    return false;
  found->second.wanted = bytes;
  active_.push_back(&found->second);
  return true;
}

void Exposures::take_release(std::uint64_t number, std::size_t bytes) {
  const auto found = all_.find(number);
  if (found == all_.end() || found->second.wanted == 0) return;
  found->second.ending |= bytes == 0;
  if (found->second.pieces) found->second.pieces->release_to(bytes);
}

bool Exposures::has_requests() const {
  return std::ranges::any_of(
      active_, [](const Exposure* each) { return each->window != Exposure::Window::unbound; });
}

// Binds the window to that region, or invalidates it. Without room, a later step does.
void Exposures::post_for_window(Exposure& exposure, Connection& connection, ibv_mr* bind_to) {
  if (connection.queues().next_buffer(connection.first()) == nullptr) return;
  ibv_mw& window = *exposure.pieces->memory_window();
  ibv_send_wr request{};
  if (bind_to != nullptr) {
    request.opcode = IBV_WR_BIND_MW;
    request.bind_mw = {&window,
                       ibv_inc_rkey(window.rkey),
                       {bind_to, reinterpret_cast<std::uintptr_t>(exposure.buffer.data()),
                        exposure.wanted, IBV_ACCESS_REMOTE_READ}};
  } else {
    request.opcode = IBV_WR_LOCAL_INV;
    request.invalidate_rkey = window.rkey;
  }
  exposure.window = bind_to != nullptr ? Exposure::Window::binding : Exposure::Window::invalidating;
  connection.queues().post_tracked(connection.first(), request, exposure, 0);
  // A provider may read the old rkey during the post.
  if (bind_to != nullptr) window.rkey = request.bind_mw.rkey;
}

void Exposures::grant(Exposure& exposure, const RdmaContext& context) {
  Connection& connection = context.connection;
  if (!exposure.pieces) {
    const bool one_qp =
        connection.stripes() == 1 && connection.queues().sizes().connections != Connections::xrc;
    exposure.pieces.emplace(connection.queues(), exposure.buffer.first(exposure.wanted),
                            one_qp ? Pieces::Use::exposed_on_qp : Pieces::Use::exposed,
                            context.registrations);
  }
  if (exposure.granted == exposure.wanted) return;
  exposure.pieces->advance();
  if (exposure.pieces->failed()) {
    context.controls.send_control(Control::grant, exposure.number, 0);
    exposure.granted = exposure.wanted;
    return;
  }
  const Pieces::Piece* const piece = exposure.pieces->at(exposure.granted);
  if (piece == nullptr) return;
  std::uint32_t rkey = piece->region->rkey;
  if (!piece->owned) {
    if (exposure.window == Exposure::Window::unbound)
      post_for_window(exposure, connection, piece->region);
    if (exposure.window != Exposure::Window::bound) return;
    rkey = exposure.pieces->memory_window()->rkey;
  }
  context.controls.send_control(Control::grant, exposure.number, piece->end, bytes_of(rkey));
  exposure.granted = piece->end;
}

bool Exposures::end(Exposure& exposure) {
  if (exposure.pieces && !exposure.pieces->close(exposure.window == Exposure::Window::unbound))
    return false;
  exposure.pieces.reset();
  exposure.wanted = exposure.granted = 0;
  exposure.ending = false;
  exposure.window = Exposure::Window::unbound;
  if (exposure.withdrawn) all_.erase(std::uint64_t{exposure.number});
  return true;
}

void Exposures::advance(const RdmaContext& context) {
  for (Exposure* exposure : active_) {
    if (!exposure->ending) {
      grant(*exposure, context);
    } else if (exposure->window == Exposure::Window::bound) {
      post_for_window(*exposure, context.connection, nullptr);
    }
  }
  std::erase_if(active_, [&](Exposure* exposure) {
    return exposure->ending && exposure->window == Exposure::Window::unbound && end(*exposure);
  });
}

bool Exposures::wind_up() {
  std::erase_if(active_, [&](Exposure* exposure) { return end(*exposure); });
  return active_.empty();
}

}  // namespace mpix::net::verbs
