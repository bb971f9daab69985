// The exception that carries an MPI error from where it is found to the entry point, and the
// error codes that stand for it outside.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/abi/abi.hpp"
#include "net/log.hpp"

namespace mpix::core {

inline constexpr int error_class_endpoints = 120;

class Error : public std::runtime_error {
 public:
  Error(int error_class, const std::string& cause) : runtime_error(cause), code_(error_class) {}
  // A code that the base or a user's callback returned, to be passed on as it is.
  explicit Error(int code) : runtime_error(""), code_(code) {}

  int error_class() const { return abi::class_of(code_); }

  // The code to hand to the user. Its string names the call and the cause, memory allowing.
  int code_for(std::string_view call) const noexcept;

 private:
  int code_;
};

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int error_class,
                                                 fmt::format_string<const Arguments&...> cause,
                                                 Arguments... arguments) {
  throw Error(error_class, fmt::vformat(cause, fmt::make_format_args(arguments...)));
}

// MPI_ERR_NO_MEM. It allocates nothing.
Error out_of_memory() noexcept;

// In a catch block: whatever was thrown, as an Error.
Error current_error();

// Passes on a failure of the base or of a user's callback.
inline void check_code(int code) {
  if (code != MPI_SUCCESS) throw Error(code);
}

// The class and the string of a code of ours; nothing for the base's codes. Strings come from
// a recycled table, so a code that is 2,048 errors old shows a later error's string.
std::optional<int> class_of_code(int code);
std::optional<std::string> string_of_code(int code);

}  // namespace mpix::core
