// The order of ld.so(8). The loader has no call that finds a file without loading it.
#include "mpix/tools/launcher/loader/search.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/auxv.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>

#include "mpix/tools/launcher/loader/scope.hpp"

namespace mpix::launcher {
namespace {

namespace fs = std::filesystem;

std::multimap<std::string, std::string> read_cache() {
  struct Header {
    char magic[20];
    std::uint32_t count;
    std::uint32_t unused[6];
  } header{};
  struct Entry {
    std::uint32_t flags, name, path, unused;
    std::uint64_t capabilities;
  } entry{};
  std::ifstream file("/etc/ld.so.cache", std::ios::binary);
  const std::string all(std::istreambuf_iterator<char>(file), {});
  // Before glibc 2.32, a table in an older format comes first.
  const std::size_t start = all.find("glibc-ld.so.cache1.1");
  std::multimap<std::string, std::string> paths;
  if (start == std::string::npos) return paths;
  const std::string_view cache = std::string_view(all).substr(start);
  cache.copy(reinterpret_cast<char*>(&header), sizeof header);
  for (std::size_t index = 0, at = sizeof header; index < header.count && at < cache.size();
       ++index, at += sizeof entry) {
    cache.copy(reinterpret_cast<char*>(&entry), sizeof entry, at);
    if (entry.capabilities == 0 && entry.name < cache.size() && entry.path < cache.size())
      paths.emplace(&cache[entry.name], &cache[entry.path]);
  }
  return paths;
}

std::vector<std::string> default_directories() {
  const Handle libc = open_library(LIBC_SO, RTLD_LAZY);
  Dl_serinfo size{};
  dlinfo(libc.get(), RTLD_DI_SERINFOSIZE, &size);
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  dlinfo(libc.get(), RTLD_DI_SERINFO, room.data());
  const Dl_serpath* paths = room.front().dls_serpath;
  std::vector<std::string> directories(size.dls_cnt);
  for (std::string& directory : directories) directory = paths++->dls_name;
  return directories;
}

// Such as lib64: where the C library lies, below / or /usr.
std::string library_folder() {
  const std::string folder = fs::path(shown_name(open_library(LIBC_SO, RTLD_LAZY))).parent_path();
  return folder.substr(folder.starts_with("/usr/") ? 5 : 1);
}

struct System {
  std::vector<std::string> library_path;
  std::multimap<std::string, std::string> cache = read_cache();
  std::vector<std::string> defaults = default_directories();
  std::string folder = library_folder();

  System() {
    const char* variable = std::getenv("LD_LIBRARY_PATH");
    const std::string list = variable != nullptr ? variable : "";
    library_path = split(list, ":;");
    if (!list.empty() && (":" + list + ":").find("::") != std::string::npos)
      library_path.emplace_back(".");
  }
};

const System& system() {
  static const System& instance = *new System;
  return instance;
}

// The loader passes over a file for another processor.
bool is_usable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) return false;
  try {
    ElfFile::at(path);
    return true;
  } catch (const NotSharedObject&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> split(const std::string& list, const char* separators) {
  std::vector<std::string> parts;
  for (std::size_t from = 0, to = 0; from < list.size(); from = to + 1) {
    to = std::min(list.find_first_of(separators, from), list.size());
    if (to > from) parts.push_back(list.substr(from, to - from));
  }
  return parts;
}

SearchPath::SearchPath(const std::string& path, const ElfFile& file, const SearchPath& loader)
    : origin_(fs::path(path).parent_path()), runpath_(split(expand(file.text(DT_RUNPATH)), ":")) {
  if (runpath_.empty()) rpath_ = split(expand(file.text(DT_RPATH)), ":");
  rpath_.insert(rpath_.end(), loader.rpath_.begin(), loader.rpath_.end());
}

std::string SearchPath::expand(std::string text) const {
  if (text.find('$') == std::string::npos) return text;
  const std::pair<std::string, std::string> values[] = {
      {"ORIGIN", origin_},
      {"LIB", system().folder},
      {"PLATFORM", reinterpret_cast<const char*>(getauxval(AT_PLATFORM))}};
  for (const auto& [name, value] : values) {
    for (const std::string& token : {"$" + name, "${" + name + "}"}) {
      for (std::size_t at = 0; (at = text.find(token, at)) != std::string::npos; at += value.size())
        text.replace(at, token.size(), value);
    }
  }
  return text;
}

std::string SearchPath::find(const std::string& name) const {
  std::vector<std::string> candidates;
  const auto add = [&](const std::vector<std::string>& directories) {
    for (const std::string& directory : directories)
      candidates.push_back(fs::path(expand(directory)) / name);
  };
  if (name.find('/') != std::string::npos) {
    if (access(expand(name).c_str(), F_OK) == 0) return fs::absolute(expand(name));
  } else {
    if (runpath_.empty()) add(rpath_);
    add(system().library_path);
    add(runpath_);
    for (auto [each, end] = system().cache.equal_range(name); each != end; ++each)
      candidates.push_back(each->second);
    add(system().defaults);
  }
  for (const std::string& candidate : candidates) {
    if (is_usable(candidate)) return fs::absolute(candidate);
  }
  throw std::runtime_error(name + ": cannot open shared object file: No such file or directory");
}

}  // namespace mpix::launcher
