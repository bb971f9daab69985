// File names, system calls, and the error classes that stand for their failures.
#include "core/file/storage.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/setting_values.hpp"

namespace mpix::core::file {
namespace {

int class_of_errno(int number) {
  switch (number) {
    case ENOENT: return MPI_ERR_NO_SUCH_FILE;
    case EEXIST: return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM: return MPI_ERR_ACCESS;
    case EROFS: return MPI_ERR_READ_ONLY;
    case ENOSPC: return MPI_ERR_NO_SPACE;
    case EDQUOT: return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY: return MPI_ERR_FILE_IN_USE;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case ESPIPE: return MPI_ERR_BAD_FILE;
    default: return MPI_ERR_IO;
  }
}

// An error's string is short, so a long path loses its start and leaves room for the reason.
[[noreturn]] void fail_on(std::string_view path, std::string_view deed, int number = errno) {
  constexpr std::size_t longest = MPI_MAX_ERROR_STRING / 2;
  const std::size_t cut = path.size() - std::min(path.size(), longest);
  fail(class_of_errno(number), "cannot {} '{}{}': {}", deed, cut > 0 ? "..." : "", path.substr(cut),
       std::generic_category().message(number));
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

}  // namespace

// A colon that follows no known prefix is part of the path, as in "run-12:30.dat".
FileName::FileName(std::string_view name) : path(name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return;
  const std::string prefix = lower_case(name.substr(0, colon));
  const bool is_url = name.substr(colon).starts_with("://") && name.find('/') > colon;
  if (is_one_of(prefix, {"ufs", "nfs", "lustre", "gpfs", "xfs", "panfs"})) {
    path = name.substr(colon + 1);
    nfs = prefix == "nfs";
  } else if (is_url || is_one_of(prefix, {"daos", "pvfs", "pvfs2", "ime", "quobyte", "testfs"})) {
    foreign_store = prefix;
  }
}

void FileName::require_posix() const {
  if (foreign_store.empty()) return;
  fail(MPI_ERR_UNSUPPORTED_OPERATION,
       "endpoints use only POSIX file systems, and '{}:' is none: give the path under which it is "
       "mounted instead of '{}'",
       foreign_store, path);
}

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0) fail_on(path, "delete");
}

Storage::Storage(const FileName& name, int flags) : path_(name.path), nfs_(name.nfs) {
  // Neither has offsets, and to open a pipe would be to wait for its other end.
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) fail_on(path_, "open", EISDIR);
    if (S_ISFIFO(status.st_mode)) fail_on(path_, "open the pipe", ESPIPE);
  }
  descriptor_ = TEMP_FAILURE_RETRY(open(path_.c_str(), flags | O_CLOEXEC, 0666));
  if (descriptor_ < 0) fail_on(path_, "open");
  struct statfs system {};
  nfs_ |= fstatfs(descriptor_, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

Storage::~Storage() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void Storage::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) fail_on(path_, "close");
}

// One call moves at most 2 GiB, and may move less for any reason.
std::size_t Storage::read(std::int64_t offset, std::span<std::byte> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    const ssize_t moved =
        TEMP_FAILURE_RETRY(pread(descriptor_, &into[done], into.size() - done, offset + done));
    if (moved < 0) fail_on(path_, "read");
    if (moved == 0) break;
    done += moved;
  }
  return done;
}

void Storage::write(std::int64_t offset, std::span<const std::byte> from) const {
  for (std::size_t done = 0; done < from.size();) {
    const ssize_t moved =
        TEMP_FAILURE_RETRY(pwrite(descriptor_, &from[done], from.size() - done, offset + done));
    if (moved <= 0) {
      const int number = moved < 0 ? errno : ENOSPC;
      fail_on(path_, fmt::format("write at byte {} of", offset + done), number);
    }
    done += moved;
  }
}

// Unlike fstat(), this knows the size of a block device too.
std::int64_t Storage::size() const {
  const off_t end = lseek(descriptor_, 0, SEEK_END);
  if (end < 0) fail_on(path_, "find the size of");
  return end;
}

void Storage::resize(std::int64_t bytes) const {
  if (TEMP_FAILURE_RETRY(ftruncate(descriptor_, bytes)) != 0) fail_on(path_, "resize");
}

void Storage::preallocate(std::int64_t bytes) const {
  const auto allocate_from = [&](std::int64_t offset) {
    int number = offset < bytes ? EINTR : 0;
    while (number == EINTR) number = posix_fallocate(descriptor_, offset, bytes - offset);
    return number;
  };
  int number = allocate_from(0);
  // Where the file system cannot do it, the C library reads the old blocks, which the mode may
  // forbid.
  if (number == EBADF) number = allocate_from(size());
  if (number != 0) fail_on(path_, "preallocate", number);
}

// EINVAL means a device that keeps nothing, such as /dev/null.
void Storage::sync() const {
  if (TEMP_FAILURE_RETRY(fsync(descriptor_)) != 0 && errno != EINVAL) fail_on(path_, "sync");
}

Storage::Lock::Lock(const Storage& storage, Direction direction, Range offsets)
    : among_threads_(storage.locking_), descriptor_(storage.descriptor_), offsets_(offsets) {
  if (apply(direction == Direction::read ? F_RDLCK : F_WRLCK) != 0)
    fail_on(storage.path_, "take a lock, as atomic mode and NFS need, on");
}

Storage::Lock::~Lock() { apply(F_UNLCK); }

// The classic locks of fcntl() belong to the process, so they would not separate its endpoints.
int Storage::Lock::apply(short type) const {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = offsets_.first;
  lock.l_len = offsets_.size();
  return TEMP_FAILURE_RETRY(fcntl(descriptor_, F_OFD_SETLKW, &lock));
}

}  // namespace mpix::core::file
