// A file for the loader to read, which goes when the last mapping of it does.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "mpix/tools/launcher/loader/descriptor.hpp"

namespace mpix::launcher {

// Valgrind reads symbols only from a file with a real name, and only once from each.
bool under_valgrind();

class ScratchFile {
 public:
  // `original` names it in errors and in /proc/PID/maps. In memory, except under Valgrind.
  explicit ScratchFile(const std::string& original);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  // Leads to the file while this object lives. No other file of the process ever has this name, as
  // the loader would take the two for one.
  const std::string& name() const { return name_; }

  template <class Entry>
  void write(std::size_t offset, std::span<Entry> entries) {
    write(offset, {reinterpret_cast<const char*>(entries.data()), entries.size_bytes()});
  }
  void write(std::size_t offset, std::string_view bytes);
  // Gives the memory of those bytes back.
  void discard(std::size_t offset, std::size_t bytes);

 private:
  std::string failure_;
  std::string on_disk_;
  Descriptor file_;
  std::string name_;
};

}  // namespace mpix::launcher
