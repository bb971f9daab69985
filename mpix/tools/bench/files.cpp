// The workloads on files. They make their file in TMPDIR, or else in /tmp.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "mpix/tools/bench/bytes.hpp"
#include "mpix/tools/bench/workloads.hpp"

namespace mpix::bench {
namespace {

using Word = std::uint64_t;
constexpr int block_bytes = 64;

// A new file that goes when it is closed. Any failure on it ends the job.
std::shared_ptr<MPI_File> open_file(const Rank& rank) {
  std::string name = std::filesystem::temp_directory_path() / "mpix-bench-XXXXXX";
  if (rank.rank == 0) close(mkstemp(name.data()));
  int length = static_cast<int>(name.size());
  MPI_Bcast(&length, 1, MPI_INT, 0, rank.comm);
  name.resize(length);
  MPI_Bcast(name.data(), length, MPI_CHAR, 0, rank.comm);
  std::shared_ptr<MPI_File> file(new MPI_File, [](MPI_File* opened) {
    MPI_File_close(opened);
    delete opened;
  });
  if (MPI_File_open(rank.comm, name.c_str(), MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                    MPI_INFO_NULL, file.get()) != MPI_SUCCESS) {
    throw std::runtime_error("cannot open " + name +
                             ": set TMPDIR to a folder that all ranks share");
  }
  MPI_File_set_errhandler(*file, MPI_ERRORS_ARE_FATAL);
  return file;
}

// Each round fills the buffer, writes it, reads it into another, and checks all of that.
template <class Write, class Read>
Loop write_and_read(const Rank& rank, const std::shared_ptr<MPI_File>& file, MPI_Offset offset,
                    std::size_t size, Write write, Read read) {
  return {[=, out = Bytes(size), in = Bytes(size), stamp = Stamp(rank.rank)]() mutable {
            out.write(++stamp);
            write(*file, offset, out.data(), out.size(), MPI_BYTE, MPI_STATUS_IGNORE);
            read(*file, offset, in.data(), in.size(), MPI_BYTE, MPI_STATUS_IGNORE);
            verify(in.read(stamp));
          },
          2};
}

Loop contiguous(const Rank& rank, std::size_t size) {
  return write_and_read(rank, open_file(rank), rank.rank * static_cast<MPI_Offset>(size), size,
                        MPI_File_write_at, MPI_File_read_at);
}

Loop striped(const Rank& rank, std::size_t size) {
  const auto file = open_file(rank);
  MPI_Datatype blocks = MPI_DATATYPE_NULL;
  const int count = static_cast<int>((size + block_bytes - 1) / block_bytes);
  MPI_Type_vector(count, block_bytes, rank.size * block_bytes, MPI_BYTE, &blocks);
  MPI_Type_commit(&blocks);
  MPI_File_set_view(*file, MPI_Offset{rank.rank} * block_bytes, MPI_BYTE, blocks, "native",
                    MPI_INFO_NULL);
  MPI_Type_free(&blocks);
  return write_and_read(rank, file, 0, size, MPI_File_write_at_all, MPI_File_read_at_all);
}

// Appends records, and at its end checks that each rank's are all there, whole and in order.
class Log {
 public:
  explicit Log(const Rank& rank) : rank_(rank), file_(open_file(rank)) {}
  Log(const Log&) = delete;
  ~Log() {
    MPI_File_sync(*file_);
    MPI_Barrier(rank_.comm);
    MPI_File_sync(*file_);
    MPI_Offset bytes = 0;
    MPI_File_get_size(*file_, &bytes);
    verify(bytes == written_ * rank_.size * block_bytes);
    std::vector<Record> records(written_);
    const int count = static_cast<int>(written_ * block_bytes);
    MPI_Offset found = 0;
    for (MPI_Offset offset = 0; offset < bytes; offset += count) {
      MPI_File_read_at(*file_, offset, records.data(), count, MPI_BYTE, MPI_STATUS_IGNORE);
      for (const Record& each : records) {
        if (each[0] % rank_.size == Word(rank_.rank)) verify(each == record(found++));
      }
    }
    verify(found == written_);
  }

  void append() {
    MPI_File_write_shared(*file_, record(written_++).data(), block_bytes, MPI_BYTE,
                          MPI_STATUS_IGNORE);
  }

 private:
  using Record = std::array<Word, block_bytes / sizeof(Word)>;

  Record record(MPI_Offset number) const {
    Record result;
    result.fill(number * rank_.size + rank_.rank);
    return result;
  }

  Rank rank_;
  std::shared_ptr<MPI_File> file_;
  MPI_Offset written_ = 0;
};

Loop shared(const Rank& rank, std::size_t /*size*/) {
  return {[log = std::make_shared<Log>(rank)] { log->append(); }};
}

}  // namespace

std::vector<Timed> file_workloads() {
  return {
      {{"file", "One write_at or read_at of a rank's own N bytes of a file in TMPDIR"}, contiguous},
      {{"file-striped", "Their _all forms, 1 MiB a rank, in views that interleave 64-byte blocks",
        false},
       [](const Rank& rank, std::size_t /*size*/) { return striped(rank, 1 << 20); }},
      {{"file-shared", "One write_shared of 64 bytes, by all ranks at once", false}, shared},
  };
}

}  // namespace mpix::bench
