// Runs the constructors and destructors that a copy hides from the loader.
#include "mpix/tools/launcher/loader/library.hpp"

#include <algorithm>

namespace mpix::launcher {
namespace {

// The lone function first, then the array's.
std::vector<ElfW(Addr)> functions(const Library& library, int lone, int array, int size) {
  std::vector<ElfW(Addr)> result;
  if (const auto address = library.file->value(lone)) result.push_back(library.base + *address);
  if (const auto address = library.file->value(array)) {
    const auto* first = reinterpret_cast<const ElfW(Addr)*>(library.base + *address);
    result.insert(result.end(), first,
                  first + library.file->value(size).value_or(0) / sizeof *first);
  }
  return result;
}

}  // namespace

bool Library::holds(const void* address) const {
  if (!is_private() || !handle) return false;
  const ElfW(Addr) offset = reinterpret_cast<ElfW(Addr)>(address) - base;
  return std::any_of(file->segments().begin(), file->segments().end(), [&](const auto& segment) {
    return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
  });
}

void Library::run_constructors(const Arguments& arguments) const {
  for (const ElfW(Addr) address : functions(*this, DT_INIT, DT_INIT_ARRAY, DT_INIT_ARRAYSZ)) {
    reinterpret_cast<void (*)(int, char**, char**)>(address)(arguments.count, arguments.words,
                                                             arguments.environment);
  }
}

void Library::run_destructors() {
  const auto all = functions(*this, DT_FINI, DT_FINI_ARRAY, DT_FINI_ARRAYSZ);
  for (std::size_t begun = 0; (begun = ++destructors_begun) <= all.size();)
    reinterpret_cast<void (*)()>(all[all.size() - begun])();
}

std::vector<Library*> with_needs(std::vector<Library*> libraries) {
  std::vector<Library*> order;
  for (std::size_t next = 0; next < libraries.size(); ++next) {
    Library* library = libraries[next];
    if (std::find(order.begin(), order.end(), library) != order.end()) continue;
    order.push_back(library);
    libraries.insert(libraries.end(), library->needs.begin(), library->needs.end());
  }
  return order;
}

}  // namespace mpix::launcher
