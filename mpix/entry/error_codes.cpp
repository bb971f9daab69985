// Error classes and codes: the layer's own, those that a rank of mpix-run adds, and the base's.
#include <functional>
#include <mutex>

#include "core/models/launched_model.hpp"
#include "mpix/entry/entry.hpp"

namespace mpix::entry {
namespace {

using core::AddedErrors;

// The base does not lock its tables of added errors. An error handler that it calls may come here.
int one_at_a_time(Forward base) {
  static std::recursive_mutex mutex;
  const std::lock_guard lock(mutex);
  return base();
}

bool added_by_rank(int code) {
  return code > abi::last_predefined_error && core::binding.launched != nullptr;
}

int error_class(Forward base, int code, int* result) {
  const auto ours = added_by_rank(code) ? core::binding.launched->errors.class_of(code)
                                        : core::class_of_code(code);
  if (!ours) return base();
  required(result, "errorclass") = *ours;
  return MPI_SUCCESS;
}

int error_string(Forward base, int code, char* string, int* length) {
  const auto ours = added_by_rank(code) ? core::binding.launched->errors.string_of(code)
                                        : core::string_of_code(code);
  if (!ours) return code > MPI_ERR_LASTCODE ? one_at_a_time(base) : base();
  std::copy_n(ours->c_str(), ours->size() + 1, &required(string, "string"));
  required(length, "resultlen") = static_cast<int>(ours->size());
  return MPI_SUCCESS;
}

void add_class(AddedErrors& errors, int* result) {
  int& error_class = required(result, "errorclass");
  error_class = errors.add_class();
}

void add_code(AddedErrors& errors, int error_class, int* result) {
  int& code = required(result, "errorcode");
  code = errors.add_code(error_class);
}

void add_string(AddedErrors& errors, int code, const char* string) {
  errors.set_string(code, &required(string, "string"));
}

template <auto change, class... Arguments>
int change_errors(Forward base, Arguments... arguments) {
  if (core::binding.launched == nullptr) return one_at_a_time(base);
  std::invoke(change, core::binding.launched->errors, arguments...);
  return MPI_SUCCESS;
}

}  // namespace

MPIX_ENTRY(Error_class, 2, Custom<error_class>)
MPIX_ENTRY(Error_string, 3, Custom<error_string>)
MPIX_ENTRY(Add_error_class, 1, Custom<change_errors<add_class, int*>>)
MPIX_ENTRY(Add_error_code, 2, Custom<change_errors<add_code, int, int*>>)
MPIX_ENTRY(Add_error_string, 2, Custom<change_errors<add_string, int, const char*>>)
MPIX_ENTRY(Remove_error_class, 1, Custom<change_errors<&AddedErrors::remove_class, int>>)
MPIX_ENTRY(Remove_error_code, 1, Custom<change_errors<&AddedErrors::remove_code, int>>)
MPIX_ENTRY(Remove_error_string, 1, Custom<change_errors<&AddedErrors::remove_string, int>>)

}  // namespace mpix::entry
