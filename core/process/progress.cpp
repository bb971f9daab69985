// The list of endpoints, the help that waiters give, and the progress thread.
#include "core/process/progress.hpp"

#include <algorithm>
#include <system_error>

#include "core/endpoint/endpoint.hpp"
#include "core/process/runtime.hpp"
#include "threads/backoff.hpp"
#include "threads/timer_thread.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;
using threads::Clock;

// An endpoint that has not been polled for this long is neglected.
constexpr auto neglect = 100us;
constexpr std::size_t endpoints_per_help = 16;
constexpr int polls_per_visit = 64;

struct Watched {
  std::shared_ptr<Endpoint> endpoint;
  std::uint32_t polls = 0;
  Clock::time_point since{};
};

struct Watch {
  std::mutex mutex;  // never held while an endpoint is entered or closed
  std::vector<Watched> all;
  std::size_t next_to_help = 0;
  int uses = 0;
  bool was_used = false;
  bool stopped = false;
  std::unique_ptr<threads::TimerThread> thread;
  std::atomic<bool> runs{false};
  std::atomic<bool> base_was_served{false};  // by another thread, since the last tick
  std::atomic<std::size_t> count{0};
  std::atomic<std::size_t> retired{0};
};

Watch& the_watch() {
  static auto* const instance = new Watch;
  return *instance;
}

struct Survey {
  std::vector<std::shared_ptr<Endpoint>> to_visit;
  bool undecided = false;  // one has work, and it is too early to call it neglected

  // Its lock is left alone while a thread of its own is likely to come: entering costs that
  // thread its bias.
  void consider(Watched& watched, Clock::time_point now) {
    Endpoint& endpoint = *watched.endpoint;
    if (!endpoint.has_work()) return;
    if (endpoint.sleepers.load() > 0) return endpoint.doorbell().ring();
    if (const auto polls = endpoint.polls(); polls != watched.polls) {
      watched.polls = polls;
      watched.since = now;
    }
    if (now - watched.since >= neglect || endpoint.lock().last_used_by_caller()) {
      to_visit.push_back(watched.endpoint);
    } else {
      undecided = true;
    }
  }

  // A thread that is the only one which could receive is not held back by flow control.
  bool visit(bool is_user_thread) const {
    const threads::Helping helping;
    bool worked = false;
    for (const auto& endpoint : to_visit) {
      for (int i = 0; i < polls_per_visit && endpoint->visit(); ++i) worked = true;
      if (is_user_thread && endpoint->throttles() && runtime().has_one_user_thread())
        worked |= endpoint->relent({Need::every_sender});
    }
    return worked;
  }
};

// One round of the progress thread. Returns how long it may sleep.
class Ticker {
 public:
  std::chrono::nanoseconds operator()() {
    try {
      return tick();
    } catch (const std::bad_alloc&) {
      // Nothing is lost. The operations that need the memory report its lack.
    } catch (...) {
      if (!std::exchange(has_warned_, true))
        warn(text("the progress thread goes on after an error: {}", current_error().what()));
    }
    return longest_tick;
  }

 private:
  std::chrono::nanoseconds tick() {
    Watch& watch = the_watch();
    // What a waiting thread would have found a moment later is no reason to tick faster, which
    // would take that thread's core.
    bool worked = runtime().transports().serve_devices();
    const bool attended = watch.base_was_served.exchange(false, std::memory_order_relaxed);
    worked |= runtime().tunnel()->serve() && !attended;
    Survey survey;
    {
      const std::lock_guard lock(watch.mutex);
      const auto now = Clock::now();
      for (Watched& watched : watch.all) survey.consider(watched, now);
    }
    worked |= survey.visit(false);
    survey.to_visit.clear();
    close_retired();
    if (!worked && watch.count == 0 && runtime().tunnel()->idle()) return idle_tick;

    const bool urgent = worked || (!attended && base_is_hauling());
    tick_ = urgent ? shortest_tick : std::min<std::chrono::nanoseconds>(2 * tick_, longest_tick);
    if (worked) return 0ns;
    // One early look settles it. More would keep disturbing endpoints that are merely busy.
    looking_again_ = survey.undecided && !looking_again_;
    return looking_again_ ? std::min<std::chrono::nanoseconds>(tick_, neglect) : tick_;
  }

  static constexpr std::chrono::nanoseconds shortest_tick = 5us;
  // Without endpoints, only the tunnel's questions about closed ones are left to answer.
  static constexpr std::chrono::nanoseconds idle_tick = 250ms;
  std::chrono::nanoseconds tick_ = longest_tick;
  bool looking_again_ = false;
  bool has_warned_ = false;
};

}  // namespace

ProgressThreadUse::ProgressThreadUse() {
  Watch& watch = the_watch();
  const std::lock_guard lock(watch.mutex);
  if (!watch.thread && !watch.stopped) {
    Transports& transports = runtime().transports();
    try {
      watch.thread = std::make_unique<threads::TimerThread>(
          "mpix-progress", transports.topology().allowed(), transports.descriptor(), Ticker());
    } catch (const std::system_error& error) {
      fail(error_class_endpoints, "the progress thread cannot start (see ulimit -u and -n): {}",
           error.what());
    }
    watch.runs = true;
  }
  ++watch.uses;
}

