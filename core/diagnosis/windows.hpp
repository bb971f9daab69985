// Puts the epochs and locks of windows into words.
#pragma once

#include "core/diagnosis/inventory.hpp"
#include "core/window/waiting.hpp"

namespace mpix::core {

// "the lock of rank 2 in window "table", which rank 0 took last (exclusive)"
// It takes the endpoint's lock.
std::string describe(const WindowWait& wait);

// Under the lock: a line for each window in which the endpoint has an access epoch open.
void list_epochs(Endpoint& endpoint, const std::string& prefix, Lines& lines);

}  // namespace mpix::core
