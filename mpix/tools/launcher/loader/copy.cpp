// Writes the parts of a copy that the loader reads, and takes the rest from the original.
#include "mpix/tools/launcher/loader/copy.hpp"

#include <sys/mman.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "mpix/tools/launcher/loader/sharing.hpp"

namespace mpix::launcher {
namespace {

#if defined(__x86_64__)
constexpr unsigned indirect_relocation = R_X86_64_IRELATIVE;
#elif defined(__aarch64__)
constexpr unsigned indirect_relocation = R_AARCH64_IRELATIVE;
#else
#error "name this processor's IRELATIVE relocation"
#endif

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }
std::size_t round_down(std::size_t value) { return value / page_size() * page_size(); }
std::size_t round_up(std::size_t value) { return round_down(value + page_size() - 1); }

bool is_read_only(const ElfW(Phdr) & segment) {
  return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0;
}

// The loader calls an indirect function's resolver, which must be there by then.
bool runs_while_loading(const ElfFile& file) {
  for (const ElfW(Sym) & symbol : file.symbols()) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) return true;
  }
  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    const std::size_t count = file.value(size).value_or(0) / sizeof(ElfW(Rela));
    if (count == 0) continue;
    for (const auto& relocation : file.table_at<ElfW(Rela)>(file.value(table).value(), count)) {
      if (ELF64_R_TYPE(relocation.r_info) == indirect_relocation) return true;
    }
  }
  return false;
}

bool loader_reads(const ElfFile& file, const ElfW(Phdr) & segment) {
  const auto holds = [&](ElfW(Addr) at) { return at - segment.p_vaddr < segment.p_filesz; };
  for (const int tag : {DT_SYMTAB, DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_RELA, DT_JMPREL, DT_VERSYM,
                        DT_VERDEF, DT_VERNEED}) {
    if (file.value(tag) && holds(*file.value(tag))) return true;
  }
  return segment.p_offset == 0 ||
         std::any_of(file.segments().begin(), file.segments().end(), [&](const auto& other) {
           return (other.p_type == PT_NOTE || other.p_type == PT_DYNAMIC) && holds(other.p_vaddr);
         });
}

// What is the same for every copy of a file.
struct Survey {
  explicit Survey(const ElfFile& file) : needs_code(runs_while_loading(file)) {
    for (const ElfW(Sym) & symbol : file.symbols()) {
      if (symbol.st_shndx == SHN_UNDEF) continue;
      if (belongs_to_process(file, symbol)) {
        imported.push_back(&symbol);
      } else if (ELF64_ST_BIND(symbol.st_info) == STB_GNU_UNIQUE) {
        unique.push_back(&symbol);
      }
    }
  }

  bool needs_code;
  std::vector<const ElfW(Sym)*> imported;
  std::vector<const ElfW(Sym)*> unique;
};

const Survey& survey_of(const ElfFile& file) {
  static auto& known = *new std::map<const ElfFile*, Survey>;
  return known.try_emplace(&file, file).first->second;
}

// The rank runs them. They may call MPI, which they could not do under the loader's lock.
bool is_left_out(const ElfW(Dyn) & entry) {
  constexpr int tags[] = {DT_INIT,       DT_INIT_ARRAY,   DT_INIT_ARRAYSZ, DT_FINI,
                          DT_FINI_ARRAY, DT_FINI_ARRAYSZ, DT_PREINIT_ARRAY};
  return std::find(std::begin(tags), std::end(tags), entry.d_tag) != std::end(tags);
}

}  // namespace

template <class Entry>
void Copy::change(const Entry& original, const Entry& changed) {
  const std::size_t offset = original_.offset_of(&original);
  file_.write(offset, std::span(&changed, 1));
  for (const ElfW(Phdr) & segment : original_.segments()) {
    if (!is_read_only(segment) || offset - segment.p_offset >= segment.p_filesz) continue;
    const ElfW(Addr) address = offset - segment.p_offset + segment.p_vaddr;
    changed_pages_.insert({round_down(address), round_down(address + sizeof changed - 1)});
  }
}

void Copy::write(const Rename& rename) {
  write_segments();
  write_symbols();
  write_names(rename);
}

bool Copy::can_share() const {
  struct statvfs mount {};
  const bool relocates_code =
      original_.value(DT_TEXTREL) || (original_.value(DT_FLAGS).value_or(0) & DF_TEXTREL) != 0;
  return !relocates_code && !under_valgrind() && statvfs(original_.path().c_str(), &mount) == 0 &&
         (mount.f_flag & ST_NOEXEC) == 0;
}

void Copy::write_segments() {
  if (under_valgrind()) return file_.write(0, original_.bytes());
  const bool whole = !can_share() || survey_of(original_).needs_code;
  for (const ElfW(Phdr) & segment : original_.segments()) {
    if (segment.p_type == PT_LOAD &&
        (whole || !is_read_only(segment) || segment.p_memsz > segment.p_filesz ||
         loader_reads(original_, segment)))
      file_.write(segment.p_offset, original_.bytes().substr(segment.p_offset, segment.p_filesz));
  }
}

