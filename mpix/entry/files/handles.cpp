// File handles: finding their objects, and their error handlers.
#include <map>
#include <mutex>

#include "mpix/entry/files/on_file.hpp"

namespace mpix::entry {
namespace {

using core::ErrorHandler;

// The handlers that ranks of mpix-run have set on MPI_FILE_NULL.
struct RankDefaults {
  std::mutex mutex;
  std::map<const core::LaunchedRank*, ErrorHandler::Pointer> by_rank;
};

RankDefaults& rank_defaults() {
  static auto* const instance = new RankDefaults;
  return *instance;
}

ErrorHandler::Pointer handler_of(const File* file) {
  return file != nullptr ? file->communicator().error_handler() : default_file_handler();
}

void set_errhandler(File* file, MPI_Errhandler handle) {
  ErrorHandler::Pointer handler = ErrorHandler::from(handle, ErrorHandler::Kind::file);
  if (file != nullptr) return file->communicator().set_error_handler(std::move(handler));
  const std::lock_guard lock(rank_defaults().mutex);
  if (rank_defaults().by_rank.empty())
    core::runtime().at_finalize([] { rank_defaults().by_rank.clear(); });
  rank_defaults().by_rank[core::binding.launched].swap(handler);
}

void get_errhandler(File* file, MPI_Errhandler* handle) {
  MPI_Errhandler& result = required(handle, "errhandler");
  result = handler_of(file)->hand_out();
}

void call_errhandler(File* file, int code) {
  handler_of(file)->call(file != nullptr ? file->handle() : MPI_FILE_NULL, code);
}

// For `void body(File*, parameter)`, where null stands for MPI_FILE_NULL. Outside mpix-run,
// the base keeps that one's handler, since the base's files inherit it too.
template <auto body>
constexpr auto on_file_or_null = [](Forward base, MPI_File handle, auto argument) -> int {
  if (!abi::File::is_ours(handle) && core::binding.launched == nullptr) return base();
  File* file = nullptr;
  try {
    if (handle != MPI_FILE_NULL) file = &our_file(handle);
    body(file, argument);
    return MPI_SUCCESS;
  } catch (...) {
    return report_file_exception(base.call().name, file);
  }
};

}  // namespace

ErrorHandler::Pointer default_file_handler() {
  MPI_Errhandler handle = MPI_ERRORS_RETURN;
  if (core::binding.launched != nullptr) {
    const std::lock_guard lock(rank_defaults().mutex);
    const auto found = rank_defaults().by_rank.find(core::binding.launched);
    if (found != rank_defaults().by_rank.end()) return found->second;
  } else if (core::Runtime::running()) {
    MPIX_BASE(File_get_errhandler)(MPI_FILE_NULL, &handle);
  }
  return std::make_shared<ErrorHandler>(handle);
}

int report_file_exception(const char* call, const File* file) noexcept {
  return report_exception(call, file != nullptr ? file->handle() : MPI_FILE_NULL,
                          *handler_of(file));
}

File& our_file(MPI_File handle) {
  File* file = core::file_handles.find(handle);
  if (file != nullptr) [[likely]]
    return *file;
  if (handle == MPI_FILE_NULL) core::fail(MPI_ERR_FILE, "the file is MPI_FILE_NULL");
  core::fail(MPI_ERR_FILE, "the file {:#x} has been closed, or never existed",
             abi::number_of(handle));
}

MPIX_ENTRY(File_set_errhandler, 2, Custom<on_file_or_null<set_errhandler>>)
MPIX_ENTRY(File_get_errhandler, 2, Custom<on_file_or_null<get_errhandler>>)
MPIX_ENTRY(File_call_errhandler, 2, Custom<on_file_or_null<call_errhandler>>)

}  // namespace mpix::entry
