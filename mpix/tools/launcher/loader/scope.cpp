// Calls the loader, and writes the empty library that stands for a scope.
#include "mpix/tools/launcher/loader/scope.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstring>

#include "mpix/tools/launcher/loader/elf_file.hpp"
#include "mpix/tools/launcher/loader/scratch_file.hpp"

namespace mpix::launcher {
namespace {

// The C library's own. A sanitizer's refuses RTLD_DEEPBIND, lest a library bind past it; but a
// rank's scope lists the sanitizer ahead of the C library.
void* plain_dlopen(const std::string& name, int flags) {
  static const auto function =
      reinterpret_cast<decltype(&dlopen)>(dlsym(dlopen(LIBC_SO, RTLD_LAZY), "dlopen"));
  return function(name.c_str(), flags);
}

}  // namespace

Handle open_library(const std::string& name, int flags) {
  void* handle = plain_dlopen(name, flags);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  return {handle, dlclose};
}

Handle find_loaded(const std::string& name) {
  if (void* handle = plain_dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return {handle, dlclose};
  dlerror();
  return {};
}

char*& shown_name(const Handle& handle) {
  link_map* map = nullptr;
  dlinfo(handle.get(), RTLD_DI_LINKMAP, &map);
  return map->l_name;
}

Handle open_scope(const std::vector<std::string>& libraries, int flags) {
  struct {
    ElfW(Ehdr) header = __ehdr_start;
    ElfW(Phdr) segments[3]{};
    ElfW(Sym) no_symbol{};
  } head;
  std::string strings(1, '\0');
  std::vector<ElfW(Dyn)> dynamic;
  for (const std::string& library : libraries) {
    dynamic.push_back({DT_NEEDED, {strings.size()}});
    strings.append(library.c_str(), library.size() + 1);
  }
  const std::size_t dynamic_bytes = (dynamic.size() + 4) * sizeof(ElfW(Dyn));
  const std::size_t size = sizeof head + dynamic_bytes + strings.size();
  dynamic.insert(dynamic.end(), {{DT_STRTAB, {sizeof head + dynamic_bytes}},
                                 {DT_STRSZ, {strings.size()}},
                                 {DT_SYMTAB, {sizeof head - sizeof head.no_symbol}},
                                 {DT_NULL, {}}});
  head.header.e_type = ET_DYN;
  head.header.e_phoff = sizeof head.header;
  head.header.e_phnum = std::size(head.segments);
  head.header.e_entry = head.header.e_shoff = head.header.e_shnum = head.header.e_shstrndx = 0;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  head.segments[0] = {PT_LOAD, PF_R | PF_W, 0, 0, 0, size, size, page};
  head.segments[1] = {PT_DYNAMIC,  PF_R | PF_W,   sizeof head,   sizeof head,
                      sizeof head, dynamic_bytes, dynamic_bytes, alignof(ElfW(Dyn))};
  // Without this one, the loader would make all stacks executable.
  head.segments[2] = {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 0};

  ScratchFile file("scope");
  file.write(0, std::span(&head, 1));
  file.write(sizeof head, std::span(dynamic));
  file.write(sizeof head + dynamic_bytes, strings);
  Handle scope = open_library(file.name(), flags);
  // Debuggers pass over a library without a name.
  shown_name(scope)[0] = '\0';
  return scope;
}

}  // namespace mpix::launcher
