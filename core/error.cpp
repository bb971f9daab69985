// Error codes of our own: the base would run out of added codes after 8,190.
#include "core/error.hpp"

#include <array>
#include <mutex>
#include <utility>

namespace mpix::core {
namespace {

// MPICH keeps the class in the low 7 bits and a message number in bits 8-18. It has no message
// with all those bits set, which leaves bits 19-29 for an index into our table.
constexpr int class_bits = 0x7f;
constexpr int marker = 0x7ff00;
constexpr int index_shift = 19;
constexpr int table_size = 2048;

struct Strings {
  std::mutex mutex;
  std::array<std::string, table_size> table;
  int next = 0;
};

Strings& strings() {
  static auto* const instance = new Strings;
  return *instance;
}

// Copies share its text.
const Error* const no_memory = new Error(MPI_ERR_NO_MEM, "out of memory");

bool is_ours(int code) { return code > 0 && code < MPI_ERR_LASTCODE && (code & marker) == marker; }

}  // namespace

int Error::code_for(std::string_view call) const noexcept try {
  if (*what() == '\0') return code_;
  const std::lock_guard lock(strings().mutex);
  const int index = std::exchange(strings().next, (strings().next + 1) % table_size);
  strings().table[index] = text("{}: {}", call, what()).substr(0, MPI_MAX_ERROR_STRING - 1);
  return index << index_shift | marker | error_class();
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
  if (code == error_class_endpoints || is_ours(code)) return code & class_bits;
  return {};
}

std::optional<std::string> string_of_code(int code) {
  if (code == error_class_endpoints) return "Invalid number or use of endpoints";
  if (!is_ours(code)) return {};
  const std::lock_guard lock(strings().mutex);
  return strings().table[code >> index_shift];
}

}  // namespace mpix::core
