// The route for calls whose first parameter is a file.
#pragma once

#include "core/communicator/binding.hpp"
#include "core/file/file.hpp"
#include "mpix/entry/entry.hpp"

namespace mpix::entry {

using core::File;

// That of MPI_FILE_NULL, which new files inherit. A rank of mpix-run has its own.
core::ErrorHandler::Pointer default_file_handler();
// In a catch block: passes the exception to the file's error handler, or with no file to the
// default one, and returns the code.
[[gnu::cold]] int report_file_exception(const char* call, const File* file) noexcept;

// Under mpix-run no file is the base's. Nor is MPI_FILE_NULL, which some of the base's calls
// accept.
inline bool is_file_of_base(MPI_File handle) {
  return !abi::File::is_ours(handle) && handle != MPI_FILE_NULL &&
         core::binding.launched == nullptr;
}

// Throws MPI_ERR_FILE.
File& our_file(MPI_File handle);

// For `void body(File&, parameters...)`, which throws its errors.
template <auto body>
struct OnFile {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, const Base& base, MPI_File handle,
                                          Arguments... arguments) {
    if (is_file_of_base(handle)) return base(handle, arguments...);
    File* file = nullptr;
    try {
      file = &our_file(handle);
      body(*file, arguments...);
      return MPI_SUCCESS;
    } catch (...) {
      return report_file_exception(call.name, file);
    }
  }
};

}  // namespace mpix::entry