ProgressThreadUse::~ProgressThreadUse() {
  Watch& watch = the_watch();
  std::unique_ptr<threads::TimerThread> joined_last;
  const std::lock_guard lock(watch.mutex);
  if (--watch.uses > 0 || watch.was_used) return;
  watch.runs = false;
  joined_last = std::move(watch.thread);
}

void watch(std::shared_ptr<Endpoint> endpoint) {
  Watch& watch = the_watch();
  const std::lock_guard lock(watch.mutex);
  const auto place = std::upper_bound(watch.all.begin(), watch.all.end(), endpoint->card().address,
                                      [](net::Address address, const Watched& other) {
                                        return address < other.endpoint->card().address;
                                      });
  watch.all.insert(place, {std::move(endpoint)});
  watch.was_used = true;
  if (watch.count++ == 0 && watch.thread) watch.thread->wake();
}

std::vector<std::shared_ptr<Endpoint>> watched_endpoints() {
  std::vector<std::shared_ptr<Endpoint>> endpoints;
  const std::lock_guard lock(the_watch().mutex);
  for (const Watched& watched : the_watch().all) endpoints.push_back(watched.endpoint);
  return endpoints;
}

std::shared_ptr<Endpoint> find_endpoint(net::Address address) {
  const std::lock_guard lock(the_watch().mutex);
  const auto& all = the_watch().all;
  const auto found = std::partition_point(all.begin(), all.end(), [&](const Watched& watched) {
    return watched.endpoint->card().address < address;
  });
  return found != all.end() && found->endpoint->card().address == address ? found->endpoint
                                                                          : nullptr;
}

void note_retirement() {
  ++the_watch().retired;
  runtime().transports().return_share(1);
}

std::size_t close_retired() {
  Watch& watch = the_watch();
  if (watch.retired == 0) return 0;
  std::vector<std::shared_ptr<Endpoint>> drained = watched_endpoints();
  const threads::Helping helping;
  std::erase_if(drained,
                [](const auto& endpoint) { return !endpoint->retired() || !endpoint->drain(); });
  std::sort(drained.begin(), drained.end());

  const std::lock_guard lock(watch.mutex);
  const std::size_t closed = std::erase_if(watch.all, [&](const Watched& watched) {
    return std::binary_search(drained.begin(), drained.end(), watched.endpoint);
  });
  watch.count -= closed;
  return watch.retired -= closed;
}

bool help_others(const Endpoint* own) {
  Watch& watch = the_watch();
  if (watch.count.load(std::memory_order_relaxed) <= (own != nullptr ? 1U : 0U)) return false;
  // In MPI_Finalize no progress thread reads the events that show a resting port's work.
  if (!progress_thread_runs()) runtime().transports().serve_devices();
  Survey survey;
  {
    const std::unique_lock lock(watch.mutex, std::try_to_lock);
    if (!lock) return false;
    const auto now = Clock::now();
    for (std::size_t i = 0; i < std::min(endpoints_per_help, watch.all.size()); ++i) {
      Watched& watched = watch.all[watch.next_to_help++ % watch.all.size()];
      // Sleepers are left to the progress thread: two with unfinished work would never stop waking
      // each other.
      if (watched.endpoint.get() != own && watched.endpoint->sleepers.load() == 0)
        survey.consider(watched, now);
    }
  }
  return survey.visit(true);
}

bool serve_base() {
  if (auto& served = the_watch().base_was_served; !served.load(std::memory_order_relaxed))
    served.store(true, std::memory_order_relaxed);
  auto* tunnel = runtime().tunnel();
  try {
    return tunnel != nullptr && tunnel->serve();
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool base_is_hauling() {
  const auto* tunnel = runtime().tunnel();
  return tunnel != nullptr && tunnel->hauling();
}

void check_nobody_waits() {
  for (const auto& endpoint : watched_endpoints()) {
    if (endpoint->waiters.load() == 0) continue;
    fail(MPI_ERR_OTHER, "another thread is still in a blocking call on endpoint {}: join it first",
         static_cast<std::uint32_t>(endpoint->card().address) - 1);
  }
}

bool progress_thread_runs() { return the_watch().runs.load(std::memory_order_relaxed); }

void stop_progress_thread() {
  std::unique_ptr<threads::TimerThread> joined_last;
  const std::lock_guard lock(the_watch().mutex);
  the_watch().stopped = true;
  the_watch().runs = false;
  joined_last = std::move(the_watch().thread);
}

void close_all_endpoints() {
  std::vector<Watched> closed_last;
  const std::lock_guard lock(the_watch().mutex);
  closed_last.swap(the_watch().all);
  the_watch().count = 0;
}

}  // namespace mpix::core
