// What the loader settles before main runs, and mpix-run can change only by starting again.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "mpix/tools/launcher/loader/namespace.hpp"

namespace mpix::launcher {

// Replaces the process by the command, which is looked for in PATH.
[[noreturn]] void execute(std::vector<std::string> words);
std::string own_file();

// Turns the profilers in LD_PRELOAD into --preload options, so that only the ranks load them.
// Returns if there are none. `command` is mpix-run's own.
void restart_without_profilers(std::span<char* const> command);

// Has the loader set static TLS aside for that many copies of the libraries. Returns if it has.
void restart_with_static_tls(std::span<char* const> command, const Namespace& libraries, int ranks);

}  // namespace mpix::launcher
