// Lets any thread run a user's callback as the rank that asked for it.
#pragma once

#include <vector>

#include "core/communicator/binding.hpp"
#include "core/endpoint/task.hpp"

namespace mpix::core {

// Remembers what the handles mean for the thread that makes it, and the size of that thread's
// stack.
class Caller final : public Executor {
 public:
  Caller();
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  // A thread whose own stack is smaller starts one that has the caller's, and waits for it.
  bool run(const std::function<void()>& step) const override;

 private:
  void run_here(const std::function<void()>& step) const;

  Binding binding_ = binding;
  mutable std::vector<ThreadRank> thread_ranks_;
  std::size_t stack_bytes_;
};

}  // namespace mpix::core
