// A program's file, and private copies of it in this process.
#pragma once

#include <link.h>

#include <span>
#include <string>
#include <vector>

#include "mpix/tools/launcher/runtime/program.h"

namespace mpix::launcher {

using Constructor = void (*)(int argc, char** argv, char** environment);
using Destructor = void (*)();

// A loaded copy, with globals of its own. It is never unloaded.
struct Copy {
  const MpixRankProgram* program;
  // Not run yet: they may call MPI, which they could not do under the loader's lock.
  std::span<const Constructor> constructors;
  std::span<const Destructor> destructors;  // left to the rank too
};

// Failures throw std::runtime_error, with a message for the user.
class Image {
 public:
  // A name without a slash is looked for in PATH, and then in the current directory.
  explicit Image(const std::string& name);

  Copy load() const;

 private:
  // The program's room for a run path.
  struct Room {
    ElfW(Addr) address = 0;
    std::span<char> bytes;
  };
  struct Functions {
    template <class Function>
    std::span<const Function> in(const link_map& copy) const {
      return {reinterpret_cast<const Function*>(copy.l_addr + address), bytes / sizeof(Function)};
    }

    ElfW(Addr) address = 0;
    std::size_t bytes = 0;
  };

  template <class Entry>
  std::span<Entry> table(std::size_t offset, std::size_t bytes);
  std::string string_at(const ElfW(Shdr) & strings, std::size_t offset);
  const ElfW(Sym) & prepare_symbols(const ElfW(Shdr) & symbols, const ElfW(Shdr) & strings);
  void prepare_dynamic(const ElfW(Shdr) & dynamic, const ElfW(Shdr) & strings, const Room& room);
  void write_run_path(std::string run_path, const Room& room);
  [[noreturn]] void refuse() const;

  std::string path_;
  std::vector<char> bytes_;
  Functions constructors_;
  Functions destructors_;
};

}  // namespace mpix::launcher
