// A shared object's file, as the loader reads it: by its segments.
#pragma once

#include <link.h>
#include <sys/stat.h>

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "mpix/tools/launcher/loader/descriptor.hpp"

namespace mpix::launcher {

// The file is no shared object for this processor, or is damaged.
struct NotSharedObject : std::runtime_error {
  using runtime_error::runtime_error;
};

class ElfFile {
 public:
  // Maps each file once, and never unmaps it. Throws std::system_error or NotSharedObject.
  static const ElfFile& at(const std::string& path);

  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  // Absolute. The same file may have been asked for by others.
  const std::string& path() const { return path_; }
  // Throws if the file has changed since it was read.
  Descriptor reopen() const;

  std::string_view bytes() const { return bytes_; }
  const ElfW(Ehdr) & header() const { return table<ElfW(Ehdr)>(0, 1).front(); }
  std::span<const ElfW(Phdr)> segments() const { return segments_; }
  // Without the null entry at its end.
  std::span<const ElfW(Dyn)> dynamic() const { return dynamic_; }
  std::span<const ElfW(Sym)> symbols() const { return symbols_; }
  std::string_view strings() const { return strings_; }

  // Of the dynamic section's first entry with that tag.
  std::optional<ElfW(Xword)> value(ElfW(Sxword) tag) const;
  // Empty if there is no such entry.
  std::string text(ElfW(Sxword) tag) const;
  std::string_view string_at(std::size_t offset) const;
  // The libraries that it names, in order.
  std::vector<std::string> needed() const;
  static bool names_library(const ElfW(Dyn) & entry) {
    return entry.d_tag == DT_NEEDED || entry.d_tag == DT_FILTER;
  }

  // The names that it exports, sorted.
  std::span<const std::string_view> definitions() const { return definitions_; }
  bool defines(std::string_view name) const;

  // The bytes that each thread must set aside in advance, for initial-exec thread-local variables.
  std::size_t static_tls() const;

  std::size_t offset_of_address(ElfW(Addr) address) const;
  std::size_t offset_of(const void* inside) const {
    return static_cast<const char*>(inside) - bytes_.data();
  }

  template <class Entry>
  std::span<const Entry> table(std::size_t offset, std::size_t count) const {
    if (offset > bytes_.size() || count > (bytes_.size() - offset) / sizeof(Entry) ||
        offset % alignof(Entry) != 0)
      refuse();
    return {reinterpret_cast<const Entry*>(bytes_.data() + offset), count};
  }
  template <class Entry>
  std::span<const Entry> table_at(ElfW(Addr) address, std::size_t count) const {
    return table<Entry>(offset_of_address(address), count);
  }

 private:
  using Identity = std::tuple<dev_t, ino_t, off_t, time_t, long>;
  static Identity identity_of(const Descriptor& file);

  ElfFile(std::string path, const Descriptor& file);
  void read_tables();
  std::size_t count_symbols() const;
  [[noreturn]] void refuse() const;

  struct Unmap {
    void operator()(void* start) const;
    std::size_t bytes;
  };

  std::string path_;
  Identity identity_;
  std::unique_ptr<void, Unmap> mapping_{nullptr, {0}};
  std::string_view bytes_;
  std::span<const ElfW(Phdr)> segments_;
  std::span<const ElfW(Dyn)> dynamic_;
  std::span<const ElfW(Sym)> symbols_;
  std::string_view strings_;
  std::vector<std::string_view> definitions_;
};

// mpix-run's own, which tells what this processor's objects look like.
extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

}  // namespace mpix::launcher
