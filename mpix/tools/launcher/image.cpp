// Reads a program, adjusts it for loading many times, and loads each copy from memory.
#include "mpix/tools/launcher/image.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

namespace mpix::launcher {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> directories(const std::string& list) {
  std::vector<std::string> result;
  std::istringstream stream(list);
  for (std::string directory; std::getline(stream, directory, ':');) result.push_back(directory);
  return result;
}

std::string locate(const std::string& name) {
  const char* path = std::getenv("PATH");
  if (name.find('/') != std::string::npos || path == nullptr) return name;
  for (const std::string& directory : directories(path)) {
    const fs::path candidate = fs::path(directory) / name;
    if (access(candidate.c_str(), X_OK) == 0 && fs::is_regular_file(candidate)) return candidate;
  }
  return name;
}

}  // namespace

Image::Image(const std::string& name) : path_(locate(name)) {
  std::error_code error;
  const std::size_t size = fs::file_size(path_, error);
  if (error) throw std::system_error(error, "cannot read " + path_);
  bytes_.resize(size);
  if (!std::ifstream(path_, std::ios::binary).read(bytes_.data(), std::ssize(bytes_)))
    throw std::system_error(errno, std::generic_category(), "cannot read " + path_);

  const ElfW(Ehdr)& header = table<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr))).front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) refuse();
  const auto sections = table<ElfW(Shdr)>(header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
  const auto section_of_type = [&](unsigned type) -> const ElfW(Shdr) & {
    for (const ElfW(Shdr) & section : sections) {
      if (section.sh_type == type && section.sh_link < sections.size()) return section;
    }
    refuse();
  };
  const ElfW(Shdr)& symbols = section_of_type(SHT_DYNSYM);
  const ElfW(Sym)& room = prepare_symbols(symbols, sections[symbols.sh_link]);
  if (room.st_shndx >= sections.size()) refuse();
  const ElfW(Shdr)& data = sections[room.st_shndx];
  const ElfW(Shdr)& dynamic = section_of_type(SHT_DYNAMIC);
  prepare_dynamic(
      dynamic, sections[dynamic.sh_link],
      {room.st_value, table<char>(data.sh_offset + room.st_value - data.sh_addr, room.st_size)});
}

void Image::refuse() const {
  throw std::runtime_error(path_ +
                           " was not built for thread ranks. Compile and link it with `mpix-cc "
                           "--thread-ranks` or `mpix-c++ --thread-ranks`; in CMake, call "
                           "mpix_use_thread_ranks(TARGET).");
}

template <class Entry>
std::span<Entry> Image::table(std::size_t offset, std::size_t bytes) {
  if (offset > bytes_.size() || bytes > bytes_.size() - offset || offset % alignof(Entry) != 0)
    refuse();
  return {reinterpret_cast<Entry*>(bytes_.data() + offset), bytes / sizeof(Entry)};
}

std::string Image::string_at(const ElfW(Shdr) & strings, std::size_t offset) {
  const std::span<char> all = table<char>(strings.sh_offset, strings.sh_size);
  if (offset >= all.size()) refuse();
  return {&all[offset], strnlen(&all[offset], all.size() - offset)};
}

// Returns the runtime's room for a run path. The loader would let all copies share a "unique"
// symbol, which is what g++ makes of the statics of inline functions and templates.
const ElfW(Sym) & Image::prepare_symbols(const ElfW(Shdr) & symbols, const ElfW(Shdr) & strings) {
  bool has_runtime = false;
  const ElfW(Sym)* room = nullptr;
  for (ElfW(Sym) & symbol : table<ElfW(Sym)>(symbols.sh_offset, symbols.sh_size)) {
    if (ELF64_ST_BIND(symbol.st_info) == STB_GNU_UNIQUE)
      symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
    const std::string name = string_at(strings, symbol.st_name);
    has_runtime = has_runtime || name == MPIX_RANK_PROGRAM_NAME;
    if (name == MPIX_RANK_RUN_PATH_NAME) room = &symbol;
  }
  if (!has_runtime || room == nullptr) refuse();
  return *room;
}

// A copy has no directory, so $ORIGIN would lead the loader astray.
void Image::write_run_path(std::string run_path, const Room& room) {
  const std::string directory = fs::canonical(path_).parent_path();
  for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
    for (std::size_t at = 0; (at = run_path.find(origin, at)) != std::string::npos;
         at += directory.size()) {
      run_path.replace(at, origin.size(), directory);
    }
  }
  if (run_path.size() >= room.bytes.size()) {
    throw std::runtime_error("cannot load " + path_ + ": with $ORIGIN spelled out, its run path " +
                             "exceeds " + std::to_string(room.bytes.size() - 1) + " bytes");
  }
  room.bytes[run_path.copy(room.bytes.data(), run_path.size())] = 0;
}

// Hides the constructors and destructors from the loader.
void Image::prepare_dynamic(const ElfW(Shdr) & dynamic, const ElfW(Shdr) & strings,
                            const Room& room) {
  std::vector<std::string> libraries;
  for (ElfW(Dyn) & entry : table<ElfW(Dyn)>(dynamic.sh_offset, dynamic.sh_size)) {
    switch (entry.d_tag) {
      case DT_INIT_ARRAY: constructors_.address = entry.d_un.d_ptr; break;
      case DT_INIT_ARRAYSZ: constructors_.bytes = std::exchange(entry.d_un.d_val, 0); break;
      case DT_FINI_ARRAY: destructors_.address = entry.d_un.d_ptr; break;
      case DT_FINI_ARRAYSZ: destructors_.bytes = std::exchange(entry.d_un.d_val, 0); break;
      case DT_NEEDED: libraries.push_back(string_at(strings, entry.d_un.d_val)); break;
      case DT_RPATH:
      case DT_RUNPATH:
        if (const std::string run_path = string_at(strings, entry.d_un.d_val);
            run_path.find('$') != std::string::npos) {
          write_run_path(run_path, room);
          entry.d_un.d_val = room.address - strings.sh_addr;
        }
        break;
      default: break;
    }
  }
  // Then every copy binds to this library's common blocks, where Fortran's MPI_IN_PLACE lies.
  for (const std::string& library : libraries) {
    if (library.starts_with("libmpichfort.") || library.starts_with("libmpifort."))
      dlopen(library.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  }
}

Copy Image::load() const {
  // The descriptor stays open: the loader tells copies apart by name, and debuggers read it.
  const int descriptor = memfd_create(fs::path(path_).filename().c_str(), MFD_CLOEXEC);
  for (std::size_t written = 0; written < bytes_.size();) {
    const ssize_t step =
        descriptor < 0 ? -1 : write(descriptor, &bytes_[written], bytes_.size() - written);
    if (step < 0) throw std::system_error(errno, std::generic_category(), "cannot copy " + path_);
    written += step;
  }
  const fs::path name = fs::canonical("/proc/self") / "fd" / std::to_string(descriptor);
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
    throw std::runtime_error("cannot load " + path_ + ": " + dlerror());
  return {static_cast<const MpixRankProgram*>(dlsym(handle, MPIX_RANK_PROGRAM_NAME)),
          constructors_.in<Constructor>(*map), destructors_.in<Destructor>(*map)};
}

}  // namespace mpix::launcher
