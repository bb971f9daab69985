// Fetch-and-op under a lock that is never released.
#include "core/window/counter.hpp"

#include "core/window/creation.hpp"

namespace mpix::core {
namespace {

using namespace rma;

std::int64_t exchange(Window& window, Action action, std::int64_t value) {
  std::int64_t old = 0;
  window.issue(
      {Verb::get_accumulate, *Update::of(action, {Number::int64}), bytes_at(&value, sizeof value),
       bytes_at(&old, sizeof old), 0, 0, bytes_at(nullptr, sizeof old), sizeof old, sizeof old},
      false);
  window.epochs().flush(0, false);
  return old;
}

}  // namespace

std::unique_ptr<SharedCounter> SharedCounter::create(Communicator& communicator) {
  Window& window = create_window(communicator, {Flavor::allocate, {sizeof(std::int64_t)}}, {});
  window.epochs().lock(0, false, false);
  return std::make_unique<SharedCounter>(window);
}

void SharedCounter::free() {
  free_window(window_, local_error_of([&] { window_.epochs().unlock(0); }));
}

std::int64_t SharedCounter::fetch_add(std::int64_t value) {
  return exchange(window_, static_cast<Action>(Op::sum), value);
}

void SharedCounter::store(std::int64_t value) { exchange(window_, Action::replace, value); }

}  // namespace mpix::core
