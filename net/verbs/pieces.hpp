// Registers a user's buffer for one transfer, a piece at a time, so that the adapter moves one
// piece while the next is being registered. Nothing is cached: a registration would go stale
// unnoticed when the program unmaps the buffer. A block from MPI_Alloc_mem cannot, so there its
// lasting registration is the one piece.
#pragma once

#include "net/verbs/queues.hpp"

namespace mpix::net::verbs {

class Pieces {
 public:
  static constexpr std::size_t most_held = 3;

  enum class Use : std::uint8_t {
    source,         // of a write
    target,         // of a read
    exposed,        // to the peer's reads
    exposed_on_qp,  // likewise, on one RC QP, where a memory window can open a lasting registration
  };

  struct Piece {
    std::size_t end = 0;  // in the buffer
    ibv_mr* region = nullptr;
    Owned<ibv_mr> owned;  // unless it is the lasting one
  };

  // Each registration is counted.
  Pieces(Queues& queues, std::span<const std::byte> buffer, Use use,
         std::atomic<std::uint64_t>& registrations);

  // Takes the last errand's result, and starts the next.
  void advance();
  // The piece that holds the byte, or null if it is not registered yet.
  const Piece* at(std::size_t offset) const;
  bool failed() const { return failed_; }
  // The adapter has finished with the bytes before this one.
  void release_to(std::size_t offset) { released_ = offset; }

  // Not null if the piece is the lasting registration and the use is exposed_on_qp.
  ibv_mw* memory_window() const { return memory_window_.get(); }

  // Call until it returns true; then nothing is held, and this may be destroyed.
  bool close(bool window_is_unbound = false);

 private:
  void take_result();
  void pin_next();
  void unpin_oldest();
  void unpin_all();

  Adapter& adapter_;
  Errands& errands_;
  std::atomic<std::uint64_t>& registrations_;
  std::span<const std::byte> buffer_;
  Use use_;
  std::array<Piece, most_held> held_;  // the oldest first
  std::size_t count_ = 0;
  std::size_t pinned_ = 0;
  std::size_t released_ = 0;
  bool failed_ = false;
  bool pinning_ = false;
  bool closed_ = false;

  Errand errand_;
  Piece in_hand_;  // the errand's
  Owned<ibv_mw> memory_window_;
  bool window_is_unbound_ = false;
};

}  // namespace mpix::net::verbs
