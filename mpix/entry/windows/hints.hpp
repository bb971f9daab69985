// The info keys of windows.
#pragma once

#include <map>
#include <string>

#include "core/window/creation.hpp"

namespace mpix::entry {

using WindowHints = std::map<std::string, std::string>;

// The defaults, changed by the info. Those that steer allocation also go into the arguments.
WindowHints hints_for_creation(MPI_Info info, core::WindowArguments& arguments);

}  // namespace mpix::entry
