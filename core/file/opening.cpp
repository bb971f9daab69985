// Opens and closes files.
#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <filesystem>

#include "core/communicator/sharing.hpp"
#include "core/constructors/construction.hpp"
#include "core/file/aggregators.hpp"
#include "core/file/consensus.hpp"
#include "core/file/file.hpp"
#include "net/base.hpp"

namespace mpix::core {

using namespace file;

constinit HandleTable<File, abi::File> file_handles;

namespace {

void check_amode(int amode) {
  constexpr int directions = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
  constexpr int creating = MPI_MODE_CREATE | MPI_MODE_EXCL;
  constexpr int known = directions | creating | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                        MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
  if ((amode & ~known) != 0) fail(MPI_ERR_AMODE, "the amode {} has bits that are no mode", amode);
  if (std::popcount(static_cast<unsigned>(amode & directions)) != 1) {
    fail(MPI_ERR_AMODE,
         "the amode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
  }
  if ((amode & MPI_MODE_RDONLY) != 0 && (amode & creating) != 0)
    fail(MPI_ERR_AMODE, "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL");
  if ((amode & MPI_MODE_RDWR) != 0 && (amode & MPI_MODE_SEQUENTIAL) != 0)
    fail(MPI_ERR_AMODE, "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL");
}

// The base knows how to ask each file system for a layout. It raises its failures on the program's
// handler, so it is given only a file that can be made. Returns whether it has made the file.
bool create_through_base(const std::filesystem::path& path, MPI_Info info) {
  if (path.native().find(':') != std::string::npos || access(path.c_str(), F_OK) == 0 ||
      errno != ENOENT || access((path.parent_path() / ".").c_str(), W_OK | X_OK) != 0) {
    return false;
  }
  // The call is collective on a communicator that all endpoints of the process share.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  MPI_File made = MPI_FILE_NULL;
  MPIX_BASE(File_open)
  (runtime().private_self(), path.c_str(), MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, info,
   &made);
  if (made == MPI_FILE_NULL) return false;
  MPIX_BASE(File_close)(&made);
  return true;
}

}  // namespace

File::File(Communicator& communicator, int amode)
    : communicator_(&communicator), amode_(amode), io_thread_(communicator.endpoint()) {}

File::~File() {
  if (handle_ != MPI_FILE_NULL) file_handles.remove(handle_);
}

File& File::open(Communicator& parent, std::string_view name, int amode, MPI_Info info,
                 ErrorHandler::Pointer handler, LocalError error) {
  if (parent.inter()) fail(MPI_ERR_COMM, "a file cannot be opened on an intercommunicator");
  static std::once_flag registered;
  std::call_once(registered, [] { runtime().at_finalize(abandon_all); });

  const auto destroy = [](File* file) { delete file; };
  std::unique_ptr<File, decltype(destroy)> file(new File(congruent(parent, {}), amode));
  file->open_together(FileName(name), info, std::move(error));
  file->communicator().set_error_handler(std::move(handler));
  file->communicator().owner = file->handle_;
  return *file.release();
}

// Rank 0 makes the file before the others open it.
void File::open_together(const FileName& name, MPI_Info info, LocalError error) {
  HintValues values;
  if (!error) {
    error = local_error_of([&] {
      check_amode(amode_);
      name.require_posix();
      values = values_in(info);
      modes_.view = std::make_shared<View>(0, byte_datatype(), byte_datatype(),
                                           Representation::native, false);
      handle_ = file_handles.add(this);
    });
  }
  const int flags = has_mode(MPI_MODE_RDWR)     ? O_RDWR
                    : has_mode(MPI_MODE_WRONLY) ? O_WRONLY
                                                : O_RDONLY;
  agree_on_value(communicator(), error, amode_, "amode", [&] {
    add_site_hints(values);
    int creating = has_mode(MPI_MODE_EXCL) ? O_CREAT | O_EXCL : O_CREAT;
    if (!has_mode(MPI_MODE_CREATE) ||
        (has_layout_hints(values) && create_through_base(name.path, info))) {
      creating = 0;
    }
    storage_.emplace(name, flags | creating);
    if (has_mode(MPI_MODE_DELETE_ON_CLOSE)) path_to_delete_ = std::filesystem::absolute(name.path);
  });
  modes_.hints = hints_of_root(values, true);
  join_ranks_of_process();

  error = local_error_of([&] {
    if (!storage_) storage_.emplace(name, flags);
    if (has_mode(MPI_MODE_APPEND)) own_pointer_ = storage_->size();
  });
  agree_now(communicator(), error);
  shared_pointer_ = SharedCounter::create(communicator());
  if (has_mode(MPI_MODE_APPEND))
    agree_now(communicator(), {}, no_range, [&](Range&) { shared_pointer_->store(own_pointer_); });
}

void File::join_ranks_of_process() {
  const Roster& roster = *communicator().membership().local;
  const auto choose = [&] {
    std::vector<net::Process> nodes;
    nodes.reserve(roster.size());
    roster.for_each_stretch([&](const Roster::Stretch& stretch) {
      nodes.insert(nodes.end(), stretch.count, stretch.card.node);
    });
    return std::make_shared<const std::vector<int>>(choose_aggregators(nodes, modes_.hints));
  };
  const Context context = communicator().context();
  const int ranks = roster.count_in_process();
  appends_ =
      share_in_process<AppendQueue>(context, ranks, [] { return std::make_shared<AppendQueue>(); });
  aggregators_ = share_in_process<const std::vector<int>>(context, ranks, choose);
  modes_.hints.aggregators = static_cast<int>(aggregators_->size());
  const auto own = std::find(aggregators_->begin(), aggregators_->end(), communicator().rank());
  if (own != aggregators_->end())
    index_among_aggregators_ = static_cast<int>(own - aggregators_->begin());
}

void File::close() {
  finish_all();
  // The failure of a split collective access whose end was left out must not go unreported.
  LocalError error = local_error_of([&] {
    if (split_access_ == nullptr) return;
    wait(*split_access_);
    finish(*split_access_);
  });
  if (const LocalError closing = local_error_of([&] { storage_->close(); })) error = closing;
  if (const LocalError freeing = local_error_of([&] { shared_pointer_->free(); })) error = freeing;
  error = local_error_of([&] {
    agree_now(communicator(), error, no_range, [&](Range&) {
      if (!path_to_delete_.empty()) remove_file(path_to_delete_);
    });
  });
  delete this;
  if (error) throw Error(*error);
}

// At finalize, for the files that the program has left open. One that has a collective access under
// way is left as it is, since its task still refers to it.
void File::abandon_all() {
  file_handles.for_each([](File& file) {
    file.finish_independent();
    file.io_thread_.stop();
    if (file.served_ == file.tickets_) delete &file;
  });
}

}  // namespace mpix::core
