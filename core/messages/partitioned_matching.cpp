// Reads the senders' notices, and keeps both sides in order.
#include "core/messages/partitioned_matching.hpp"

#include <algorithm>

namespace mpix::core {

using Stage = PartitionedNotice::Stage;

std::shared_ptr<PartitionedMatcher> PartitionedMatcher::enter(Communicator& communicator,
                                                              Partner from,
                                                              PartitionedClaim& claim) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  auto& entry = communicator.partitioned[{from.rank, from.tag}];
  if (!entry) entry = std::make_shared<PartitionedMatcher>(communicator, from);
  entry->claims_.push_back(&claim);
  ++entry->live_claims_;
  return entry;
}

void PartitionedMatcher::withdraw(PartitionedClaim& claim) {
  const Endpoint::Guard guard(communicator_.endpoint().lock());
  if (claim.send) return;
  *std::find(claims_.rbegin(), claims_.rend(), &claim) = nullptr;
  --live_claims_;
  update();
}

Task PartitionedMatcher::await_send(PartitionedClaim& claim) {
  for (;;) {
    Request* listening = nullptr;
    std::uint64_t seen = 0;
    {
      const Endpoint::Guard guard(communicator_.endpoint().lock());
      claim.started = true;
      if (!claim.send) update();
      if (claim.send) co_return;
      if (error_) throw Error(*error_);
      listening = listening_;
      seen = changes_.load();
    }
    // Another receive's task may take the notice and release that request, which counts as a
    // change.
    const auto has_news = [&] { return changes_.load() != seen || listening->complete(); };
    co_await until(has_news, WakeSource::completion(*listening));
  }
}

void PartitionedMatcher::update() {
  read_notices();
  pair();
  if (live_claims_ > 0) return;
  // A posted receive would keep the communicator alive.
  if (listening_ != nullptr) {
    listening_->detached = true;
    communicator_.endpoint().cancel(*std::exchange(listening_, nullptr));
  }
  if (sends_.empty() && claims_.empty()) communicator_.partitioned.erase({from_.rank, from_.tag});
}

void PartitionedMatcher::read_notices() {
  while (!error_) {
    if (listening_ == nullptr)
      listening_ = &post_receive(communicator_, bytes_at(&incoming_, sizeof incoming_), from_);
    if (!listening_->complete()) return;
    if (listening_->extras && listening_->extras->error) {
      error_ = listening_->extras->error;
    } else if (incoming_.stage == Stage::initialised) {
      sends_.push_back(incoming_);
    } else {
      std::ranges::find(sends_, incoming_.context, &PartitionedNotice::context)->stage =
          incoming_.stage;
      ++decided_sends_;
    }
    note_change();
    communicator_.endpoint().requests().release(*std::exchange(listening_, nullptr));
  }
}

void PartitionedMatcher::pair() {
  std::size_t passed = 0;
  for (std::size_t i = 0; passed < decided_sends_ && i < claims_.size();) {
    const Stage stage = sends_[i].stage;
    PartitionedClaim* const claim = claims_[i];
    if (stage == Stage::initialised || (stage == Stage::freed && claim && !claim->started)) {
      passed += stage == Stage::freed ? 1 : 0;
      ++i;
      continue;
    }
    const bool send_is_used = stage == Stage::freed || claim != nullptr;
    const bool claim_is_used = stage == Stage::started || claim == nullptr;
    if (stage == Stage::started && claim != nullptr) {
      claim->send = sends_[i];
      --live_claims_;
      note_change();
    }
    if (claim_is_used) claims_.erase(claims_.begin() + static_cast<std::ptrdiff_t>(i));
    if (send_is_used) {
      sends_.erase(sends_.begin() + static_cast<std::ptrdiff_t>(i));
      --decided_sends_;
    }
  }
}

void PartitionedMatcher::note_change() {
  ++changes_;
  if (listening_ != nullptr)
    communicator_.endpoint().scheduler().wake(WakeSource::completion(*listening_));
}

}  // namespace mpix::core
