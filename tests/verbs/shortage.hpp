// Makes allocations fail inside the code under test. The program is linked so that its calls of
// operator new come here first.
#pragma once

#include <new>
#include <utility>

namespace mpix::net::verbs {

class Shortage {
 public:
  // While it lives, one exposed allocation in `period` fails, as the seed decides.
  explicit Shortage(unsigned period, unsigned seed = 1);
  ~Shortage();
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;

  int failures() const { return failures_; }

  // Decides, for a scope, whether this thread's allocations can fail. At first they cannot.
  class Exposure {
   public:
    explicit Exposure(bool exposed) : before_(std::exchange(exposed_, exposed)) {}
    ~Exposure() { exposed_ = before_; }

   private:
    bool before_;
  };

  // Makes an exposed call. False if it ran out of memory.
  template <class Call>
  static bool attempt(Call call) {
    const Exposure exposure(true);
    try {
      call();
    } catch (const std::bad_alloc&) {
      return false;
    }
    return true;
  }

  // Throws std::bad_alloc if this allocation is to fail.
  static void judge_allocation();

 private:
  static inline thread_local bool exposed_ = false;
  unsigned period_;
  unsigned state_;
  int failures_ = 0;
};

}  // namespace mpix::net::verbs
