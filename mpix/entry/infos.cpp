// Infos are the base's, and shared by the endpoints of a process. MPICH does not lock them, so
// these entry points pass on one call at a time. They find every error first, so that the base
// never calls a handler under the lock.
#include "mpix/entry/infos.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "core/handle_table.hpp"
#include "core/runtime.hpp"

namespace mpix::entry {
namespace {

using core::fail;

constexpr MPI_Info not_an_info{};

constinit std::mutex mutex;

// The base crashes on an info that it has freed. So it gets each one back only when this many more
// have been freed, and until then a stale handle is recognised.
class FreedInfos {
 public:
  bool holds(MPI_Info info) const { return std::ranges::find(infos_, info) != infos_.end(); }
  void add(MPI_Info info) {
    MPI_Info oldest = std::exchange(infos_[added_++ % infos_.size()], info);
    if (oldest != not_an_info) MPIX_BASE(Info_free)(&oldest);
  }
  void clear() {
    for (std::size_t i = 0; i < infos_.size(); ++i) add(not_an_info);
  }

 private:
  std::array<MPI_Info, 64> infos_{};
  std::size_t added_ = 0;
};

constinit FreedInfos freed;
constinit bool keeps_freed = true;

// Hold the lock for the checks.
bool is_info(MPI_Info info) {
  return info == MPI_INFO_ENV || (abi::Info::is_allocated_by_base(info) && !freed.holds(info));
}

void require_info(MPI_Info info) {
  if (info == MPI_INFO_NULL) fail(MPI_ERR_INFO, "the info is MPI_INFO_NULL");
  if (!is_info(info))
    fail(MPI_ERR_INFO, "{:#x} is not an info, or it was freed", abi::number_of(info));
}

void check_key(MPI_Info info, const char* key) {
  require_info(info);
  if (key == nullptr) fail(MPI_ERR_INFO_KEY, "the key is a null pointer");
  if (const std::size_t length = std::strlen(key); length == 0 || length > MPI_MAX_INFO_KEY)
    fail(MPI_ERR_INFO_KEY, "the key has {} characters, not 1 to {}", length, MPI_MAX_INFO_KEY);
}

void check_set(MPI_Info info, const char* key, const char* value) {
  check_key(info, key);
  if (value == nullptr) fail(MPI_ERR_INFO_VALUE, "the value is a null pointer");
  if (std::strlen(value) > MPI_MAX_INFO_VAL)
    fail(MPI_ERR_INFO_VALUE, "the value has more than {} characters", MPI_MAX_INFO_VAL);
}

void check_delete(MPI_Info info, const char* key) {
  check_key(info, key);
  int length = 0;
  int found = 0;
  MPIX_BASE(Info_get_valuelen)(info, key, &length, &found);
  if (found == 0) fail(MPI_ERR_INFO_NOKEY, "the info has no key '{}'", key);
}

// Of MPI_Info_dup and MPI_Info_get_nkeys.
void check_query(MPI_Info info, const void* result) {
  require_info(info);
  required(static_cast<const char*>(result), "the result");
}

void check_get_length(MPI_Info info, const char* key, const int* length, const int* flag) {
  check_key(info, key);
  required(length, "the length");
  required(flag, "flag");
}

void check_get(MPI_Info info, const char* key, int length, const char* value, const int* flag) {
  check_get_length(info, key, &length, flag);
  if (length < 0) fail(MPI_ERR_ARG, "the length is {}", length);
  required(value, "value");
}

void check_get_string(MPI_Info info, const char* key, const int* length, const char* value,
                      const int* flag) {
  check_get_length(info, key, length, flag);
  if (*length != 0) check_get(info, key, *length, value, flag);
}

void check_get_key(MPI_Info info, int index, const char* key) {
  check_query(info, &index);
  required(key, "key");
  int count = 0;
  MPIX_BASE(Info_get_nkeys)(info, &count);
  if (index < 0 || index >= count)
    fail(MPI_ERR_ARG, "n is {}, but the info has {} keys", index, count);
}

// Without MPI_Init there is no handler of the user's, and the base knows what to do with an error.
template <auto check>
constexpr auto locked = [](Forward base, auto... arguments) {
  const std::lock_guard lock(mutex);
  if (core::Runtime::running()) check(arguments...);
  return base();
};

std::optional<std::string> value_in_base(MPI_Info info, const char* key) {
  std::array<char, MPI_MAX_INFO_VAL + 1> value{};
  int found = 0;
  core::check_code(MPIX_BASE(Info_get)(info, key, MPI_MAX_INFO_VAL, value.data(), &found));
  return found != 0 ? std::optional<std::string>(value.data()) : std::nullopt;
}

// MPICH 4.0.2 raises an error where it should shorten the value.
int get(Forward base, MPI_Info info, const char* key, int length, char* value, int* flag) {
  const std::lock_guard lock(mutex);
  if (!core::Runtime::running()) return base();
  check_get(info, key, length, value, flag);
  const auto whole = value_in_base(info, key);
  *flag = whole ? 1 : 0;
  if (whole) value[whole->copy(value, length)] = '\0';
  return MPI_SUCCESS;
}

void release_freed() {
  const std::lock_guard lock(mutex);
  freed.clear();
  keeps_freed = false;
}

int free_info(Forward base, MPI_Info* info) {
  if (!core::Runtime::running()) return base();
  static std::once_flag registered;
  std::call_once(registered, [] { core::runtime().at_finalize(release_freed); });
  const std::lock_guard lock(mutex);
  require_info(required(info, "info"));
  if (*info == MPI_INFO_ENV) fail(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
  if (!keeps_freed) return base();
  freed.add(std::exchange(*info, MPI_INFO_NULL));
  return MPI_SUCCESS;
}

constexpr auto pass_on = [](Forward base, auto... /*arguments*/) { return base(); };

}  // namespace

void check_info(MPI_Info info) {
  if (info == MPI_INFO_NULL) return;
  const std::lock_guard lock(mutex);
  require_info(info);
}

std::optional<std::string> info_value(MPI_Info info, const char* key) {
  if (info == MPI_INFO_NULL) return {};
  const std::lock_guard lock(mutex);
  require_info(info);
  return value_in_base(info, key);
}

void set_info_value(MPI_Info info, const char* key, const char* value) {
  const std::lock_guard lock(mutex);
  require_info(info);
  core::check_code(MPIX_BASE(Info_set)(info, key, value));
}

InfoSnapshot::InfoSnapshot(MPI_Info original) {
  if (original == MPI_INFO_NULL) return;
  const std::lock_guard lock(mutex);
  if (!abi::base_checks_handles) require_info(original);
  if (!is_info(original) || MPIX_BASE(Info_dup)(original, &handle_) != MPI_SUCCESS)
    handle_ = not_an_info;
}

InfoSnapshot::~InfoSnapshot() {
  if (handle_ != MPI_INFO_NULL && handle_ != not_an_info) MPIX_BASE(Info_free)(&handle_);
}

MPIX_ENTRY(Info_set, 3, Custom<locked<check_set>>)
MPIX_ENTRY(Info_delete, 2, Custom<locked<check_delete>>)
MPIX_ENTRY(Info_dup, 2, Custom<locked<check_query>>)
MPIX_ENTRY(Info_get, 5, Custom<get>)
MPIX_ENTRY(Info_get_string, 5, Custom<locked<check_get_string>>)
MPIX_ENTRY(Info_get_valuelen, 4, Custom<locked<check_get_length>>)
MPIX_ENTRY(Info_get_nkeys, 2, Custom<locked<check_query>>)
MPIX_ENTRY(Info_get_nthkey, 3, Custom<locked<check_get_key>>)
MPIX_ENTRY(Info_free, 1, Custom<free_info>)

// The calls that read an info, and that the layer has no other part in.
MPIX_ENTRY(Open_port, 2, ReadsInfo<0, Custom<pass_on>>)
MPIX_ENTRY(Publish_name, 3, ReadsInfo<1, Custom<pass_on>>)
MPIX_ENTRY(Unpublish_name, 3, ReadsInfo<1, Custom<pass_on>>)
MPIX_ENTRY(Lookup_name, 3, ReadsInfo<1, Custom<pass_on>>)

}  // namespace mpix::entry
