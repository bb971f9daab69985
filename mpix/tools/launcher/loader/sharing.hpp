// Which libraries and symbols the ranks of a process share. Each has its own copy of all others.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mpix/tools/launcher/loader/scope.hpp"
#include "mpix/tools/launcher/loader/search.hpp"

namespace mpix::launcher {

// The process's own copy of the library with that name or path, if it has one for ranks to share.
Handle already_shared(const std::string& name);

// Whether it is process-wide by nature, or named in MPIX_SHARED_LIBRARIES.
bool is_to_be_shared(const std::string& path, const ElfFile& file);
// Loads it for good, with all that it needs.
void load_shared(const std::string& path, const SearchPath& loader);

// A symbol that a copy must take from the process, even if it has a definition of its own.
bool belongs_to_process(const ElfFile& file, const ElfW(Sym) & symbol);

// Whether a preloaded library wraps MPI calls, so that each rank needs its own.
bool is_profiler(const ElfFile& file);

// What every rank's scope holds besides the rank's own libraries.
struct ProcessLibraries {
  std::string rank_libc;  // the path of libmpix_rank
  // Preloaded libraries, which come right after the program unless they stand in for the C library.
  std::vector<std::string> first;
  // Those that do, mpix-run, the layer and the base. They come right after libmpix_rank.
  std::vector<std::string> before_libc;
};
const ProcessLibraries& process_libraries();

}  // namespace mpix::launcher
