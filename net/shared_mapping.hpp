// Memory that the processes of a node can all map, for mailboxes and for whatever else they share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "threads/fence.hpp"

namespace mpix::net {

// It is a memfd, which has no name that could outlive the job. Another process of the same user
// opens it through /proc. Pages are backed by memory only once they are reserved or touched.
class SharedMapping {
 public:
  // Plain bytes, by which another process finds it.
  struct Name {
    std::uint64_t id = 0;  // unique in the job
    std::int32_t pid = 0;
    std::int32_t descriptor = -1;  // -1 if only its own process can use it
  };

  // Both throw Failure. With Reach::process the memory is private, and needs no descriptor.
  static std::unique_ptr<SharedMapping> create(std::size_t bytes, threads::Reach reach);
  // Null if the owner has closed it.
  static std::unique_ptr<SharedMapping> open(const Name& name, std::size_t bytes);

  SharedMapping(const Name& name, std::size_t bytes) : name_(name), bytes_(bytes) {}
  ~SharedMapping();
  SharedMapping(const SharedMapping&) = delete;
  SharedMapping& operator=(const SharedMapping&) = delete;

  const Name& name() const { return name_; }
  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  // For the owner. Backs a part with memory now, so that touching it cannot raise SIGBUS. False
  // sets errno.
  bool reserve(const void* start, std::size_t bytes) const;
  // For the owner. Gives the whole pages between the two back to the system.
  void discard(const void* start, const void* end) const;
  // For the owner, once all others have opened it. The two calls above must not follow.
  void close_name();

 private:
  void map();

  Name name_;
  std::size_t bytes_;
  int descriptor_ = -1;  // only the owner keeps it open
  std::byte* data_ = nullptr;
};

}  // namespace mpix::net
