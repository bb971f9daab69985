// Finds a library's file where the loader would.
#pragma once

#include <string>
#include <vector>

#include "mpix/tools/launcher/loader/elf_file.hpp"

namespace mpix::launcher {

// The parts of a list such as PATH. An empty one is left out.
std::vector<std::string> split(const std::string& list, const char* separators);

// Where one object looks for the libraries that it needs or opens.
class SearchPath {
 public:
  SearchPath() = default;
  // For the object at `path`, which the owner of `loader` asked for.
  SearchPath(const std::string& path, const ElfFile& file, const SearchPath& loader);

  // An absolute path. Throws std::runtime_error, in the loader's words, if there is none.
  std::string find(const std::string& name) const;

 private:
  std::string expand(std::string text) const;

  std::string origin_;
  std::vector<std::string> rpath_;  // its own, then its loaders'
  std::vector<std::string> runpath_;
};

}  // namespace mpix::launcher
