// The error classes, codes and strings that one rank of mpix-run has added.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "core/error.hpp"

namespace mpix::core {

// Ranks that add the same things in the same order get the same values, as processes do. A value
// that was not added, or is of the wrong kind, throws MPI_ERR_ARG.
class AddedErrors {
 public:
  int add_class();
  int add_code(int error_class);
  void set_string(int code, const std::string& string);

  void remove_class(int error_class);
  void remove_code(int code);
  void remove_string(int code);

  int class_of(int code);
  std::string string_of(int code);

  // The attribute MPI_LASTUSEDCODE, which users read through its address.
  const int& last_used() const { return last_used_; }

 private:
  struct Entry {
    int error_class;
    std::optional<std::string> string;
  };

  int add(std::optional<int> error_class);
  Entry& find(int code);
  void remove(int code);

  std::mutex mutex_;
  std::map<int, Entry> entries_;
  int last_used_ = MPI_ERR_LASTCODE;
};

}  // namespace mpix::core
