// Finds a shared object's tables, and checks that they lie within the file.
#include "mpix/tools/launcher/loader/elf_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>

namespace mpix::launcher {
namespace {

Descriptor open_to_read(const std::string& path) {
  return {open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + path};
}

}  // namespace

const ElfFile& ElfFile::at(const std::string& path) {
  static auto& known = *new std::map<Identity, std::unique_ptr<ElfFile>>;
  const Descriptor file = open_to_read(path);
  std::unique_ptr<ElfFile>& entry = known[identity_of(file)];
  if (!entry) entry.reset(new ElfFile(path, file));
  // The file may have been renamed since.
  entry->path_ = std::filesystem::absolute(path);
  return *entry;
}

ElfFile::Identity ElfFile::identity_of(const Descriptor& file) {
  struct stat status {};
  fstat(file.number(), &status);
  return {status.st_dev, status.st_ino, S_ISREG(status.st_mode) ? status.st_size : 0,
          status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

Descriptor ElfFile::reopen() const {
  Descriptor file = open_to_read(path_);
  if (identity_of(file) != identity_) throw std::runtime_error(path_ + " changed while it loaded");
  return file;
}

void ElfFile::Unmap::operator()(void* start) const { munmap(start, bytes); }

ElfFile::ElfFile(std::string path, const Descriptor& file)
    : path_(std::move(path)), identity_(identity_of(file)) {
  const std::size_t size = std::get<2>(identity_);
  if (size == 0) refuse();
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) fail_with_errno("cannot map " + path_);
  mapping_ = {start, {size}};
  bytes_ = {static_cast<const char*>(start), size};
  if (std::memcmp(header().e_ident, __ehdr_start.e_ident, EI_VERSION) != 0 ||
      header().e_machine != __ehdr_start.e_machine || header().e_type != ET_DYN)
    refuse();
  read_tables();
}

void ElfFile::read_tables() {
  segments_ = table<ElfW(Phdr)>(header().e_phoff, header().e_phnum);
  for (const ElfW(Phdr) & segment : segments_) {
    if (segment.p_type == PT_LOAD) table<char>(segment.p_offset, segment.p_filesz);
    if (segment.p_type == PT_DYNAMIC)
      dynamic_ = table<ElfW(Dyn)>(segment.p_offset, segment.p_filesz / sizeof(ElfW(Dyn)));
  }
  const auto end = std::find_if(dynamic_.begin(), dynamic_.end(),
                                [](const ElfW(Dyn) & entry) { return entry.d_tag == DT_NULL; });
  if (end == dynamic_.end() || !value(DT_STRTAB) || !value(DT_SYMTAB)) refuse();
  dynamic_ = dynamic_.first(end - dynamic_.begin());
  const auto letters = table_at<char>(*value(DT_STRTAB), value(DT_STRSZ).value_or(0));
  strings_ = {letters.data(), letters.size()};
  if (!strings_.ends_with('\0')) refuse();
  symbols_ = table_at<ElfW(Sym)>(*value(DT_SYMTAB), count_symbols());
  for (const ElfW(Sym) & symbol : symbols_) {
    if (symbol.st_shndx != SHN_UNDEF) definitions_.push_back(string_at(symbol.st_name));
  }
  std::sort(definitions_.begin(), definitions_.end());
}

// Only the hash tables tell. GNU's holds the last symbols, in chains that end with an odd word.
std::size_t ElfFile::count_symbols() const {
  if (const auto classic = value(DT_HASH)) return table_at<ElfW(Word)>(*classic, 2)[1];
  if (!value(DT_GNU_HASH)) return 0;
  const std::size_t start = offset_of_address(*value(DT_GNU_HASH));
  const auto head = table<ElfW(Word)>(start, 4);  // buckets, first symbol, filter words, shift
  const auto buckets =
      table<ElfW(Word)>(start + head.size_bytes() + head[2] * sizeof(ElfW(Addr)), head[0]);
  std::size_t last = buckets.empty() ? 0 : *std::max_element(buckets.begin(), buckets.end());
  if (last < head[1]) return head[1];
  const std::size_t chains = offset_of(buckets.data()) + buckets.size_bytes();
  while (table<ElfW(Word)>(chains + (last - head[1]) * sizeof(ElfW(Word)), 1)[0] % 2 == 0) ++last;
  return last + 1;
}

void ElfFile::refuse() const {
  throw NotSharedObject(path_ + " is no shared object for this processor, or is damaged");
}

std::optional<ElfW(Xword)> ElfFile::value(ElfW(Sxword) tag) const {
  for (const ElfW(Dyn) & entry : dynamic_) {
    if (entry.d_tag == tag) return entry.d_un.d_val;
  }
  return {};
}

std::string ElfFile::text(ElfW(Sxword) tag) const {
  return std::string(value(tag) ? string_at(*value(tag)) : "");
}

std::string_view ElfFile::string_at(std::size_t offset) const {
  if (offset >= strings_.size()) refuse();
  return &strings_[offset];
}

std::vector<std::string> ElfFile::needed() const {
  std::vector<std::string> names;
  for (const ElfW(Dyn) & entry : dynamic_) {
    if (names_library(entry)) names.emplace_back(string_at(entry.d_un.d_val));
  }
  return names;
}

bool ElfFile::defines(std::string_view name) const {
  return std::binary_search(definitions_.begin(), definitions_.end(), name);
}

std::size_t ElfFile::static_tls() const {
  if ((value(DT_FLAGS).value_or(0) & DF_STATIC_TLS) == 0) return 0;
  for (const ElfW(Phdr) & segment : segments_) {
    if (segment.p_type == PT_TLS) return segment.p_memsz + segment.p_align;
  }
  return 0;
}

std::size_t ElfFile::offset_of_address(ElfW(Addr) address) const {
  for (const ElfW(Phdr) & segment : segments_) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
      return address - segment.p_vaddr + segment.p_offset;
  }
  refuse();
}

}  // namespace mpix::launcher
