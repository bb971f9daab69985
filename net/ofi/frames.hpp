// The buffers of an endpoint's messages. Each is also the context of one operation at a time.
#pragma once

#include <list>

#include "net/ofi/domain.hpp"

namespace mpix::net::ofi {

class PeerLink;
struct Operation;

struct Frame : fi_context2 {
  Posting posting(std::size_t count) { return {{data, count}, descriptor, this}; }

  std::list<Frame>::iterator place;  // it moves between lists, which needs no memory
  std::byte* data = nullptr;         // room for `message_bytes`
  void* descriptor = nullptr;
  std::size_t bytes = 0;
  std::size_t taken = 0;  // of those that have arrived
  bool is_for_receives = false;
  bool is_status = false;
  PeerLink* link = nullptr;        // null for a probe
  Operation* operation = nullptr;  // set for a piece of RMA
};

// The domain must be closed before this is destroyed.
class Frames {
 public:
  // Posts the receives. Throws Failure.
  explicit Frames(Domain& domain);

  // ---- Receives ----

  // The frames that hold messages, in the order of their completion.
  std::list<Frame>& arrived() { return arrived_; }
  void note_arrival(Frame& frame) { arrived_.splice(arrived_.end(), receiving_, frame.place); }
  void recycle(Frame& arrived) { unposted_.splice(unposted_.end(), arrived_, arrived.place); }
  // Returns the provider's error, if it has refused one for good.
  ssize_t repost();
  bool all_posted() const { return arrived_.empty() && unposted_.empty(); }

  // ---- Sends and RMA ----

  // The frame that the next use takes, or null. `is_needy` says that the caller holds none.
  Frame* spare(bool is_needy) { return spare_.empty() ? grow(is_needy) : &spare_.front(); }
  // These move a frame: from the spares to a caller's list, from there to the provider, and back.
  void take(std::list<Frame>& into) { into.splice(into.end(), spare_, spare_.begin()); }
  void note_posted(std::list<Frame>& from) { posted_.splice(posted_.end(), from, from.begin()); }
  void note_spare_posted() { note_posted(spare_); }
  void give_back(std::list<Frame>& from) { spare_.splice(spare_.begin(), from); }
  void note_completed(Frame& frame);

  // Call at intervals. Allows more frames if peers that have stopped hold all of them.
  void tick();

 private:
  struct Block {
    std::unique_ptr<std::byte[]> memory;
    Region region;
  };

  bool add(std::list<Frame>& to, std::size_t count, bool for_receives);
  Frame* grow(bool is_needy);

  Domain& domain_;
  std::list<Frame> receiving_;
  std::list<Frame> arrived_;
  std::list<Frame> unposted_;
  std::list<Frame> spare_;  // the one used last comes first, since it is in the cache
  std::list<Frame> posted_;
  std::size_t send_frames_ = 0;
  std::size_t most_send_frames_;
  bool starved_ = false;    // since the last tick
  bool completed_ = false;  // likewise
  std::list<Block> blocks_;
};

}  // namespace mpix::net::ofi
