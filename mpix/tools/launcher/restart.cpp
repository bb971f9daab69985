// Starts mpix-run again with another environment.
#include "mpix/tools/launcher/restart.hpp"

#include <cstdlib>
#include <filesystem>

#include "mpix/tools/launcher/loader/sharing.hpp"

namespace mpix::launcher {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

[[noreturn]] void restart(std::span<char* const> command, std::vector<std::string> options) {
  options.insert(options.begin(), own_file());
  options.insert(options.end(), command.begin() + 1, command.end());
  execute(options);
}

}  // namespace

void execute(std::vector<std::string> words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  fail_with_errno("cannot run " + words.front());
}

std::string own_file() { return std::filesystem::read_symlink("/proc/self/exe"); }

void restart_without_profilers(std::span<char* const> command) {
  std::vector<std::string> options;
  std::string others;
  for (const std::string& name : split(variable("LD_PRELOAD"), ": ")) {
    const Handle loaded = find_loaded(name);
    const ElfFile* file = loaded ? &ElfFile::at(shown_name(loaded)) : nullptr;
    if (file != nullptr && is_profiler(*file) && !is_to_be_shared(file->path(), *file)) {
      options.insert(options.end(), {"--preload", file->path()});
    } else {
      others += (others.empty() ? "" : ":") + name;
    }
  }
  if (options.empty()) return;
  setenv("LD_PRELOAD", others.c_str(), 1);
  restart(command, options);
}

void restart_with_static_tls(std::span<char* const> command, const Namespace& libraries,
                             int ranks) {
  // The loader sets this much aside anyway. Every thread's stack pays for all of it.
  constexpr std::size_t usual = 512, most = 1 << 20;
  std::size_t bytes = 0;
  const Library* largest = nullptr;
  for (const Library& library : libraries.libraries()) {
    if (!library.is_private()) continue;
    bytes += library.file->static_tls() * ranks;
    if (largest == nullptr || library.file->static_tls() > largest->file->static_tls())
      largest = &library;
  }
  if (bytes <= usual) return;
  if (bytes > most) {
    throw std::runtime_error("cannot copy " + largest->path + " for " + std::to_string(ranks) +
                             " ranks: every thread would need " + std::to_string(bytes / 1024) +
                             " KiB of static TLS. Compile it without -ftls-model=initial-exec, "
                             "or share it by naming it in MPIX_SHARED_LIBRARIES");
  }
  const std::string tunables = variable("GLIBC_TUNABLES");
  const std::string wanted = "glibc.rtld.optional_static_tls=" + std::to_string(2 * bytes);
  if (tunables.ends_with(wanted)) return;
  setenv("GLIBC_TUNABLES", (tunables.empty() ? wanted : tunables + ":" + wanted).c_str(), 1);
  restart(command, {});
}

}  // namespace mpix::launcher
