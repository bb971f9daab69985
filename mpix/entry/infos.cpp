// Infos are the base's, and shared by the endpoints of a process. MPICH does not lock them, so
// these entry points pass on one call at a time.
#include "mpix/entry/infos.hpp"

#include <array>
#include <mutex>

#include "mpix/entry/entry.hpp"

namespace mpix::entry {
namespace {

// An error handler that the base calls may use an info too.
std::recursive_mutex infos_mutex;

struct Locked {
  template <class Base, class... Arguments>
  static int route(Call /*call*/, const Base& base, Arguments... arguments) {
    const std::lock_guard lock(infos_mutex);
    return base(arguments...);
  }
};

}  // namespace

std::optional<std::string> info_value(MPI_Info info, const char* key) {
  if (info == MPI_INFO_NULL) return {};
  std::array<char, MPI_MAX_INFO_VAL + 1> value{};
  int length = value.size();
  int found = 0;
  const std::lock_guard lock(infos_mutex);
  core::check_code(MPIX_BASE(Info_get_string)(info, key, &length, value.data(), &found));
  return found != 0 ? std::optional<std::string>(value.data()) : std::nullopt;
}

void set_info_value(MPI_Info info, const char* key, const char* value) {
  const std::lock_guard lock(infos_mutex);
  core::check_code(MPIX_BASE(Info_set)(info, key, value));
}

MPIX_ENTRY(Info_set, 3, Locked)
MPIX_ENTRY(Info_delete, 2, Locked)
MPIX_ENTRY(Info_dup, 2, Locked)
MPIX_ENTRY(Info_get, 5, Locked)
MPIX_ENTRY(Info_get_string, 5, Locked)
MPIX_ENTRY(Info_get_valuelen, 4, Locked)
MPIX_ENTRY(Info_get_nkeys, 2, Locked)
MPIX_ENTRY(Info_get_nthkey, 3, Locked)

}  // namespace mpix::entry
