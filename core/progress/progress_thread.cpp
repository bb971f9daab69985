// Starts and stops the progress thread, and paces its rounds.
#include "core/progress/progress_thread.hpp"

#include <algorithm>
#include <mutex>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/progress/registry.hpp"
#include "core/progress/resources.hpp"
#include "core/progress/summons.hpp"
#include "core/runtime.hpp"
#include "threads/timer_thread.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

struct ProgressThread {
  std::mutex mutex;
  int uses = 0;
  bool kept = false;
  bool stopped = false;
  std::unique_ptr<threads::TimerThread> thread;
  std::weak_ptr<const Summons> summons;  // the thread owns it
  std::atomic<bool> runs{false};
};

ProgressThread& progress_thread() {
  static auto* const instance = new ProgressThread;
  return *instance;
}

// One round of the progress thread. Returns how long it may sleep.
class Ticker {
 public:
  explicit Ticker(std::shared_ptr<const Summons> summons) : summons_(std::move(summons)) {}

  std::chrono::nanoseconds operator()() {
    try {
      return tick();
    } catch (const std::bad_alloc&) {
      // Nothing is lost. The operations that need the memory report its lack.
    } catch (...) {
      if (!std::exchange(has_warned_, true))
        warn(fmt::format("the progress thread goes on after an error: {}", current_error().what()));
    }
    return longest_tick;
  }

 private:
  std::chrono::nanoseconds tick() {
    while (const auto address = summons_->take()) count_as_neglected(*address);
    const net::Tick served = transports().tick();
    const Visits visits = visit_neglected();
    const bool worked = served.worked || visits.worked;
    close_retired();
    if (!worked && count_endpoints() == 0 && transports().idle()) return idle_tick;

    const bool urgent = worked || served.urgent;
    tick_ = urgent ? shortest_tick : std::min<std::chrono::nanoseconds>(2 * tick_, longest_tick);
    if (worked) return 0ns;
    // One early look shows whether an endpoint with work is neglected. More looks would keep
    // disturbing endpoints that are merely busy.
    looking_again_ = visits.undecided && !looking_again_;
    return looking_again_ ? std::min<std::chrono::nanoseconds>(tick_, neglect) : tick_;
  }

  static constexpr std::chrono::nanoseconds shortest_tick = 5us;
  // Without endpoints, only other processes' questions about closed ones are left to answer.
  static constexpr std::chrono::nanoseconds idle_tick = 250ms;
  std::shared_ptr<const Summons> summons_;
  std::chrono::nanoseconds tick_ = longest_tick;
  bool looking_again_ = false;
  bool has_warned_ = false;
};

}  // namespace

ProgressThreadUse::ProgressThreadUse() {
  ProgressThread& state = progress_thread();
  const std::lock_guard lock(state.mutex);
  if (!state.thread && !state.stopped) {
    const std::vector<int>& cores = resources().topology.allowed();
    const auto summons = std::make_shared<const Summons>(runtime().place());
    state.summons = summons;
    std::vector<int> descriptors = transports().descriptors();
    descriptors.push_back(summons->descriptor());
    try {
      state.thread = std::make_unique<threads::TimerThread>("mpix-progress", cores, descriptors,
                                                            Ticker(summons));
    } catch (const std::system_error& error) {
      fail(error_class_endpoints, "the progress thread cannot start (see ulimit -u and -n): {}",
           error.what());
    }
    state.runs = true;
  }
  ++state.uses;
}

ProgressThreadUse::~ProgressThreadUse() {
  ProgressThread& state = progress_thread();
  std::unique_ptr<threads::TimerThread> joined_last;
  const std::lock_guard lock(state.mutex);
  if (--state.uses > 0 || state.kept) return;
  state.runs = false;
  joined_last = std::move(state.thread);
}

// Without endpoints the thread may have gone into a long sleep.
void ProgressThreadUse::keep() {
  ProgressThread& state = progress_thread();
  const std::lock_guard lock(state.mutex);
  state.kept = true;
  if (state.thread) state.thread->wake();
}

bool progress_thread_runs() { return progress_thread().runs.load(std::memory_order_relaxed); }

void summon_progress(net::Address endpoint) {
  ProgressThread& state = progress_thread();
  std::unique_lock lock(state.mutex);
  const auto summons = state.summons.lock();
  lock.unlock();
  if (summons) summons->send(endpoint);
}

void stop_progress_thread() {
  ProgressThread& state = progress_thread();
  std::unique_ptr<threads::TimerThread> joined_last;
  const std::lock_guard lock(state.mutex);
  state.stopped = true;
  state.runs = false;
  joined_last = std::move(state.thread);
}

}  // namespace mpix::core
