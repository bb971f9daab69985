// The sender's side of a link's fetches. A buffer is registered only once the peer asks for it,
// and the peer can read only those bytes, only until they are withdrawn.
#pragma once

#include <optional>

#include "net/verbs/rdma.hpp"

namespace mpix::net::verbs {

class Exposures {
 public:
  RemoteKey add(std::span<const std::byte> buffer);
  void withdraw(const RemoteKey& rkey);
  bool holds(const RemoteKey& rkey) const { return all_.contains(rkey.key); }

  // The peer's packets. They send nothing, and need no memory. False: no such buffer is open.
  bool take_ask(std::uint64_t number, std::size_t bytes);
  void take_release(std::uint64_t number, std::size_t bytes);

  bool active() const { return !active_.empty(); }
  bool has_requests() const;
  void advance(const RdmaContext& context);
  // For a connection that has stopped. Call until it returns true.
  bool wind_up();

 private:
  struct Exposure final : Tracker {
    enum class Window : std::uint8_t { unbound, binding, bound, invalidating };
    void completed(const SendSlot& /*slot*/) override {
      window = window == Window::binding ? Window::bound : Window::unbound;
    }

    std::uint64_t number = 0;
    std::span<const std::byte> buffer;
    std::size_t wanted = 0;  // not zero while it is active
    std::size_t granted = 0;
    bool ending = false;
    bool withdrawn = false;
    Window window = Window::unbound;
    std::optional<Pieces> pieces;
  };

  static void grant(Exposure& exposure, const RdmaContext& context);
  static void post_for_window(Exposure& exposure, Connection& connection, ibv_mr* bind_to);
  bool end(Exposure& exposure);

  std::unordered_map<std::uint64_t, Exposure> all_;
  std::vector<Exposure*> active_;  // has room for all
  std::uint64_t numbered_ = 0;
};

}  // namespace mpix::net::verbs
