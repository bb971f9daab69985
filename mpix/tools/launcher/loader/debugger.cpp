// gdb before version 14 takes every global variable from the first library that exports its name,
// which is rank 0's. It is right about a variable that the file's symbol table calls local.
#include "mpix/tools/launcher/loader/debugger.hpp"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "mpix/tools/launcher/loader/scratch_file.hpp"

namespace mpix::launcher {
namespace {

bool is_traced() {
  std::ifstream status("/proc/self/status");
  int tracer = 0;
  for (std::string word; status >> word && word != "TracerPid:";) continue;
  return status >> tracer && tracer != 0;
}

// None unless the file has debugging information.
std::vector<const ElfW(Sym) *> global_variables(const ElfFile& file) {
  const auto sections = file.table<ElfW(Shdr)>(file.header().e_shoff, file.header().e_shnum);
  if (file.header().e_shstrndx >= sections.size()) return {};
  const ElfW(Shdr)& names = sections[file.header().e_shstrndx];
  if (file.bytes().substr(names.sh_offset, names.sh_size).find(".debug_info") == std::string::npos)
    return {};
  std::vector<const ElfW(Sym)*> variables;
  for (const ElfW(Shdr) & section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    for (const auto& symbol :
         file.table<ElfW(Sym)>(section.sh_offset, section.sh_size / sizeof(ElfW(Sym)))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
          ELF64_ST_BIND(symbol.st_info) != STB_LOCAL)
        variables.push_back(&symbol);
    }
  }
  return variables;
}

// The file with all its variables local, or null if they are: the wrappers link it that way.
std::unique_ptr<ScratchFile> make_view(const ElfFile& file) {
  const auto variables = global_variables(file);
  if (variables.empty()) return nullptr;
  auto view = std::make_unique<ScratchFile>(file.path());
  view->write(0, file.bytes());
  for (const ElfW(Sym) * variable : variables) {
    ElfW(Sym) local = *variable;
    local.st_info = ELF64_ST_INFO(STB_LOCAL, STT_OBJECT);
    view->write(file.offset_of(variable), std::span(&local, 1));
  }
  // Then gdb looks for a name in the current frame's library first.
  const ElfW(Dyn) symbolic{DT_SYMBOLIC, {}};
  view->write(file.offset_of(file.dynamic().data()), std::span(&symbolic, 1));
  return view;
}

std::string name_to_show(const ElfFile& file) {
  static auto& views = *new std::map<const ElfFile*, std::unique_ptr<ScratchFile>>;
  static const bool traced = is_traced();
  if (traced) {
    if (!views.contains(&file)) views[&file] = make_view(file);
    if (views[&file]) return views[&file]->name();
  }
  // The very path would lead a shared library that opens it to this copy.
  const std::filesystem::path path = file.path();
  return path.parent_path() / "." / path.filename();
}

}  // namespace

void show_as(const Handle& copy, const ElfFile& original) {
  // The loader frees the new name. Another thread may be reading the old one, so that is kept.
  static auto& old_names = *new std::vector<char*>;
  if (char* name = strdup(name_to_show(original).c_str()))
    old_names.push_back(std::exchange(shown_name(copy), name));
}

// It does so whenever a library is unloaded.
void tell_debugger() {
  if (is_traced()) open_scope({}, RTLD_LAZY);
}

}  // namespace mpix::launcher
