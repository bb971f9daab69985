// A rank's program and libraries: what the loader keeps for a process.
#pragma once

#include <list>
#include <mutex>

#include "mpix/tools/launcher/loader/library.hpp"

namespace mpix::launcher {

// Failures throw std::runtime_error, with a message for the user. Any thread may call.
class Namespace {
 public:
  // Finds the files, and loads only those that the ranks share.
  Namespace(const std::string& program, const std::vector<std::string>& preloads);

  const std::list<Library>& libraries() const { return libraries_; }

  // Loads the copies, but runs none of their constructors.
  void load();
  void run_constructors(const Arguments& arguments);
  // Of all libraries, or of those whose file name starts like that.
  void run_destructors(std::string_view prefix = {});

  // As dlopen, dlclose and dlsym. `caller` is an address in the calling library.
  void* open(const char* name, int flags, const void* caller);
  // Returns false for a handle that is not from open().
  bool close(void* handle);
  void* find(const char* symbol, const void* caller = nullptr);
  // What open() returns for no name.
  bool is_program(const void* handle) const { return handle == program_->handle.get(); }

  const char* file_of(const void* address);

  // In the child of a fork, where the threads that held them are gone.
  void reset_locks();

 private:
  std::vector<Library*> plan(const std::vector<std::string>& names, const SearchPath& search);
  Library* known(const std::string& name, const SearchPath& search, std::string& path);
  Library* resolve(const std::string& name, const SearchPath& search);
  void forget_unloaded();
  Handle load_in_scope(const std::vector<Library*>& order, int flags);
  void construct(Library& library);
  void unload_unused();
  Library& library_at(const void* address);

  // Held while constructors run, which may open more.
  std::recursive_mutex mutex_;
  std::list<Library> libraries_;
  Library* program_ = nullptr;
  Library* rank_libc_ = nullptr;
  std::vector<Library*> global_;  // in order
  Handle global_scope_;
  std::vector<Library*> constructed_;  // in order
  Arguments arguments_;
};

}  // namespace mpix::launcher
