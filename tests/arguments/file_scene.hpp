// Good and bad arguments for the calls on files.
#pragma once

#include <mpi.h>

#include <optional>

#include "tests/arguments/calls.hpp"

struct Mistake;

// Those that the general rules do not find.
void add_file_mistakes(const Call& call, std::vector<Mistake>& all);

// A file that exists, and is open unless the call opens one.
class FileScene {
 public:
  FileScene(const Call& call, MPI_Comm comm);
  ~FileScene();
  FileScene(const FileScene&) = delete;
  FileScene& operator=(const FileScene&) = delete;

  // Nothing for a parameter that has no special meaning for files.
  std::optional<Word> good_argument(const Parameter& parameter);
  // Closes the file, and leaves the stale handle in its place.
  Word stale_argument(const Parameter& parameter);

 private:
  std::string name_;
  MPI_File file_ = MPI_FILE_NULL;
};
