// A list of libraries in which the loader looks for symbols, in order.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace mpix::launcher {

// A handle of the loader's, which is closed with its last owner.
using Handle = std::shared_ptr<void>;

// Throws std::runtime_error with the loader's message.
Handle open_library(const std::string& name, int flags);
// Null unless the process has loaded it.
Handle find_loaded(const std::string& name);
// The name under which the loader shows it to debuggers.
char*& shown_name(const Handle& handle);

// Loads an empty library that needs these. With RTLD_DEEPBIND, those of them that are new bind to
// the list first, as a process's libraries do to its global scope.
Handle open_scope(const std::vector<std::string>& libraries, int flags);

}  // namespace mpix::launcher
