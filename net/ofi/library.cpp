// Loads libfabric.
#include "net/ofi/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <csignal>

#include "net/transport.hpp"

namespace mpix::net::ofi {
namespace {

// Debian's libfabric brings libinfinipath, which takes over these signals when it is loaded.
class SignalHandlersKept {
 public:
  SignalHandlersKept() {
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], nullptr, &before_[i]);
  }
  ~SignalHandlersKept() {
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &before_[i], nullptr);
  }
  SignalHandlersKept(const SignalHandlersKept&) = delete;
  SignalHandlersKept& operator=(const SignalHandlersKept&) = delete;

 private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
  std::array<struct sigaction, signals.size()> before_{};
};

void* open_library() {
  // The base or the program may have a copy under any name. For one that is loaded under the usual
  // name but is not in the global scope, dlopen returns that copy too.
  if (dlsym(RTLD_DEFAULT, "fi_getinfo") != nullptr) return RTLD_DEFAULT;
  const SignalHandlersKept kept;
  void* const handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Failure(fmt::format("libfabric cannot be loaded: {}", dlerror()));
  return handle;
}

// dlsym gives each function's newest version. Later versions only append to libfabric's
// structures, and the library allocates those itself.
Library find_functions(void* handle) {
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr) throw Failure(fmt::format("libfabric has no {}", name));
  };
  Library library{};
  find(library.version, "fi_version");
  find(library.get_info, "fi_getinfo");
  find(library.copy_info, "fi_dupinfo");
  find(library.free_info, "fi_freeinfo");
  find(library.open_fabric, "fi_fabric");
  find(library.error_text, "fi_strerror");
  return library;
}

}  // namespace

Info Library::own(fi_info* info) const {
  if (info == nullptr) throw std::bad_alloc();
  return {info, free_info};
}

const Library& load_library() {
  static const Library library = find_functions(open_library());
  return library;
}

}  // namespace mpix::net::ofi
