// The program or a library, as one rank sees it.
#pragma once

#include <atomic>

#include "mpix/tools/launcher/loader/scope.hpp"
#include "mpix/tools/launcher/loader/search.hpp"

namespace mpix::launcher {

// What constructors are called with.
struct Arguments {
  int count = 0;
  char** words = nullptr;
  char** environment = nullptr;
};

struct Library {
  bool is_private() const { return file != nullptr; }
  bool holds(const void* address) const;
  // Each runs once, even if one of them exits.
  void run_constructors(const Arguments& arguments) const;
  void run_destructors();

  std::string path;
  std::vector<std::string> names;  // that it was asked for by
  std::string loader_name;
  // The scope that it was loaded in, which it binds to as long as it lives.
  Handle scope;
  Handle handle;  // null until it is loaded

  // The rest is for a private library.
  const ElfFile* file = nullptr;
  SearchPath search;
  std::vector<Library*> needs;  // as in file->needed()
  ElfW(Addr) base = 0;
  int opened = 0;  // by dlopen, and not yet closed
  bool stays = false;
  bool constructed = false;
  std::atomic<std::size_t> destructors_begun{0};
};

// The libraries and all that they need, breadth first: the order in which symbols are looked up.
std::vector<Library*> with_needs(std::vector<Library*> libraries);

}  // namespace mpix::launcher
