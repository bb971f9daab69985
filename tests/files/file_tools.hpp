// What the tests of files have in common.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "tests/behaviour/communicator_tools.hpp"

namespace tools {

using Hints = std::map<std::string, std::string>;

inline constexpr int create_mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
inline constexpr MPI_Offset int_bytes = sizeof(int);

inline Info info_with(const Hints& hints) {
  Info info = make<Info>(MPI_Info_create);
  for (const auto& [key, value] : hints) EXPECT_MPI(MPI_Info_set(info, key.c_str(), value.c_str()));
  return info;
}

template <class Constructor, class... Arguments>
Type make_type(Constructor constructor, Arguments&&... arguments) {
  Type type = make<Type>(constructor, arguments...);
  EXPECT_MPI(MPI_Type_commit(type.out()));
  return type;
}

// The offset that a query writes through its last parameter.
template <class Query, class... Arguments>
MPI_Offset ask_offset(Query query, Arguments&&... arguments) {
  MPI_Offset answer = -99;
  EXPECT_MPI(query(arguments..., &answer));
  return answer;
}

inline int count_in(const MPI_Status& status, MPI_Datatype type = MPI_INT) {
  return ask(MPI_Get_count, &status, type);
}

// A path in a folder that the ranks share, and that goes with all in it. Everything is collective.
class TestPath {
 public:
  explicit TestPath(MPI_Comm comm) : comm_(comm), folder_(testing::TempDir() + "mpix-file-XXXXXX") {
    if (at_root()) EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    EXPECT_MPI(MPI_Bcast(folder_.data(), static_cast<int>(folder_.size()), MPI_CHAR, 0, comm));
  }
  ~TestPath() {
    MPI_Barrier(comm_);
    if (at_root()) std::filesystem::remove_all(folder_);
  }
  TestPath(const TestPath&) = delete;

  const std::string& folder() const { return folder_; }
  std::string name() const { return folder_ + "/data"; }

  // These two go past MPI.
  template <class Value>
  void fill(const std::vector<Value>& values) const {
    MPI_Barrier(comm_);
    if (at_root()) {
      // Some file systems flush a file that has been truncated, which is slow.
      std::filesystem::remove(name());
      std::ofstream(name()).write(reinterpret_cast<const char*>(values.data()),
                                  values.size() * sizeof(Value));
    }
    MPI_Barrier(comm_);
  }
  template <class Value = int>
  std::vector<Value> contents() const {
    MPI_Barrier(comm_);
    std::vector<Value> values(std::filesystem::file_size(name()) / sizeof(Value));
    std::ifstream(name()).read(reinterpret_cast<char*>(values.data()),
                               values.size() * sizeof(Value));
    MPI_Barrier(comm_);
    return values;
  }

 private:
  bool at_root() const { return ask(MPI_Comm_rank, comm_) == 0; }

  MPI_Comm comm_;
  std::string folder_;
};

class File {
 public:
  File(MPI_Comm comm, const std::string& name, int amode = create_mode, const Hints& hints = {}) {
    EXPECT_MPI(MPI_File_open(comm, name.c_str(), amode, info_with(hints), &handle_));
  }
  ~File() {
    if (handle_ != MPI_FILE_NULL) EXPECT_MPI(MPI_File_close(&handle_));
  }
  File(const File&) = delete;

  MPI_File* out() { return &handle_; }
  operator MPI_File() const { return handle_; }

  void view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
            const char* representation = "native") const {
    EXPECT_MPI(
        MPI_File_set_view(handle_, displacement, etype, filetype, representation, MPI_INFO_NULL));
  }
  // The rank sees every `size`th int, from its own number on.
  void deal_ints(int rank, int size) const {
    view(rank * int_bytes, MPI_INT,
         make_type(MPI_Type_create_resized, MPI_INT, 0, size * int_bytes));
  }

 private:
  MPI_File handle_ = MPI_FILE_NULL;
};

inline testing::AssertionResult mentions(int code, const std::string& text) {
  const std::string message = harness::error_string(code);
  return testing::AssertionResult(message.find(text) != std::string::npos) << message;
}

}  // namespace tools
