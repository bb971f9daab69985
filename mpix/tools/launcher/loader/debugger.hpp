// Shows debuggers the original files of the copies.
#pragma once

#include "mpix/tools/launcher/loader/elf_file.hpp"
#include "mpix/tools/launcher/loader/scope.hpp"

namespace mpix::launcher {

// Renames a loaded copy in the loader's list, which a debugger or a core file reads symbols by.
void show_as(const Handle& copy, const ElfFile& original);

// Makes a debugger that is watching read that list again.
void tell_debugger();

}  // namespace mpix::launcher
