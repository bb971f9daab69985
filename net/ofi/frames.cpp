// Allocates frames, registers them where the provider needs that, and keeps the receives posted.
#include "net/ofi/frames.hpp"

#include <fmt/core.h>

namespace mpix::net::ofi {
namespace {

// When these run out the provider holds senders back, since it manages resources.
constexpr std::size_t receives = 64;
constexpr std::size_t send_frames_in_block = 32;
constexpr std::size_t usual_send_frames = 128;

}  // namespace

Frames::Frames(Domain& domain) : domain_(domain), most_send_frames_(usual_send_frames) {
  if (!add(unposted_, std::min(receives, domain.info().rx_attr->size), true) ||
      grow(false) == nullptr) {
    throw Failure("fi_mr_reg failed for an endpoint's buffers (see ulimit -l)");
  }
  if (const ssize_t error = repost()) {
    domain.close();
    throw Failure(fmt::format("fi_recv failed: {}", domain.error_text(error)));
  }
}

bool Frames::add(std::list<Frame>& to, std::size_t count, bool for_receives) {
  std::list<Frame> frames(count);
  std::list<Block> made(1);
  Block& block = made.front();
  block.memory = std::make_unique_for_overwrite<std::byte[]>(count * message_bytes);
  if (domain_.needs_local_regions()) {
    block.region = domain_.register_memory({block.memory.get(), count * message_bytes},
                                           FI_SEND | FI_RECV | FI_READ | FI_WRITE);
    if (!block.region) return false;
  }
  std::byte* data = block.memory.get();
  for (auto frame = frames.begin(); frame != frames.end(); ++frame, data += message_bytes) {
    frame->place = frame;
    frame->data = data;
    frame->descriptor = block.region.descriptor;
    frame->is_for_receives = for_receives;
  }
  blocks_.splice(blocks_.end(), made);
  to.splice(to.end(), frames);
  return true;
}

Frame* Frames::grow(bool is_needy) {
  if (send_frames_ >= most_send_frames_) {
    starved_ |= is_needy;
    return nullptr;
  }
  if (!add(spare_, send_frames_in_block, false)) {
    most_send_frames_ = send_frames_;
    return nullptr;
  }
  send_frames_ += send_frames_in_block;
  return &spare_.front();
}

ssize_t Frames::repost() {
  while (!unposted_.empty()) {
    const ssize_t result = domain_.receive(unposted_.front().posting(message_bytes));
    if (result != 0) return result == -FI_EAGAIN ? 0 : result;
    receiving_.splice(receiving_.end(), unposted_, unposted_.begin());
  }
  return 0;
}

void Frames::note_completed(Frame& frame) {
  spare_.splice(spare_.begin(), posted_, frame.place);
  completed_ = true;
}

void Frames::tick() {
  if (starved_ && !completed_) most_send_frames_ += send_frames_in_block;
  starved_ = completed_ = false;
}

}  // namespace mpix::net::ofi
