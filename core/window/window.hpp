// One endpoint's rank in a window.
#pragma once

#include <map>
#include <string>

#include "core/window/epochs.hpp"
#include "core/window/server.hpp"

namespace mpix::core {

// Called without the endpoint's lock, unless it says otherwise.
class Window final : private Listener {
 public:
  // Takes over the communicator, which is the window's alone and keeps its endpoint alive.
  Window(Communicator& communicator, std::shared_ptr<const rma::Table> table);
  // Gives up the handle, and never waits for a peer.
  ~Window();
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  // Call it before the first endpoint is made.
  static void register_packets();
  // At finalize.
  static void destroy_all();
  // Under the lock.
  static std::vector<Window*> all_of(Endpoint& endpoint);

  MPI_Win handle() const { return handle_; }
  Communicator& communicator() const { return communicator_; }
  const rma::Table& table() const { return *table_; }
  const rma::Exposure& own() const { return own_; }
  rma::Epochs& epochs() { return epochs_; }
  rma::Origin& origin() { return origin_; }
  rma::Server& server() { return server_; }

  // The rank is valid. With `wants_request`, returns one that completes when the origin's buffers
  // are done with.
  Request* issue(rma::Operation operation, bool wants_request);
  // Orders this thread's loads and stores. A loop around it serves the endpoint, and is a wait.
  [[gnu::always_inline]] void synchronize() {
    threads::inline_fence();
    if (++synchronizations % synchronizations_per_poll == 0) [[unlikely]]
      poll();
  }

  Error range_error(int rank, rma::ByteRange range) const;

  // These two are under the lock.
  std::string name;
  std::map<std::string, std::string> hints;
  int narrow_unit;  // as MPI_WIN_DISP_UNIT shows it
  Attributes attributes{KeyvalKind::window};

 private:
  static constexpr std::uint32_t synchronizations_per_poll = 16;
  [[gnu::visibility(
      "hidden")]] static inline constinit thread_local std::uint32_t synchronizations = 0;

  static bool handle(Endpoint& endpoint, const Packet& packet);
  void lose(const Peer& peer) override;
  bool remind() override { return origin_.remind(); }
  void poll();
  void locate(rma::Operation& operation, const rma::Exposure* target) const;

  std::shared_ptr<const rma::Table> table_;
  Communicator& communicator_;
  rma::Epochs epochs_;
  rma::Origin origin_;
  rma::Server server_;
  const rma::Exposure& own_;
  MPI_Win handle_ = MPI_WIN_NULL;
};

[[gnu::visibility("hidden")]] extern HandleTable<Window, abi::Win> window_handles;

}  // namespace mpix::core