void Copy::write_symbols() {
  // g++ makes the statics of inline functions and templates "unique": one for the whole process.
  for (const ElfW(Sym) * symbol : survey_of(original_).unique) {
    ElfW(Sym) weak = *symbol;
    weak.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol->st_info));
    change(*symbol, weak);
  }
  for (const ElfW(Sym) * symbol : survey_of(original_).imported) {
    change(*symbol, {symbol->st_name, symbol->st_info, STV_DEFAULT, SHN_UNDEF, 0, 0});
    if (const auto versions = original_.value(DT_VERSYM)) {
      const auto all = original_.table_at<ElfW(Versym)>(*versions, original_.symbols().size());
      change<ElfW(Versym)>(all[symbol - original_.symbols().data()], VER_NDX_GLOBAL);
    }
  }
}

// The new names lie in a segment of their own behind the others. Entries give a name as its
// distance from the string table, and so reach them there.
void Copy::write_names(const Rename& rename) {
  ElfW(Addr) address = 0;
  for (const ElfW(Phdr) & segment : original_.segments()) {
    if (segment.p_type == PT_LOAD) address = round_up(segment.p_vaddr + segment.p_memsz);
  }
  ElfW(Addr) table = *original_.value(DT_STRTAB);
  std::string names;
  // Some distances have 32 bits, so the table moves too if gigabytes of variables lie between.
  if (address - table > INT32_MAX) {
    names = original_.strings();
    table = address;
  }
  const auto add = [&](const std::string& name) {
    names.append(name.c_str(), name.size() + 1);
    return address + names.size() - name.size() - 1 - table;
  };

  std::vector<ElfW(Dyn)> dynamic;
  for (ElfW(Dyn) entry : original_.dynamic()) {
    if (ElfFile::names_library(entry))
      entry.d_un.d_val = add(rename(original_.string_at(entry.d_un.d_val)));
    if (entry.d_tag == DT_SONAME) entry.d_un.d_val = add(name());
    if (entry.d_tag == DT_STRTAB) entry.d_un.d_ptr = table;
    if (!is_left_out(entry)) dynamic.push_back(entry);
  }
  dynamic.push_back({DT_NULL, {}});
  for (std::size_t index = 0; index < dynamic.size(); ++index)
    change(original_.dynamic().data()[index], dynamic[index]);

  ElfW(Addr) next = original_.value(DT_VERNEED).value_or(0);
  for (std::size_t left = original_.value(DT_VERNEEDNUM).value_or(0); left > 0; --left) {
    const ElfW(Verneed)& versions = original_.table_at<ElfW(Verneed)>(next, 1).front();
    ElfW(Verneed) renamed = versions;
    renamed.vn_file = add(rename(original_.string_at(versions.vn_file)));
    change(versions, renamed);
    next += versions.vn_next;
  }
  write_headers(address, names);
}

// The table of segments has no room for another, so it moves into the new one.
void Copy::write_headers(ElfW(Addr) address, std::string_view names) {
  std::vector segments(original_.segments().begin(), original_.segments().end());
  const std::size_t offset = round_up(original_.bytes().size());
  const std::size_t start = (names.size() + alignof(ElfW(Phdr))) & ~(alignof(ElfW(Phdr)) - 1);
  const std::size_t bytes = (segments.size() + 1) * sizeof(ElfW(Phdr));
  for (ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_PHDR) continue;
    segment = {PT_PHDR,         PF_R,  offset + start, address + start,
               address + start, bytes, bytes,          alignof(ElfW(Phdr))};
  }
  segments.push_back(
      {PT_LOAD, PF_R, offset, address, address, start + bytes, start + bytes, page_size()});
  file_.write(offset, names);
  file_.write(offset + start, std::span(segments));

  ElfW(Ehdr) header = original_.header();
  header.e_phoff = offset + start;
  header.e_phnum = segments.size();
  if (!under_valgrind()) header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  // Nothing reads this once the copy is loaded, so its page need not be kept.
  file_.write(0, std::span(&header, 1));
}

void Copy::share_pages(ElfW(Addr) base) {
  if (!can_share()) return;
  const Descriptor original = original_.reopen();
  for (const ElfW(Phdr) & segment : original_.segments()) {
    if (!is_read_only(segment) || segment.p_memsz > segment.p_filesz) continue;
    const ElfW(Addr) end = segment.p_vaddr + segment.p_filesz;
    const auto offset_of = [&](ElfW(Addr) at) { return at - segment.p_vaddr + segment.p_offset; };
    const int protection = PROT_READ | ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    for (ElfW(Addr) from = round_down(segment.p_vaddr), to = 0; from < end;
         from = to + page_size()) {
      const auto changed = changed_pages_.lower_bound(from);
      to = std::min(round_up(end), changed != changed_pages_.end() ? *changed : SIZE_MAX);
      if (to == from) continue;
      if (mmap(reinterpret_cast<void*>(base + from), to - from, protection, MAP_PRIVATE | MAP_FIXED,
               original.number(), offset_of(from)) == MAP_FAILED)
        throw std::runtime_error("cannot map " + original_.path() + mapping_advice);
      // In the file, a page at either end may hold part of another segment too.
      const ElfW(Addr) first = std::max(from, round_up(segment.p_vaddr));
      const ElfW(Addr) last = std::min(to, round_down(end));
      if (first < last) file_.discard(offset_of(first), last - first);
    }
  }
}

}  // namespace mpix::launcher
