// Numbers a rank's added errors, and keeps their classes and strings.
#include "core/models/added_errors.hpp"

#include <algorithm>
#include <climits>

namespace mpix::core {

int AddedErrors::add(std::optional<int> error_class) {
  if (last_used_ > INT_MAX - abi::added_error_step)
    fail(MPI_ERR_OTHER, "this rank has run out of error codes");
  const int value = entries_.empty() ? abi::first_added_error : last_used_ + abi::added_error_step;
  entries_[value] = {error_class.value_or(value), {}};
  return last_used_ = value;
}

AddedErrors::Entry& AddedErrors::find(int code) {
  const auto found = entries_.find(code);
  if (found == entries_.end())
    fail(MPI_ERR_ARG, "{:#x} is no error class or code that this rank has added", code);
  return found->second;
}

void AddedErrors::remove(int code) {
  if (find(code).string) fail(MPI_ERR_ARG, "remove the string of {:#x} first", code);
  entries_.erase(code);
  last_used_ = entries_.empty() ? MPI_ERR_LASTCODE : entries_.rbegin()->first;
}

int AddedErrors::add_class() {
  const std::lock_guard lock(mutex_);
  return add({});
}

int AddedErrors::add_code(int error_class) {
  const std::lock_guard lock(mutex_);
  const bool predefined = error_class > 0 && Error(error_class).error_class() == error_class;
  if (!predefined && find(error_class).error_class != error_class)
    fail(MPI_ERR_ARG, "{:#x} is an error code, not a class", error_class);
  return add(error_class);
}

void AddedErrors::set_string(int code, const std::string& string) {
  const std::lock_guard lock(mutex_);
  find(code).string = string.substr(0, MPI_MAX_ERROR_STRING - 1);
}

void AddedErrors::remove_class(int error_class) {
  const std::lock_guard lock(mutex_);
  const auto is_member = [&](const auto& each) { return each.second.error_class == error_class; };
  if (std::ranges::count_if(entries_, is_member) != 1)
    fail(MPI_ERR_ARG, "{:#x} is no added error class, or still has codes", error_class);
  remove(error_class);
}

void AddedErrors::remove_code(int code) {
  const std::lock_guard lock(mutex_);
  if (find(code).error_class == code) fail(MPI_ERR_ARG, "{:#x} is an error class", code);
  remove(code);
}

void AddedErrors::remove_string(int code) {
  const std::lock_guard lock(mutex_);
  if (!find(code).string) fail(MPI_ERR_ARG, "the error code {:#x} has no string", code);
  find(code).string.reset();
}

int AddedErrors::class_of(int code) {
  const std::lock_guard lock(mutex_);
  return find(code).error_class;
}

std::string AddedErrors::string_of(int code) {
  const std::lock_guard lock(mutex_);
  return find(code).string.value_or("");
}

}  // namespace mpix::core
