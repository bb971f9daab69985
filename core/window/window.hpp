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
  Request* issue(rma::OneSidedOperation operation, bool wants_request);
  // The same for contiguous bytes that fit any packet, if the target is on this node, needs
  // packets, and can have one at once. Otherwise it does nothing, and returns false.
  bool send_small(rma::Verb verb, const rma::Update& update, const void* operand, void* result,
                  int rank, std::int64_t displacement, std::size_t bytes);

  // MPI_Win_sync.
  void synchronize() {
    note_store();
    flush_stores();
  }
  // Completes this thread's operations on targets that it reaches directly. A loop around it is a
  // wait, so it serves the endpoint now and then.
  [[gnu::always_inline]] void flush_stores() {
    // Where stores keep their order, those of a thread that this one has heard from are visible.
    if (!threads::stores_keep_order || (flushes & stored) != 0) threads::inline_fence();
    flushes = (flushes | stored) + 1;
    if ((flushes & poll_mask_) == 0) [[unlikely]]
      poll();
  }
  static void note_store() { flushes |= stored; }

  Error range_error(int rank, rma::ByteRange range) const;

  // These two are under the lock.
  std::string name;
  std::map<std::string, std::string> hints;
  int narrow_unit;  // as MPI_WIN_DISP_UNIT shows it
  Attributes attributes{KeyvalKind::window};

 private:
  // Twice the count of the thread's flushes, and a bit for a store into a window since the last.
  [[gnu::visibility("hidden")]] static inline constinit thread_local std::uint32_t flushes = 0;
  static constexpr std::uint32_t stored = 1;

  static bool handle(Endpoint& endpoint, const Packet& packet);
  void lose(const Peer& peer) override;
  bool remind() override { return origin_.remind(); }
  void poll();
  void locate(rma::OneSidedOperation& operation, const rma::Exposure* target) const;

  std::shared_ptr<const rma::Table> table_;
  std::uint32_t poll_mask_;
  Communicator& communicator_;
  rma::Epochs epochs_;
  rma::Origin origin_;
  rma::Server server_;
  const rma::Exposure& own_;
  MPI_Win handle_ = MPI_WIN_NULL;
};

[[gnu::visibility("hidden")]] extern HandleTable<Window, abi::Win> window_handles;

}  // namespace mpix::core
