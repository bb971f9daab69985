// The stripes of a count.
#include "core/datatype/hold_count.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <span>
#include <thread>

namespace mpix::core {
namespace {

// Set in every stripe once the owner has gone.
constexpr std::size_t orphaned = std::size_t{1} << 63;

const std::size_t stripe_count = std::bit_ceil(std::max(std::thread::hardware_concurrency(), 8U));

}  // namespace

HoldCount::Stripe HoldCount::no_stripes;

HoldCount::~HoldCount() {
  if (stripes_.load() != &no_stripes) delete[] stripes_.load();
}

HoldCount::Stripe* HoldCount::stripe_of(std::uint32_t holder) {
  std::uint32_t first = first_holder_.load();
  if (first == holder || (first == 0 && first_holder_.compare_exchange_strong(first, holder)))
    return nullptr;
  Stripe* stripes = stripes_.load();
  if (stripes == nullptr) {
    auto* const made = new (std::nothrow) Stripe[stripe_count];
    if (!stripes_.compare_exchange_strong(stripes, made != nullptr ? made : &no_stripes))
      delete[] made;
    stripes = stripes_.load();
  }
  return stripes != &no_stripes ? &stripes[holder & (stripe_count - 1)] : nullptr;
}

void HoldCount::add(std::uint32_t holder) {
  Stripe* stripe = stripe_of(holder);
  if (stripe == nullptr || stripe->count.fetch_add(1) == orphaned) add();
}

bool HoldCount::drop(std::uint32_t holder) {
  Stripe* stripe = stripe_of(holder);
  return (stripe == nullptr || stripe->count.fetch_sub(1) == orphaned + 1) && drop();
}

bool HoldCount::drop_owners() {
  Stripe* stripes = nullptr;
  if (!stripes_.compare_exchange_strong(stripes, &no_stripes) && stripes != &no_stripes) {
    for (Stripe& stripe : std::span(stripes, stripe_count)) {
      // The hold comes first, since the stripe's holder may drop it at once.
      add();
      if (stripe.count.fetch_or(orphaned) == 0) drop();
    }
  }
  return drop();
}

}  // namespace mpix::core
