// A copy of a shared object, which the loader takes for another library.
#pragma once

#include <functional>
#include <set>

#include "mpix/tools/launcher/loader/elf_file.hpp"
#include "mpix/tools/launcher/loader/scratch_file.hpp"

namespace mpix::launcher {

// What to do when a copy cannot be mapped.
inline constexpr const char* mapping_advice =
    ". Each copy takes about eight mappings: raise vm.max_map_count or ulimit -v, give the process "
    "fewer ranks, or share libraries by naming them in MPIX_SHARED_LIBRARIES";

// It differs from the original in this: it names the rank's libraries, the loader sees no
// constructor or destructor in it, and it shares no symbol with another copy.
class Copy {
 public:
  explicit Copy(const ElfFile& original) : original_(original), file_(original.path()) {}

  // For the loader, and for other copies that need this one.
  const std::string& name() const { return file_.name(); }

  // Gives the loader's name for a library that the original names.
  using Rename = std::function<std::string(std::string_view name)>;
  void write(const Rename& rename);

  // Once it is loaded at `base`: maps the unchanged read-only pages from the original, so that all
  // ranks share them, and profilers can tell whose they are.
  void share_pages(ElfW(Addr) base);

 private:
  template <class Entry>
  void change(const Entry& original, const Entry& changed);
  void write_segments();
  void write_symbols();
  void write_names(const Rename& rename);
  void write_headers(ElfW(Addr) address, std::string_view names);
  bool can_share() const;

  const ElfFile& original_;
  ScratchFile file_;
  std::set<ElfW(Addr)> changed_pages_;  // of the read-only segments
};

}  // namespace mpix::launcher
