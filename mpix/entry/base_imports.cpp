// When the library is loaded: checks the base's ABI, and makes its calls to itself pass us by.
//
// The base's MPI-IO and its deprecated spellings call PMPI_ names, which the loader binds to our
// definitions. Their MPI_COMM_WORLD and MPI_COMM_SELF always mean the base's, while those of a
// user's callback mean the rank's. Nothing at run time tells the two apart: a callback that ends in
// a tail call has a return address in the base. So the base's table of imports is rewritten once.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "core/abi/abi.hpp"
#include "net/base.hpp"
#include "net/log.hpp"

namespace mpix::entry {
namespace {

using ElfAddress = ElfW(Addr);

// The datatypes that MPI-IO makes can reach the user, so those calls must still be seen.
bool stays_in_base(std::string_view name) {
  if (name.starts_with("PMPI_Type_")) return false;
  return name.starts_with("PMPI") || name.starts_with("MPII_");
}

class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& object)
      : bias_(object.dlpi_addr), segments_(object.dlpi_phdr, object.dlpi_phnum) {}

  bool holds(ElfAddress address) const {
    return std::any_of(segments_.begin(), segments_.end(), [&](const auto& segment) {
      return segment.p_type == PT_LOAD && address - bias_ - segment.p_vaddr < segment.p_memsz;
    });
  }

  void bind_imports_to_itself() const {
    protect_imports(PROT_READ | PROT_WRITE);
    bind(relocations(DT_RELA, DT_RELASZ));
    bind(relocations(DT_JMPREL, DT_PLTRELSZ));
    protect_imports(PROT_READ);
  }

 private:
  const ElfW(Phdr) * segment(ElfW(Word) type) const {
    const auto found = std::ranges::find(segments_, type, &ElfW(Phdr)::p_type);
    return found != segments_.end() ? &*found : nullptr;
  }

  // The loader has added the bias to those entries that are addresses.
  ElfAddress dynamic_entry(ElfW(Sxword) tag) const {
    const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(bias_ + segment(PT_DYNAMIC)->p_vaddr);
    while (entry->d_tag != tag && entry->d_tag != DT_NULL) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  std::span<const ElfW(Rela)> relocations(ElfW(Sxword) start, ElfW(Sxword) bytes) const {
    return {reinterpret_cast<const ElfW(Rela)*>(dynamic_entry(start)),
            dynamic_entry(bytes) / sizeof(ElfW(Rela))};
  }

  void bind(std::span<const ElfW(Rela)> relocations) const {
    const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(dynamic_entry(DT_SYMTAB));
    const auto* names = reinterpret_cast<const char*>(dynamic_entry(DT_STRTAB));
    for (const auto& relocation : relocations) {
      const auto& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      if (stays_in_base(names + symbol.st_name))
        *reinterpret_cast<ElfAddress*>(bias_ + relocation.r_offset) = bias_ + symbol.st_value;
    }
  }

  // The same pages as the loader has made read-only.
  void protect_imports(int protection) const {
    const auto* read_only = segment(PT_GNU_RELRO);
    if (read_only == nullptr) return;
    const ElfAddress page_mask = ~static_cast<ElfAddress>(getpagesize() - 1);
    const ElfAddress start = (bias_ + read_only->p_vaddr) & page_mask;
    const ElfAddress end = (bias_ + read_only->p_vaddr + read_only->p_memsz) & page_mask;
    if (mprotect(reinterpret_cast<void*>(start), end - start, protection) == 0) return;
    warn(fmt::format("fatal error: cannot change the base's table of imports: mprotect: {}",
                     std::strerror(errno)));
    std::_Exit(EXIT_FAILURE);
  }

  ElfAddress bias_;
  std::span<const ElfW(Phdr)> segments_;
};

void check_abi(const char* path) {
  void* base = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (base == nullptr || abi::is_abi_of(base)) return;
  warn(fmt::format(
      "fatal error: the base MPI library ({}) does not have {}, which libmpix_endpoints was built "
      "for: link the program with the base of that build, or build the library on this one",
      path, abi::name));
  std::_Exit(EXIT_FAILURE);
}

[[gnu::constructor]] void prepare_base() {
  if (const char* path = net::path_of_base()) check_abi(path);
  auto in_base = reinterpret_cast<ElfAddress>(dlsym(RTLD_NEXT, "PMPI_Send"));
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* address) {
        const LoadedObject object(*info);
        if (!object.holds(*static_cast<ElfAddress*>(address))) return 0;
        object.bind_imports_to_itself();
        return 1;
      },
      &in_base);
}

}  // namespace
}  // namespace mpix::entry
