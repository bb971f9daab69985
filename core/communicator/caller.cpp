// Swaps the thread's bindings round a callback.
#include "core/communicator/caller.hpp"

#include "threads/this_thread.hpp"

namespace mpix::core {

Caller::Caller() : stack_bytes_(threads::stack_bytes()) {
  for (const ThreadRank* rank = thread_ranks; rank != nullptr; rank = rank->next)
    thread_ranks_.push_back({rank->handle, rank->communicator});
  for (std::size_t i = 1; i < thread_ranks_.size(); ++i)
    thread_ranks_[i - 1].next = &thread_ranks_[i];
}

void Caller::run_here(const std::function<void()>& step) const {
  struct Swapped {
    ~Swapped() {
      binding = own_binding;
      thread_ranks = own_ranks;
    }
    Binding own_binding;
    ThreadRank* own_ranks;
  } const swapped{
      std::exchange(binding, binding_),
      std::exchange(thread_ranks, thread_ranks_.empty() ? nullptr : thread_ranks_.data())};
  step();
}

bool Caller::run(const std::function<void()>& step) const {
  if (threads::stack_bytes() >= stack_bytes_) {
    run_here(step);
    return true;
  }
  return threads::run_with_stack(stack_bytes_, [&] {
    const threads::Helping helping;
    run_here(step);
  });
}

}  // namespace mpix::core
