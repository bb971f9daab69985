// The roll call of sleeping threads, and the report that is made from it.
#include "core/diagnosis/stall.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>

#include "core/diagnosis/absentees.hpp"
#include "core/diagnosis/attachments.hpp"
#include "core/diagnosis/call_name.hpp"
#include "core/diagnosis/inventory.hpp"
#include "core/diagnosis/windows.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/progress/registry.hpp"
#include "core/runtime.hpp"
#include "threads/backoff.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;
using threads::Clock;
using Endpoints = std::vector<std::shared_ptr<Endpoint>>;

constinit thread_local const Probing* probing = nullptr;

struct Sleeper {
  const Endpoint* endpoint = nullptr;
  std::string words;
};
using Answers = std::map<int, Sleeper>;  // by the thread's number

struct RollCall {
  std::atomic<bool> open{false};
  std::atomic<Clock::time_point> last_ended{};
  std::mutex mutex;
  Answers answers;
};

RollCall& roll_call() {
  static auto* const instance = new RollCall;
  return *instance;
}

void answer(const Endpoint* endpoint, std::chrono::nanoseconds waited) {
  std::string words = fmt::format("thread {} is in {}, idle for {:.1f} s", gettid(), current_call(),
                                  std::chrono::duration<double>(waited).count());
  if (probing != nullptr) {
    const Endpoint::Guard guard(probing->communicator.endpoint().lock());
    words +=
        fmt::format(", and waits for a message from {} on {}",
                    describe_partner(probing->rank, probing->tag), describe(probing->communicator));
  }
  if (const WindowWait* wait = WindowWait::current) words += ", and waits for " + describe(*wait);
  const std::lock_guard lock(roll_call().mutex);
  roll_call().answers[gettid()] = {endpoint, std::move(words)};
}

// Those without a doorbell wake within a tick. On a busy node the others may take much longer.
Answers call_the_roll(const Endpoints& endpoints) {
  std::size_t expected = 1;
  for (const auto& endpoint : endpoints) expected += endpoint->sleepers.load();
  const auto start = Clock::now();
  for (;;) {
    for (const auto& endpoint : endpoints) endpoint->doorbell().ring();
    std::this_thread::sleep_for(longest_tick);
    const auto spent = Clock::now() - start;
    const std::lock_guard lock(roll_call().mutex);
    if (spent > (roll_call().answers.size() >= expected ? 100ms : 2s)) return roll_call().answers;
  }
}

// Says whether any thread waits there.
bool list_threads(const Answers& answers, const Endpoint* endpoint, Lines& lines) {
  const std::size_t before = lines.size();
  for (const auto& [thread, answer] : answers) {
    if (answer.endpoint == endpoint) lines.push_back("  " + answer.words);
  }
  return lines.size() > before;
}

std::string describe_attachments(const Endpoint& endpoint) {
  std::string words;
  for (const int thread : attached_threads(endpoint.card().address))
    words += fmt::format("{}thread {} is attached", words.empty() ? "" : ", ", thread);
  return words.empty() ? "no thread is attached" : words;
}

// Any thread uses an endpoint of the dynamic model through its handle, without attaching.
bool takes_attachments(const Endpoint& endpoint) {
  return std::ranges::any_of(communicators_of(endpoint), [](const Communicator* communicator) {
    return communicator->of_threads || !predefined_name(communicator->handle()).empty();
  });
}

bool is_waiting(const Request* request) {
  return !request->complete() && request->kind != Request::Kind::persistent &&
         request->kind != Request::Kind::message;
}

void report(const Endpoints& endpoints, const Answers& answers, const std::string& call,
            std::chrono::nanoseconds limit) {
  Lines lines;
  Absentees absentees;
  for (const auto& endpoint : endpoints) {
    const std::string attachments = describe_attachments(*endpoint);
    const Endpoint::Guard guard(endpoint->lock());
    if (endpoint->clients().retired() && endpoint->matcher().unexpected().oldest() == nullptr)
      continue;
    lines.push_back(describe(*endpoint) +
                    (takes_attachments(*endpoint) ? ": " + attachments : ":"));
    const bool blocked = list_threads(answers, endpoint.get(), lines);
    if (!blocked) lines.emplace_back("  no thread waits in a call on it");
    std::vector<Request*> requests = endpoint->requests().in_use();
    std::erase_if(requests, std::not_fn(is_waiting));
    list_requests(requests, "  pending: ", lines);
    list_epochs(*endpoint, "  holds: ", lines);
    list_unmatched(*endpoint, "  arrived unmatched: ", lines);
    absentees.count(*endpoint, blocked || !requests.empty());
  }
  const Lines missing = absentees.lines();
  lines.insert(lines.begin(), missing.begin(), missing.end());
  lines.emplace_back("waiting for the process or the job as a whole:");
  if (!list_threads(answers, nullptr, lines)) lines.pop_back();
  warn_with_lines(
      fmt::format("in process {}, {} has made no progress for {} s (MPIX_STALL_SECONDS); it "
                  "goes on waiting",
                  static_cast<int>(runtime().place().process), call,
                  std::chrono::duration<double>(limit).count()),
      lines);
}

// A wait that began before the last report has been told of.
bool is_new_stall(std::chrono::nanoseconds waited, std::chrono::nanoseconds limit) {
  return waited >= limit && Clock::now() - waited > roll_call().last_ended.load();
}

}  // namespace

Probing::Probing(const Communicator& communicator, int rank, int tag)
    : communicator(communicator), rank(rank), tag(tag), outer(std::exchange(probing, this)) {}
Probing::~Probing() { probing = outer; }

std::chrono::nanoseconds watch_for_stall(const Endpoint* endpoint,
                                         std::chrono::nanoseconds waited) {
  constexpr auto unlimited = std::chrono::nanoseconds::max();
  if (!Runtime::running()) return unlimited;
  const std::chrono::nanoseconds limit = runtime().settings().stall;
  RollCall& roll = roll_call();
  if (limit == 0ns) return unlimited;
  if (roll.open || !is_new_stall(waited, limit) || roll.open.exchange(true)) {
    if (roll.open) {
      const threads::Helping helping;
      answer(endpoint, waited);
    }
    return waited < limit ? limit - waited : unlimited;
  }

  const threads::Helping helping;
  const Endpoints endpoints = all_endpoints();
  const std::string call = current_call();
  // A program without endpoints is as silent as on the base.
  if (is_new_stall(waited, limit) && (!endpoints.empty() || call.starts_with("MPIX_"))) {
    {
      const std::lock_guard lock(roll.mutex);
      roll.answers.clear();
    }
    answer(endpoint, waited);
    report(endpoints, call_the_roll(endpoints), call, limit);
  }
  roll.last_ended = Clock::now();
  roll.open = false;
  return 0ns;
}

}  // namespace mpix::core
