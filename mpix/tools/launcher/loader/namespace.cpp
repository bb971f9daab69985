// Decides which file each name leads to, and has the loader bind the copies to one another.
#include "mpix/tools/launcher/loader/namespace.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "mpix/tools/launcher/loader/copy.hpp"
#include "mpix/tools/launcher/loader/debugger.hpp"
#include "mpix/tools/launcher/loader/sharing.hpp"

namespace mpix::launcher {
namespace {

// Guards what the loader's parts keep for the whole process. No rank's code runs under it.
std::mutex process_mutex;

template <class Value>
bool contains(const std::vector<Value>& values, const Value& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

std::vector<Library*> joined(std::vector<Library*> first, const std::vector<Library*>& second) {
  for (Library* library : second) {
    if (!contains(first, library)) first.push_back(library);
  }
  return first;
}

// A process's order, with libmpix_rank ahead of all that it stands in for. The layer and the base
// come behind the program's own libraries, one of which may be a profiler.
std::vector<std::string> arrange(const std::vector<Library*>& order, const Library& rank_libc) {
  std::vector<std::string> ahead, behind = {rank_libc.loader_name};
  const ProcessLibraries& process = process_libraries();
  behind.insert(behind.end(), process.before_libc.begin(), process.before_libc.end());
  bool past_libc = false;
  for (const Library* library : order) {
    if (library == &rank_libc) continue;
    past_libc = past_libc || library->path.ends_with(LIBC_SO);
    const bool early = library->is_private() && !past_libc && !library->file->defines("PMPI_Init");
    (early ? ahead : behind).push_back(library->loader_name);
  }
  ahead.insert(ahead.begin() + (ahead.empty() ? 0 : 1), process.first.begin(), process.first.end());
  ahead.insert(ahead.end(), behind.begin(), behind.end());
  return ahead;
}

// Puts the loader's message in terms of the original files.
std::string explain(std::string message, const std::vector<Library*>& order) {
  for (const Library* library : order) {
    const std::string& name = library->loader_name;
    for (std::size_t at = 0; (at = message.find(name, at)) != std::string::npos;
         at += library->path.size())
      message.replace(at, name.size(), library->path);
  }
  if (message.find("static TLS") != std::string::npos) {
    message +=
        ", which each rank's copy needs. Compile it without -ftls-model=initial-exec, load it with "
        "mpix-run --preload, or share it by naming it in MPIX_SHARED_LIBRARIES";
  } else if (message.find("failed to map segment") != std::string::npos) {
    message += mapping_advice;
  }
  return message;
}

}  // namespace

Namespace::Namespace(const std::string& program, const std::vector<std::string>& preloads) {
  const std::lock_guard lock(process_mutex);
  std::vector<std::string> names = {std::filesystem::canonical(program)};
  const SearchPath search(names.front(), ElfFile::at(program), {});
  names.insert(names.end(), preloads.begin(), preloads.end());
  names.push_back(process_libraries().rank_libc);
  std::vector<Library*> roots = plan(names, search);
  program_ = roots.front();
  rank_libc_ = roots.back();
  // Its own needs must not bring the C library forward.
  roots.pop_back();
  global_ = joined(with_needs(roots), with_needs({rank_libc_}));
  for (Library* library : global_) library->stays = true;
}

// Sets `path` if it had to search.
Library* Namespace::known(const std::string& name, const SearchPath& search, std::string& path) {
  const bool is_path = name.find('/') != std::string::npos;
  for (Library& library : libraries_) {
    if (!is_path && contains(library.names, name)) return &library;
  }
  Handle shared = is_path ? nullptr : already_shared(name);
  if (!shared) {
    path = search.find(name);
    const ElfFile* file = &ElfFile::at(path);
    for (Library& library : libraries_) {
      if (library.file == file) return &library;
    }
    shared = already_shared(path);
    if (!shared) return nullptr;
  }
  for (Library& library : libraries_) {
    if (library.handle == shared) return &library;
  }
  Library& library = libraries_.emplace_back();
  library.path = library.loader_name = shown_name(shared);
  library.handle = shared;
  library.stays = true;
  return &library;
}

// Returns null if it has loaded a shared library.
Library* Namespace::resolve(const std::string& name, const SearchPath& search) {
  std::string path;
  Library* library = known(name, search, path);
  if (library == nullptr) {
    const ElfFile& file = ElfFile::at(path);
    const bool is_program = libraries_.empty();
    if (!is_program && is_to_be_shared(path, file) && !find_loaded(path)) {
      load_shared(path, search);
      return nullptr;
    }
    library = &libraries_.emplace_back();
    library->path = path;
    library->file = &file;
    library->search = SearchPath(path, file, is_program ? SearchPath() : search);
    library->names = {file.text(DT_SONAME)};
  }
  if (!contains(library->names, name)) library->names.push_back(name);
  return library;
}

void Namespace::forget_unloaded() {
  libraries_.remove_if([](const Library& library) { return !library.handle; });
  if (program_ == nullptr) libraries_.clear();
}

// Adds the named libraries and all that they need, and returns the named ones. What a shared
// library needs is shared too, so loading one starts the plan again.
std::vector<Library*> Namespace::plan(const std::vector<std::string>& names,
                                      const SearchPath& search) {
  for (;; forget_unloaded()) {
    std::vector<Library*> roots;
    const auto add = [&](const std::vector<std::string>& wanted, const SearchPath& from,
                         std::vector<Library*>& found) {
      return std::all_of(wanted.begin(), wanted.end(), [&](const std::string& name) {
        return found.emplace_back(resolve(name, from)) != nullptr;
      });
    };
    bool complete = add(names, search, roots);
    for (auto each = libraries_.begin(); complete && each != libraries_.end(); ++each) {
      if (!each->handle) complete = add(each->file->needed(), each->search, each->needs);
    }
    if (complete) return roots;
  }
}

// Copies those that are not yet loaded, which then bind to the libraries in that order.
Handle Namespace::load_in_scope(const std::vector<Library*>& order, int flags) {
  std::map<Library*, Copy> copies;
  for (Library* library : order) {
    if (library->handle) continue;
    library->loader_name = copies.try_emplace(library, *library->file).first->second.name();
  }
  for (auto& [library, copy] : copies) {
    const std::vector<std::string> names = library->file->needed();
    copy.write([&, &needs = library->needs](std::string_view name) {
      const auto found = std::find(names.begin(), names.end(), name);
      return found != names.end() ? needs[found - names.begin()]->loader_name : std::string(name);
    });
  }
  Handle scope;
  try {
    scope = open_scope(arrange(order, *rank_libc_), flags | RTLD_DEEPBIND);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(explain(error.what(), order));
  }
  std::map<Library*, Handle> handles;
  for (auto& [library, copy] : copies) {
    const Handle& handle = handles[library] = open_library(copy.name(), RTLD_LAZY | RTLD_NOLOAD);
    const link_map* map = nullptr;
    dlinfo(handle.get(), RTLD_DI_LINKMAP, &map);
    library->base = map->l_addr;
    copy.share_pages(map->l_addr);
    show_as(handle, *library->file);
  }
  for (auto& [library, handle] : handles) {
    library->scope = scope;
    library->handle = handle;
  }
  if (!copies.empty()) tell_debugger();
  return scope;
}

void Namespace::load() {
  const std::lock_guard lock(process_mutex);
  global_scope_ = load_in_scope(global_, RTLD_LAZY);
}

// A library's needs go first. As in a process, a constructor that runs at the start may wait for a
// thread that opens a library.
void Namespace::construct(Library& library) {
  std::unique_lock lock(mutex_);
  if (!library.is_private() || std::exchange(library.constructed, true)) return;
  lock.unlock();
  for (auto need = library.needs.rbegin(); need != library.needs.rend(); ++need) construct(**need);
  lock.lock();
  constructed_.push_back(&library);
  lock.unlock();
  library.run_constructors(arguments_);
}

void Namespace::run_constructors(const Arguments& arguments) {
  arguments_ = arguments;
  const std::vector<Library*> order = global_;
  for (auto each = order.rbegin(); each != order.rend(); ++each) construct(**each);
}

void Namespace::run_destructors(std::string_view prefix) {
  std::unique_lock lock(mutex_);
  const std::vector<Library*> order = constructed_;
  for (Library* library : order) library->stays = true;
  lock.unlock();
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    if (std::filesystem::path((*each)->path).filename().string().starts_with(prefix))
      (*each)->run_destructors();
  }
}

Library& Namespace::library_at(const void* address) {
  for (Library& library : libraries_) {
    if (library.holds(address)) return library;
  }
  return *program_;
}

void* Namespace::open(const char* name, int flags, const void* caller) {
  if (name == nullptr || *name == '\0') return program_->handle.get();
  const std::lock_guard lock(mutex_);
  Library* library = nullptr;
  try {
    const std::lock_guard process_lock(process_mutex);
    const SearchPath& search = library_at(caller).search;
    std::string path;
    library = (flags & RTLD_NOLOAD) != 0 ? known(name, search, path) : plan({name}, search).front();
    if (library == nullptr) return nullptr;
    const std::vector<Library*> own = with_needs({library});
    if (!library->handle) {
      load_in_scope((flags & RTLD_DEEPBIND) != 0 ? joined(own, global_) : joined(global_, own),
                    (flags & RTLD_NOW) != 0 ? RTLD_NOW : RTLD_LAZY);
    }
    if ((flags & RTLD_GLOBAL) != 0 && !contains(global_, library)) {
      global_scope_ = load_in_scope(joined(global_, own), RTLD_LAZY);
      global_ = joined(global_, own);
      // Any library may now bind to them, at any time.
      for (Library* each : own) each->stays = true;
    }
  } catch (...) {
    forget_unloaded();
    throw;
  }
  ++library->opened;
  library->stays = library->stays || (flags & RTLD_NODELETE) != 0;
  construct(*library);
  return library->handle.get();
}

bool Namespace::close(void* handle) {
  const std::lock_guard lock(mutex_);
  for (Library& library : libraries_) {
    if (library.handle.get() != handle) continue;
    if (library.opened > 0 && --library.opened == 0) unload_unused();
    return true;
  }
  return false;
}

void Namespace::unload_unused() {
  std::vector<Library*> used;
  for (Library& library : libraries_) {
    if (library.stays || library.opened > 0 ||
        (library.file->value(DT_FLAGS_1).value_or(0) & DF_1_NODELETE) != 0)
      used.push_back(&library);
  }
  used = with_needs(used);
  std::vector<Library*> unused;
  std::copy_if(constructed_.rbegin(), constructed_.rend(), std::back_inserter(unused),
               [&](Library* library) { return !contains(used, library); });
  // A destructor may close another library, which must not unload these under it.
  for (Library* library : unused) ++library->opened;
  for (Library* library : unused) library->run_destructors();
  std::erase_if(constructed_, [&](Library* library) { return contains(unused, library); });
  libraries_.remove_if([&](Library& library) { return contains(unused, &library); });
}

void* Namespace::find(const char* symbol, const void* caller) {
  const std::lock_guard lock(mutex_);
  if (void* address = dlsym(global_scope_.get(), symbol)) return address;
  const Library& library = library_at(caller);
  return contains(global_, const_cast<Library*>(&library)) ? nullptr
                                                           : dlsym(library.scope.get(), symbol);
}

const char* Namespace::file_of(const void* address) {
  const std::lock_guard lock(mutex_);
  const Library& library = library_at(address);
  return library.holds(address) ? library.path.c_str() : nullptr;
}

void Namespace::reset_locks() {
  new (&process_mutex) std::mutex;
  new (&mutex_) std::recursive_mutex;
}

}  // namespace mpix::launcher
