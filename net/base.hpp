// Reaches the base library's functions, which this library's own definitions hide.
#pragma once

#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>

// The version of MPI that the base's header has, such as 31 or 40.
#define MPIX_MPI_VERSION (10 * MPI_VERSION + MPI_SUBVERSION)

// For working round faults of the base. A header that does not say is taken for the latest MPICH's.
#ifdef MPICH_NUMVERSION
#define MPIX_MPICH_VERSION MPICH_NUMVERSION
#else
#define MPIX_MPICH_VERSION 2000000000
#endif

namespace mpix::net {

template <std::size_t length>
struct SymbolName {
  constexpr SymbolName(const char (&name)[length]) { std::copy_n(name, length, letters); }
  char letters[length]{};
};

// The file that holds the base. Null if the base was linked ahead of this library.
inline const char* path_of_base() {
  Dl_info found{};
  return dladdr(dlsym(RTLD_NEXT, "PMPI_Init"), &found) != 0 ? found.dli_fname : nullptr;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void end_for_lack_of(const char* function) {
  const char* path = path_of_base();
  std::fprintf(
      stderr,
      "MPIX Endpoints: fatal error: the base MPI library (%s) has no function %s, though "
      "the one that libmpix_endpoints was built on had (MPI %d.%d): run with that base, or "
      "build on this one\n",
      path != nullptr ? path : "none follows this library", function, MPI_VERSION, MPI_SUBVERSION);
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

// A function that the base lacks does no harm until it is called.
template <SymbolName name>
[[gnu::cold]] void absent_function() {
  end_for_lack_of(name.letters);
}

[[gnu::noinline]] inline void* find_in_base(const char* name, void (*stand_in)()) {
  void* found = dlsym(RTLD_NEXT, name);
  return found != nullptr ? found : reinterpret_cast<void*>(stand_in);
}

// Resolved once, when the library is loaded.
template <class Function, SymbolName name>
inline Function* const base_function =
    reinterpret_cast<Function*>(find_in_base(name.letters, absent_function<name>));

// The counts and the displacements that MPIX_BASE_LARGE's functions take.
#if MPI_VERSION >= 4
using LargeCount = MPI_Count;
using LargeDisplacement = MPI_Count;
#else
using LargeCount = int;
using LargeDisplacement = MPI_Aint;
#endif

}  // namespace mpix::net

#define MPIX_BASE_SYMBOL(symbol) (::mpix::net::base_function<decltype(symbol), #symbol>)

// MPIX_BASE(Send)(...) calls the base's PMPI_Send.
#define MPIX_BASE(name) MPIX_BASE_SYMBOL(PMPI_##name)

// The large-count form of a function, or on a base without those forms the only one.
#if MPI_VERSION >= 4
#define MPIX_BASE_LARGE(name) MPIX_BASE(name##_c)
#else
#define MPIX_BASE_LARGE(name) MPIX_BASE(name)
#endif
