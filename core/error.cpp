// Error codes of our own: the base would run out of added codes after 8,190.
#include "core/error.hpp"

#include <array>
#include <mutex>
#include <utility>

namespace mpix::core {
namespace {

struct Strings {
  std::mutex mutex;
  std::array<std::string, abi::error_indexes> table;
  int next = 0;
};

Strings& strings() {
  static auto* const instance = new Strings;
  return *instance;
}

// Copies share its text.
const Error* const no_memory = new Error(MPI_ERR_NO_MEM, "out of memory");

}  // namespace

int Error::code_for(std::string_view call) const noexcept try {
  if (*what() == '\0') return code_;
  const std::lock_guard lock(strings().mutex);
  const int index = std::exchange(strings().next, (strings().next + 1) % abi::error_indexes);
  strings().table[index] = fmt::format("{}: {}", call, what()).substr(0, MPI_MAX_ERROR_STRING - 1);
  return abi::make_error_code(error_class(), index);
} catch (const std::bad_alloc&) {
  return code_;
}

Error out_of_memory() noexcept { return *no_memory; }

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return {MPI_ERR_OTHER, error.what()};
  } catch (...) {
    return {MPI_ERR_OTHER, "a callback threw an exception"};
  }
}

std::optional<int> class_of_code(int code) {
  if (code == error_class_endpoints || abi::index_in_error_code(code)) return abi::class_of(code);
  return {};
}

std::optional<std::string> string_of_code(int code) {
  if (code == error_class_endpoints) return "Invalid number or use of endpoints";
  const auto index = abi::index_in_error_code(code);
  if (!index) return {};
  const std::lock_guard lock(strings().mutex);
  return strings().table[*index];
}

}  // namespace mpix::core
