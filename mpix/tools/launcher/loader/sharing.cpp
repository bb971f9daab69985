// Tells the process-wide libraries by their names, and finds those that mpix-run started with.
#include "mpix/tools/launcher/loader/sharing.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

namespace mpix::launcher {
namespace {

namespace fs = std::filesystem;

// The parts of the C run-time, the unwinder, OpenMP, the sanitizers, and the drivers of GPUs.
constexpr const char* process_wide =
    "libc libm libmvec libpthread libdl librt libutil libanl libresolv libgcc_s libatomic "
    "libquadmath libgomp libomp libiomp5 libasan libubsan liblsan libtsan "
    "libcuda libhsa-runtime64 libze_loader";

// They hold the standard streams and Fortran's units, so a rank has its own even where the process
// has loaded them too.
constexpr const char* run_times = "libstdc++ libc++ libc++abi libgfortran";

// The base's Fortran bindings know MPI_IN_PLACE by the address of the rank's common block.
constexpr const char* fortran_bindings = "libmpichfort libmpifort";

// `foo`, `libfoo` and `libfoo.so` all name libfoo.so.2 and libfoo-2.1.so.
bool is_among(const std::string& path, const std::string& names) {
  const std::string file = fs::path(path).filename();
  for (const std::string& word : split(names, ", :\t\n")) {
    const std::string name = fs::path(word).filename();
    for (const std::string& stem : {name, "lib" + name}) {
      if (!file.starts_with(stem)) continue;
      const char* rest = &file[stem.size()];
      if (rest[0] == '\0' || rest[0] == '.' || (rest[0] == '-' && std::isdigit(rest[1]) != 0))
        return true;
    }
  }
  return false;
}

bool is_named_by_user(const std::string& path) {
  static const char* const setting = std::getenv("MPIX_SHARED_LIBRARIES");
  return setting != nullptr && is_among(path, setting) && !is_among(path, fortran_bindings);
}

bool stays_private(const std::string& path) {
  return (is_among(path, run_times) || is_among(path, fortran_bindings)) && !is_named_by_user(path);
}

std::string file_that_defines(const char* symbol) {
  Dl_info info{};
  dladdr(dlsym(RTLD_NEXT, symbol), &info);
  return info.dli_fname;
}

void list_with_needs(const std::string& path, const SearchPath& loader,
                     std::vector<std::string>& paths) {
  if (std::find(paths.begin(), paths.end(), path) != paths.end()) return;
  paths.push_back(path);
  const ElfFile& file = ElfFile::at(path);
  const SearchPath search(path, file, loader);
  for (const std::string& name : file.needed()) {
    if (!find_loaded(name)) list_with_needs(search.find(name), search, paths);
  }
}

ProcessLibraries find_process_libraries() {
  const std::string layer = file_that_defines("MPIX_Launch_create");
  ProcessLibraries result{fs::absolute(layer).replace_filename(MPIX_RANK_LIBC), {}, {"mpix-run"}};
  const auto stand_ins = ElfFile::at(result.rank_libc).definitions();
  const link_map* map = nullptr;
  dlinfo(dlopen(nullptr, RTLD_LAZY), RTLD_DI_LINKMAP, &map);
  for (; map != nullptr && map->l_name != layer; map = map->l_next) {
    if (std::strchr(map->l_name, '/') == nullptr) continue;
    if (stays_private(map->l_name)) continue;
    const ElfFile& file = ElfFile::at(map->l_name);
    const bool stands_in = std::any_of(stand_ins.begin(), stand_ins.end(),
                                       [&](auto name) { return file.defines(name); });
    (stands_in ? result.before_libc : result.first).emplace_back(map->l_name);
  }
  result.before_libc.insert(result.before_libc.end(), {layer, file_that_defines("PMPI_Wtick")});
  return result;
}

}  // namespace

Handle already_shared(const std::string& name) {
  Handle handle = find_loaded(name);
  return handle && !stays_private(shown_name(handle)) ? handle : nullptr;
}

bool is_to_be_shared(const std::string& path, const ElfFile& file) {
  const auto is_named = [](const std::string& name) {
    return is_among(name, process_wide) || is_named_by_user(name);
  };
  return is_named(path) || is_named(file.text(DT_SONAME));
}

void load_shared(const std::string& path, const SearchPath& loader) {
  static auto& kept = *new std::vector<Handle>;
  std::vector<std::string> paths;
  list_with_needs(path, loader, paths);
  kept.push_back(open_scope(paths, RTLD_LAZY));
}

bool belongs_to_process(const ElfFile& file, const ElfW(Sym) & symbol) {
  const std::string_view name = file.string_at(symbol.st_name);
  // Memory passes between a rank's libraries and the C library, so there must be one heap.
  static const auto& heap = *new std::set<std::string_view>{
      "malloc", "free",     "calloc",        "realloc",        "reallocarray",
      "valloc", "memalign", "aligned_alloc", "posix_memalign", "malloc_usable_size",
      "pvalloc"};
  if (heap.contains(name)) return true;
  // An allocator's operator new and operator delete count on its own malloc and free.
  for (const char* prefix : {"_Znw", "_Zna", "_Zdl", "_Zda"}) {
    if (name.starts_with(prefix)) return file.defines("malloc");
  }
  // The base and its Fortran bindings both define some constants that they know by their addresses.
  static const ElfFile& base = ElfFile::at(process_libraries().before_libc.back());
  return ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && name.starts_with("MPI") &&
         base.defines(name) && !ElfFile::at(process_libraries().rank_libc).defines(name);
}

bool is_profiler(const ElfFile& file) {
  const auto names = file.definitions();
  return !file.defines("PMPI_Init") && std::any_of(names.begin(), names.end(), [](auto name) {
    return name.starts_with("MPI_") || name.starts_with("mpi_");
  });
}

const ProcessLibraries& process_libraries() {
  static const auto& instance = *new ProcessLibraries(find_process_libraries());
  return instance;
}

}  // namespace mpix::launcher
