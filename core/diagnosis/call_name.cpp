// Walks the stack to an exported entry point.
#include "core/diagnosis/call_name.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <span>

namespace mpix::core {

// The library calls its own entry points, and users' callbacks call them too. So the name is the
// outermost one before the stack leaves the library.
std::string current_call() {
  std::array<void*, 128> frames{};
  const int depth = backtrace(frames.data(), frames.size());
  std::string_view call = "an MPI call";
  const void* library = nullptr;
  for (const void* frame : std::span(frames).first(depth)) {
    Dl_info symbol{};
    dladdr(frame, &symbol);
    if (library != nullptr && symbol.dli_fbase != library) break;
    std::string_view name = symbol.dli_sname != nullptr ? symbol.dli_sname : "";
    if (name.starts_with("PMPI")) name.remove_prefix(1);
    if (!name.starts_with("MPI_") && !name.starts_with("MPIX_")) continue;
    call = name;
    library = symbol.dli_fbase;
  }
  return std::string(call);
}

}  // namespace mpix::core
