// Reads and reports hints. Those that promise less use of a window change nothing here.
#include "mpix/entry/windows/hints.hpp"

#include <bit>

#include "core/setting_values.hpp"
#include "mpix/entry/infos.hpp"
#include "mpix/entry/windows/on_window.hpp"

namespace mpix::entry {
namespace {

constexpr const char* alignment_key = "mpi_minimum_memory_alignment";
constexpr const char* gaps_key = "alloc_shared_noncontig";

constexpr std::pair<const char*, const char*> defaults[] = {
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {gaps_key, "false"},
};

void read_hints(MPI_Info info, WindowHints& hints) {
  for (const auto& entry : defaults) {
    if (auto value = info_value(info, entry.first))
      hints[entry.first] = core::lower_case(core::trimmed(*value));
  }
}

WindowHints hints_of(Window& window) {
  const core::Endpoint::Guard guard(window.communicator().endpoint().lock());
  return window.hints;
}

void set_info(Window& window, MPI_Info info) {
  WindowHints hints = hints_of(window);
  read_hints(info, hints);
  const core::Endpoint::Guard guard(window.communicator().endpoint().lock());
  window.hints.swap(hints);
}

void get_info(Window& window, MPI_Info* result) {
  core::check_code(MPIX_BASE(Info_create)(&required(result, "info_used")));
  for (const auto& [key, value] : hints_of(window))
    set_info_value(*result, key.c_str(), value.c_str());
}

}  // namespace

WindowHints hints_for_creation(MPI_Info info, core::WindowArguments& arguments) {
  WindowHints hints(std::begin(defaults), std::end(defaults));
  read_hints(info, hints);
  arguments.may_leave_gaps =
      arguments.flavor != core::rma::Flavor::shared || hints[gaps_key] == "true";
  if (const auto text = info_value(info, alignment_key)) {
    const std::size_t alignment = core::positive_integer(core::trimmed(*text)).value_or(0);
    if (std::has_single_bit(alignment) && alignment <= arguments.most_alignment) {
      arguments.alignment = alignment;
      hints[alignment_key] = std::to_string(alignment);
    }
  }
  return hints;
}

MPIX_ENTRY(Win_set_info, 2, ReadsInfo<1, OnWindow<set_info>>)
MPIX_ENTRY(Win_get_info, 2, OnWindow<get_info>)

}  // namespace mpix::entry
