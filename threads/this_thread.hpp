// Facts about the calling thread, and a way to get a larger stack.
#pragma once

#include <cstddef>
#include <functional>

namespace mpix::threads {

// An unlimited stack counts as 1 GiB.
std::size_t stack_bytes();

// Runs the function on a new thread, waits for it, and throws what it threw. False if no such
// thread can be started.
bool run_with_stack(std::size_t bytes, const std::function<void()>& function);

// How many threads the process has, or 0 without /proc.
int count_threads();

}  // namespace mpix::threads
