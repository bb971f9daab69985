// Creates mappings, and opens those of other processes.
#include "net/shared_mapping.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "net/transport.hpp"

namespace mpix::net {
namespace {

[[noreturn]] void refuse(const std::string& call) {
  throw Failure(fmt::format("{} failed for a shared segment: {}", call, std::strerror(errno)));
}

std::string file_name_of(std::uint64_t id) { return fmt::format("mpix-endpoints-{:016x}", id); }

// The descriptor's number may since have passed to any other file.
bool leads_to(const std::string& path, std::uint64_t id) {
  std::array<char, 128> target{};
  if (readlink(path.c_str(), target.data(), target.size() - 1) < 0 && errno != ENOENT) {
    refuse("reading " + path);
  }
  return std::strstr(target.data(), file_name_of(id).c_str()) != nullptr;
}

}  // namespace

std::unique_ptr<SharedMapping> SharedMapping::create(std::size_t bytes, threads::Reach reach) {
  Name name{.pid = getpid()};
  if (getrandom(&name.id, sizeof name.id, 0) < 0) refuse("getrandom");
  auto mapping = std::make_unique<SharedMapping>(name, bytes);
  if (reach == threads::Reach::node) {
    // Past this limit, ftruncate would end the process with a signal.
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
      throw Failure(fmt::format(
          "a shared segment of {} bytes exceeds the file size limit (ulimit -f)", bytes));
    }
    mapping->descriptor_ = memfd_create(file_name_of(name.id).c_str(), MFD_CLOEXEC);
    if (mapping->descriptor_ < 0) refuse("memfd_create");
    if (ftruncate(mapping->descriptor_, static_cast<off_t>(bytes)) != 0) refuse("ftruncate");
    mapping->name_.descriptor = mapping->descriptor_;
  }
  mapping->map();
  return mapping;
}

std::unique_ptr<SharedMapping> SharedMapping::open(const Name& name, std::size_t bytes) {
  const std::string path = fmt::format("/proc/{}/fd/{}", name.pid, name.descriptor);
  if (!leads_to(path, name.id)) return nullptr;
  auto mapping = std::make_unique<SharedMapping>(name, bytes);
  mapping->descriptor_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (mapping->descriptor_ < 0 && errno == ENOENT) return nullptr;
  if (mapping->descriptor_ < 0) refuse("opening " + path);
  if (!leads_to(fmt::format("/proc/self/fd/{}", mapping->descriptor_), name.id)) return nullptr;
  mapping->map();
  mapping->close_name();
  return mapping;
}

SharedMapping::~SharedMapping() {
  if (data_ != nullptr) munmap(data_, bytes_);
  close_name();
}

void SharedMapping::close_name() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

void SharedMapping::map() {
  const int kind = descriptor_ >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* start = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, kind, descriptor_, 0);
  if (start == MAP_FAILED) refuse("mmap");
  // Much of it may never be touched, and huge pages would make all of it resident.
  madvise(start, bytes_, MADV_NOHUGEPAGE);
  data_ = static_cast<std::byte*>(start);
}

bool SharedMapping::reserve(const void* start, std::size_t bytes) const {
  if (descriptor_ < 0) return true;
  const off_t offset = static_cast<const std::byte*>(start) - data_;
  return TEMP_FAILURE_RETRY(fallocate(descriptor_, 0, offset, static_cast<off_t>(bytes))) == 0;
}

void SharedMapping::discard(const void* start, const void* end) const {
  const std::uintptr_t page = getpagesize();
  const std::uintptr_t first = (reinterpret_cast<std::uintptr_t>(start) + page - 1) & -page;
  const std::uintptr_t last = reinterpret_cast<std::uintptr_t>(end) & -page;
  if (first >= last) return;
  madvise(reinterpret_cast<void*>(first), last - first,
          descriptor_ >= 0 ? MADV_REMOVE : MADV_DONTNEED);
}

}  // namespace mpix::net
