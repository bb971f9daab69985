// Makes, names and fills the files of copies.
#include "mpix/tools/launcher/loader/scratch_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace mpix::launcher {
namespace {

namespace fs = std::filesystem;

int create(const std::string& label, std::string& on_disk) {
  if (!under_valgrind()) return memfd_create(label.substr(0, 200).c_str(), MFD_CLOEXEC);
  on_disk = fs::temp_directory_path() / (label + "-XXXXXX");
  return mkostemp(on_disk.data(), O_CLOEXEC);
}

// Descriptors' numbers come round again, so a serial number is spelled in "./" and "/". The path
// holds the process's id, since "self" would be a debugger that opened it.
std::string unique_name(int descriptor) {
  static unsigned long serial = 0;
  std::string name = fs::canonical("/proc/self") / "fd/";
  for (unsigned long rest = ++serial; rest != 0; rest /= 2) name += rest % 2 == 1 ? "./" : "/";
  return name + std::to_string(descriptor);
}

}  // namespace

bool under_valgrind() {
  static const char* const preloads = std::getenv("LD_PRELOAD");
  return preloads != nullptr && std::strstr(preloads, "/vgpreload_core") != nullptr;
}

ScratchFile::ScratchFile(const std::string& original)
    : failure_("cannot copy " + original),
      file_(create(fs::path(original).filename(), on_disk_), failure_),
      name_(unique_name(file_.number())) {}

ScratchFile::~ScratchFile() {
  if (!on_disk_.empty()) unlink(on_disk_.c_str());
}

void ScratchFile::write(std::size_t offset, std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t step = pwrite(file_.number(), &bytes[done], bytes.size() - done, offset + done);
    if (step < 0) fail_with_errno(failure_);
    done += step;
  }
}

void ScratchFile::discard(std::size_t offset, std::size_t bytes) {
  fallocate(file_.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

}  // namespace mpix::launcher
