// One rank's descriptor of an open file, and the system calls on it.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

namespace mpix::core::file {

enum class Direction : std::uint8_t { read, write };

// Offsets in a file or positions in a view, from `first` up to but not including `end`.
struct Range {
  bool empty() const { return first >= end; }
  std::int64_t size() const { return end - first; }

  std::int64_t first = 0;
  std::int64_t end = 0;
};

// A file's name as users of ROMIO write it, with or without the kind of file system in front.
struct FileName {
  explicit FileName(std::string_view name);
  // Throws MPI_ERR_UNSUPPORTED_OPERATION if there is a `foreign_store`.
  void require_posix() const;

  std::string path;
  std::string foreign_store;  // the prefix, if it names something other than a POSIX file system
  bool nfs = false;
};

void remove_file(const std::string& path);

// Every failure throws the standard's class for it, with the path and the system's reason.
// Any number of threads may use it at once.
class Storage {
 public:
  // `flags` are those of open().
  Storage(const FileName& name, int flags);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  // Some file systems report the failure of an earlier write only here.
  void close();

  // Returns fewer bytes only at the end of the file.
  std::size_t read(std::int64_t offset, std::span<std::byte> into) const;
  void write(std::int64_t offset, std::span<const std::byte> from) const;

  std::int64_t size() const;
  void resize(std::int64_t bytes) const;
  void preallocate(std::int64_t bytes) const;
  void sync() const;

  // An NFS client drops what it has cached when it takes a lock, and flushes when it gives one up.
  // Without locks, it would write whole pages over the bytes that other nodes have written.
  bool needs_locks() const { return nfs_; }

  // Keeps other ranks, and other threads of this one, from conflicting accesses to a range.
  class Lock {
   public:
    Lock(const Storage& storage, Direction direction, Range offsets);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    int apply(short type) const;

    // The system sees one owner in all locks that are taken through one descriptor.
    std::lock_guard<std::mutex> among_threads_;
    int descriptor_;
    Range offsets_;
  };

 private:
  std::string path_;
  int descriptor_ = -1;
  bool nfs_;
  mutable std::mutex locking_;
};

}  // namespace mpix::core::file
