// One endpoint's handle of a file that the ranks of a communicator have opened together.
#pragma once

#include <atomic>
#include <mutex>

#include "core/constructors/agreement.hpp"
#include "core/file/access.hpp"
#include "core/file/append_queue.hpp"
#include "core/file/io_thread.hpp"
#include "core/handle_table.hpp"
#include "core/window/counter.hpp"

namespace mpix::core {

// A function that takes a LocalError is collective: a rank whose arguments are wrong still takes
// part, and the call then fails on all ranks and changes nothing.
class File {
 public:
  // `info` is null, or one that no other thread changes.
  static File& open(Communicator& parent, std::string_view name, int amode, MPI_Info info,
                    ErrorHandler::Pointer handler, LocalError error);
  // Destroys the object, even if it throws.
  void close();

  MPI_File handle() const { return handle_; }
  int amode() const { return amode_; }
  bool has_mode(int bit) const { return (amode_ & bit) != 0; }
  // The file's own. It has the file's error handler, and keeps the endpoint alive.
  Communicator& communicator() const { return *communicator_; }
  const file::Storage& storage() const { return *storage_; }
  file::Modes modes() const;

  // `view` is null if there is an error.
  void set_view(std::shared_ptr<file::View> view, bool at_shared_pointer,
                const file::HintValues& hints, const LocalError& error);
  void set_hints(const file::HintValues& hints, const LocalError& error);
  void set_atomic(bool atomic);
  void set_size(std::int64_t bytes);
  void preallocate(std::int64_t bytes);
  void sync();

  // Both pointers count etypes.
  std::int64_t own_pointer() const;
  void seek(std::int64_t offset, int whence);
  std::int64_t shared_pointer() const { return shared_pointer_->load(); }
  void seek_shared(std::int64_t offset, int whence);

  void require_access(file::Direction direction) const;
  // Throws for a file that was opened with MPI_MODE_SEQUENTIAL.
  void require_random_access() const;

 private:
  friend class FileTransfers;
  struct ReleaseCommunicator {
    void operator()(Communicator* communicator) const { communicator->release(); }
  };

  File(Communicator& communicator, int amode);
  ~File();
  void open_together(const file::FileName& name, MPI_Info info, LocalError error);
  void join_ranks_of_process();
  static void abandon_all();

  // Waits for this rank's nonblocking accesses: the independent ones, or the collective ones.
  void finish_independent() const;
  void finish_collective() const;
  void finish_all() const;
  file::Hints hints_of_root(const file::HintValues& values, bool opening) const;
  void change_size(std::int64_t bytes, void (file::Storage::*change)(std::int64_t) const);
  std::int64_t target_of_seek(std::int64_t offset, int whence, std::int64_t pointer,
                              const file::View& view) const;

  std::unique_ptr<Communicator, ReleaseCommunicator> communicator_;
  int amode_;
  MPI_File handle_ = MPI_FILE_NULL;
  std::optional<file::Storage> storage_;
  std::string path_to_delete_;  // absolute, since the rank may change its directory
  std::unique_ptr<SharedCounter> shared_pointer_;
  // These two are one for the process.
  std::shared_ptr<file::AppendQueue> appends_;
  std::shared_ptr<const std::vector<int>> aggregators_;
  int index_among_aggregators_ = -1;

  mutable std::mutex mutex_;  // guards the next two
  file::Modes modes_;
  std::int64_t own_pointer_ = 0;

  std::atomic<int> independent_under_way_{0};
  // Nonblocking collective accesses run one after another, in the order of their tickets.
  std::atomic<std::uint64_t> tickets_{0};
  std::atomic<std::uint64_t> served_{0};
  Request* split_access_ = nullptr;
  file::Direction split_direction_{};
  file::IoThread io_thread_;
};

[[gnu::visibility("hidden")]] extern HandleTable<File, abi::File> file_handles;

}  // namespace mpix::core
