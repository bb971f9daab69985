// Coroutines for operations of many steps, such as collectives. One coroutine serves the blocking,
// nonblocking and persistent forms: see run() and launch() in core/messages/tasks.hpp.
//
// A task starts when it is first run or awaited. It runs outside the endpoint's lock, on one
// thread at a time but not always the same one, so it takes its arguments by value.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

namespace mpix::threads {
class Watch;
}

namespace mpix::core {

struct Request;
class Strand;

// What can make a task's condition true. The scheduler parks a task that has named one, and so
// stops polling it. It tests such a condition under the endpoint's lock.
struct WakeSource {
  enum class Kind : std::uint8_t { none, completion, event, signal };

  // The completion of a request of the task's endpoint.
  static WakeSource completion(Request& request) { return {Kind::completion, &request}; }
  // A call of Scheduler::wake() with the same arguments.
  static WakeSource event(void* object, std::uint64_t number = 0) {
    return {Kind::event, object, number};
  }
  // A call of Doorbell::signal() with this bit, by any thread, once the task has enlisted. With no
  // bit the task cannot be parked, but a thread that waits for it can still sleep.
  static WakeSource signal(std::uint64_t bit, threads::Watch& watch) {
    return {bit != 0 ? Kind::signal : Kind::none, nullptr, bit, &watch};
  }

  // Null for another kind.
  Request* request() const {
    return kind == Kind::completion ? static_cast<Request*>(object) : nullptr;
  }

  Kind kind = Kind::none;
  void* object = nullptr;
  std::uint64_t number = 0;
  threads::Watch* watch = nullptr;
};

// Runs the steps of a task in surroundings of its own.
class Executor {
 public:
  virtual ~Executor() = default;
  // False if it cannot do so just now.
  virtual bool run(const std::function<void()>& step) const = 0;
};

// A base for objects that come from a cache of the thread's, so that a small collective allocates
// nothing.
struct Recycled {
  static void* operator new(std::size_t bytes);
  static void operator delete(void* frame, std::size_t bytes);
};

class [[nodiscard]] Task {
 public:
  struct promise_type : Recycled {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }

    Strand* strand = nullptr;
    promise_type* caller = nullptr;
    std::exception_ptr error;
  };
  using Handle = std::coroutine_handle<promise_type>;

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // `co_await task` runs it to its end, and throws what it threw.
  bool await_ready() const { return false; }
  bool await_suspend(Handle caller);
  void await_resume() const {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
  }

 private:
  friend class Strand;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// A task with those that it awaits. It must not move once it has advanced.
class Strand {
 public:
  enum class Progress { none, some, finished };

  explicit Strand(Task task) : task_(std::move(task)), innermost_(&task_.handle_.promise()) {
    innermost_->strand = this;
  }
  Strand(const Strand&) = delete;
  Strand& operator=(const Strand&) = delete;

  bool ready() const { return ready_ == nullptr || ready_(condition_); }
  const WakeSource& wake_source() const { return source_; }

  // Resumes the task if what it waits for has happened.
  Progress advance() {
    if (!ready()) return Progress::none;
    if (executor_) [[unlikely]]
      return resume_through_executor();
    return resume();
  }

  // An error that lets the task go on, so that the other ranks are not left waiting.
  void note(std::exception_ptr error) {
    if (!noted_) noted_ = std::move(error);
  }
  // After it has finished: throws the first error noted, or else the one that ended it.
  void rethrow() const {
    if (noted_) std::rethrow_exception(noted_);
    task_.await_resume();
  }

  template <class Condition>
  void wait_for(Condition& condition, const WakeSource& source) {
    source_ = source;
    condition_ = &condition;
    ready_ = [](void* stored) -> bool { return (*static_cast<Condition*>(stored))(); };
  }

  // For the steps after the current one.
  void use(std::unique_ptr<Executor> executor) { executor_ = std::move(executor); }

 private:
  friend class Task;

  Progress resume() {
    for (; innermost_ != nullptr; innermost_ = innermost_->caller) {
      const auto handle = Task::Handle::from_promise(*innermost_);
      handle.resume();
      if (!handle.done()) return Progress::some;
    }
    return Progress::finished;
  }
  Progress resume_through_executor();

  Task task_;
  Task::promise_type* innermost_;
  bool (*ready_)(void*) = nullptr;
  void* condition_ = nullptr;
  WakeSource source_;
  std::unique_ptr<Executor> executor_;
  std::exception_ptr noted_;
};

inline bool Task::await_suspend(Handle caller) {
  promise_type& own = handle_.promise();
  own.caller = &caller.promise();
  own.strand = own.caller->strand;
  own.strand->innermost_ = &own;
  handle_.resume();
  if (!handle_.done()) return true;
  own.strand->innermost_ = own.caller;
  return false;
}

// `co_await until(condition)` goes on once condition() is true. Whoever makes it true from
// outside the endpoint must then ring the endpoint's doorbell. g++ 12 may destroy twice what a
// lambda inside a co_await expression captures by value: capture by reference.
template <class Condition>
auto until(Condition condition, WakeSource source = {}) {
  struct Awaiter {
    bool await_ready() { return condition(); }
    void await_suspend(Task::Handle task) { task.promise().strand->wait_for(condition, source); }
    void await_resume() const {}
    Condition condition;
    WakeSource source;
  };
  return Awaiter{std::move(condition), source};
}

// `co_await this_strand()` gives the strand that runs the task.
inline auto this_strand() {
  struct Awaiter {
    bool await_ready() const { return false; }
    bool await_suspend(Task::Handle task) {
      strand = task.promise().strand;
      return false;
    }
    Strand* await_resume() const { return strand; }
    Strand* strand = nullptr;
  };
  return Awaiter{};
}

}  // namespace mpix::core
