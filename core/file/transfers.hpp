// Reads and writes in all their forms.
#pragma once

#include "core/file/file.hpp"
#include "core/file/two_phase.hpp"

namespace mpix::core {

enum class Positioning : std::uint8_t { explicit_offset, own_pointer, shared_pointer };

struct FileTransfer {
  file::Direction direction;
  Positioning positioning;
  bool collective;          // at the shared pointer, that means in the order of ranks
  std::int64_t offset = 0;  // in etypes
  Buffer memory{};
  LocalError error{};  // of the arguments; the other ranks of a collective access hear of it
};

class FileTransfers {
 public:
  explicit FileTransfers(File& file) : file_(file) {}

  Outcome perform(FileTransfer& transfer);
  // The file pointer has moved when this returns.
  Request& start(FileTransfer& transfer);
  // The two halves of a split collective access.
  void begin(FileTransfer& transfer);
  void end(file::Direction direction, MPI_Status* status);

 private:
  class Turn;
  class UnderWay;

  bool append_briefly(const FileTransfer& transfer);
  file::Access place(FileTransfer& transfer);
  std::int64_t bytes_in_file(const FileTransfer& transfer, const file::View& view) const;
  std::int64_t offset_in_order(std::int64_t etypes, const LocalError& error);
  static file::Participant participant(const File& file, file::IoThread* io_thread);
  static Task independently(File& file, file::Access access, bool at_once, Outcome& outcome);
  static Task collectively(File& file, file::Access access, LocalError error, Outcome& outcome);

  File& file_;
};

}  // namespace mpix::core
