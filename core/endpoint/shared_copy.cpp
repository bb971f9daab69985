// Chunks, their claims, and the choice of who copies them.
#include "core/endpoint/shared_copy.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "threads/fence.hpp"

namespace mpix::core {
namespace {

using threads::Clock;
using threads::Stores;
using Nanoseconds = std::chrono::duration<float, std::nano>;

struct Method {
  Stores stores;
  bool receiver_joins;
};
constexpr std::array<Method, threads::Tuner::most_choices> methods{{{Stores::string, true},
                                                                    {Stores::vector, true},
                                                                    {Stores::string, false},
                                                                    {Stores::streaming, false}}};
// A receiver that copies takes the source out of the sender's cache, and the sender pays for that
// when it next writes there.
constexpr float later_cost_of_receivers_share = 0.5F;

// A chunk is short enough to hold the endpoint's lock for.
constexpr std::size_t most_chunk_bytes = 256 * 1024;

// A message's claim numbers start at a multiple of this. In a key, the low bits hold flags.
constexpr std::uint64_t claims_per_message = std::uint64_t{1} << 32;
constexpr std::uint64_t joins_flag = 1;
constexpr std::uint64_t timed_flag = 2;

// About as long as the sender takes for a chunk. Waiting at most doubles the receiver's time.
std::chrono::nanoseconds patience_for(std::size_t chunk_bytes) {
  return std::chrono::nanoseconds(2000 + chunk_bytes / 8);
}

constinit std::mutex spares_mutex;
constinit ClaimCounter* spares = nullptr;

}  // namespace

ClaimCounter::Pointer ClaimCounter::make() {
  const std::lock_guard lock(spares_mutex);
  return Pointer(spares != nullptr ? std::exchange(spares, spares->next_spare) : new ClaimCounter);
}

void ClaimCounter::Recycle::operator()(ClaimCounter* counter) const {
  const std::lock_guard lock(spares_mutex);
  counter->next_spare = std::exchange(spares, counter);
}

net::RemoteKey SharedCopy::offer(ClaimCounter& counter, const Region& from, threads::Tuner& tuner) {
  counter_ = &counter;
  tuner_ = &tuner;
  if (from.layout == nullptr) turn_ = tuner.next(methods.size());
  stores_ = methods[turn_.choice].stores;
  timed_ = turn_.timed();
  // The packet that carries the key orders these stores before the receiver's claims.
  first_claim_ = (counter.next.load(std::memory_order_relaxed) | (claims_per_message - 1)) + 1;
  counter.next.store(first_claim_, std::memory_order_relaxed);
  counter.from = from;
  return {reinterpret_cast<std::uintptr_t>(&counter),
          first_claim_ | (methods[turn_.choice].receiver_joins ? joins_flag : 0) |
              (timed_ ? timed_flag : 0)};
}

bool SharedCopy::prefers_packets() const {
  static_assert(methods[1].stores == Stores::vector);
  return !timed_ && tuner_->cost_of(1) > 2 * tuner_->cost_of(tuner_->best());
}

void SharedCopy::accept(const net::RemoteKey& rkey) {
  counter_ = reinterpret_cast<ClaimCounter*>(rkey.address);
  first_claim_ = rkey.key & -claims_per_message;
  joins_ = (rkey.key & joins_flag) != 0;
  timed_ = (rkey.key & timed_flag) != 0;
}

// The number of chunks is even, so that two sides can take equal shares.
void SharedCopy::aim(const Region& into, std::size_t bytes, bool from_front) {
  into_ = into;
  bytes_ = bytes;
  from_front_ = from_front;
  const std::size_t wanted = 2 * (1 + (bytes - 1) / (2 * most_chunk_bytes));
  chunk_bytes_ = ((bytes - 1) / wanted + threads::cache_line) & -threads::cache_line;
  chunks_ = static_cast<std::uint32_t>(1 + (bytes - 1) / chunk_bytes_);
}

bool SharedCopy::copy_chunk() {
  // Guessing the value saves a trip of the line. The claims order nothing: reports do.
  std::uint64_t claim = first_claim_ + own_chunks_ + other_chunks_;
  do {
    if (claim - first_claim_ >= chunks_) return false;
  } while (!counter_->next.compare_exchange_weak(claim, claim + 1, std::memory_order_relaxed));
  const auto claimed_before = static_cast<std::uint32_t>(claim - first_claim_);
  if (std::exchange(other_chunks_, claimed_before - own_chunks_) != claimed_before - own_chunks_)
    patience_ends_ = {};

  const std::size_t offset = (from_front_ ? own_chunks_ : chunks_ - 1 - own_chunks_) * chunk_bytes_;
  const std::size_t bytes = std::min(chunk_bytes_, bytes_ - offset);
  const Region& from = counter_->from;
  if (from.layout != nullptr || into_.layout != nullptr) {
    copy(from.buffer(), into_.buffer(), offset, bytes);
  } else if (timed_) {
    own_.nanoseconds += timed_copy_with(stores_, into_.data + offset, from.data + offset, bytes);
  } else {
    copy_with(stores_, into_.data + offset, from.data + offset, bytes);
  }
  ++own_chunks_;
  has_news_ = true;
  own_.bytes += bytes;
  return claimed_before + 1 < chunks_;
}

void SharedCopy::rate() const {
  if (!timed_ || into_.layout != nullptr) return;
  float others = other_.nanoseconds;
  if (other_.bytes != 0 && !methods[turn_.choice].receiver_joins)
    others += Nanoseconds(patience_for(chunk_bytes_)).count();
  const float own = own_.nanoseconds;
  // The two shares overlap. The sender's counts again, since the receiver has yet to fetch it.
  const float cost = std::max(own, others) + own + others * later_cost_of_receivers_share;
  tuner_->record(turn_, cost / static_cast<float>(bytes_));
}

bool SharedCopy::is_due(std::uint32_t signs) {
  if (joins_) return true;
  const auto now = Clock::now();
  if (std::exchange(signs_, signs) == signs && patience_ends_ != Clock::time_point{}) {
    if (now < patience_ends_) return false;
    const std::uint64_t claimed = counter_->next.load(std::memory_order_relaxed) - first_claim_;
    if (claimed >= chunks_ || claimed == own_chunks_ + other_chunks_) return true;
    other_chunks_ = static_cast<std::uint32_t>(claimed) - own_chunks_;
  }
  patience_ends_ = now + patience_for(chunk_bytes_);
  return false;
}

}  // namespace mpix::core
