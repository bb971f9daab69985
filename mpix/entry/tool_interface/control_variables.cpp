// The settings as control variables. Each is a string, as in the environment, and can be written
// until MPI_Init reads it.
#include <array>
#include <cstdlib>

#include "core/runtime.hpp"
#include "mpix/entry/tool_interface/catalogue.hpp"

namespace mpix::entry::tool_interface {
namespace {

using core::Setting;

constexpr int value_bytes = 512;

// A handle is the address of the setting's row.
const Setting* setting_of(MPI_T_cvar_handle handle) {
  for (const Setting& setting : core::all_settings()) {
    if (static_cast<const void*>(handle) == &setting) return &setting;
  }
  return nullptr;
}

std::string value_of(const Setting& setting) {
  if (core::Runtime::running()) {
    const auto& given = core::runtime().settings().given;
    if (given.contains(setting.name)) return given.at(setting.name);
  } else if (const char* given = std::getenv(std::string(setting.name).c_str())) {
    if (*given != '\0') return given;
  }
  return std::string(setting.default_value);
}

int count_settings(Forward /*base*/, int* result) { return control_variables().count(result); }

int find_setting(Forward base, const char* name, int* index) {
  return control_variables().look_up(base, name, index);
}

int describe_setting(Forward /*base*/, int index, char* name, int* name_length, int* verbosity,
                     MPI_Datatype* type, MPI_T_enum* values, char* help, int* help_length,
                     int* binding, int* scope) {
  if (control_variables().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
  const auto place = control_variables().find(index);
  if (!place.ours) {
    return MPIX_BASE(T_cvar_get_info)(place.index, name, name_length, verbosity, type, values, help,
                                      help_length, binding, scope);
  }
  const Setting& setting = core::all_settings()[place.index];
  give_text(setting.name, name, name_length);
  give_text(fmt::format("{} It accepts {}.", setting.help, setting.accepts), help, help_length);
  give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give(type, MPI_CHAR);
  give(values, MPI_T_ENUM_NULL);
  give(binding, MPI_T_BIND_NO_OBJECT);
  give(scope, MPI_T_SCOPE_LOCAL);
  return MPI_SUCCESS;
}

int open_setting(Forward /*base*/, int index, void* object, MPI_T_cvar_handle* handle, int* count) {
  if (control_variables().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
  const auto place = control_variables().find(index);
  if (!place.ours) {
    int binding = MPI_T_BIND_NO_OBJECT;
    MPIX_BASE(T_cvar_get_info)
    (place.index, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &binding, nullptr);
    if (binds_to_endpoint(binding, object)) return MPI_T_ERR_INVALID;
    return MPIX_BASE(T_cvar_handle_alloc)(place.index, object, handle, count);
  }
  if (handle == nullptr || count == nullptr) return MPI_T_ERR_INVALID;
  *handle =
      reinterpret_cast<MPI_T_cvar_handle>(const_cast<Setting*>(&core::all_settings()[place.index]));
  *count = value_bytes;
  return MPI_SUCCESS;
}

int close_setting(Forward base, MPI_T_cvar_handle* handle) {
  if (handle == nullptr || setting_of(*handle) == nullptr) return base();
  *handle = MPI_T_CVAR_HANDLE_NULL;
  return MPI_SUCCESS;
}

int read_setting(Forward base, MPI_T_cvar_handle handle, void* buffer) {
  const Setting* setting = setting_of(handle);
  if (setting == nullptr) return base();
  if (buffer == nullptr) return MPI_T_ERR_INVALID;
  int length = value_bytes;
  give_text(value_of(*setting), static_cast<char*>(buffer), &length);
  return MPI_SUCCESS;
}

int write_setting(Forward base, MPI_T_cvar_handle handle, const void* buffer) {
  const Setting* setting = setting_of(handle);
  if (setting == nullptr) return base();
  if (buffer == nullptr) return MPI_T_ERR_INVALID;
  int initialized = 0;
  MPIX_BASE(Initialized)(&initialized);
  if (initialized != 0) return MPI_T_ERR_CVAR_SET_NEVER;
  const std::string name(setting->name);
  const auto* value = static_cast<const char*>(buffer);
  try {
    const std::string assignment = name + "=" + value;
    core::read_settings(std::array<const char*, 2>{assignment.c_str(), nullptr}.data());
  } catch (const core::Error& error) {
    // The code cannot carry the cause.
    warn(fmt::format("MPI_T_cvar_write: {}", error.what()));
    return MPI_T_ERR_INVALID;
  }
  return setenv(name.c_str(), value, 1) == 0 ? MPI_SUCCESS : MPI_T_ERR_MEMORY;
}

}  // namespace

Catalogue& control_variables() {
  static auto* const instance = [] {
    std::vector<std::string> names;
    for (const Setting& setting : core::all_settings()) names.emplace_back(setting.name);
    return new Catalogue(MPIX_BASE(T_cvar_get_num), names);
  }();
  return *instance;
}

MPIX_ENTRY(T_cvar_get_num, 1, Custom<count_settings>)
MPIX_ENTRY(T_cvar_get_index, 2, Custom<find_setting>)
MPIX_ENTRY(T_cvar_get_info, 10, Custom<describe_setting>)
MPIX_ENTRY(T_cvar_handle_alloc, 4, Custom<open_setting>)
MPIX_ENTRY(T_cvar_handle_free, 1, Custom<close_setting>)
MPIX_ENTRY(T_cvar_read, 2, Custom<read_setting>)
MPIX_ENTRY(T_cvar_write, 2, Custom<write_setting>)

}  // namespace mpix::entry::tool_interface
