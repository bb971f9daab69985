// Two tables of hints feed both the parser and MPI_File_get_info.
#include "core/file/hints.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <sstream>

#include "core/error.hpp"
#include "core/setting_values.hpp"
#include "net/base.hpp"

namespace mpix::core::file {
namespace {

struct IntegerHint {
  const char* key;
  int Hints::*member;
  bool only_when_opening;
};

constexpr std::array<IntegerHint, 5> integer_hints{{
    {"cb_buffer_size", &Hints::collective_buffer_bytes, false},
    {"ind_rd_buffer_size", &Hints::sieve_bytes, false},
    {"cb_nodes", &Hints::aggregators, true},
    {"striping_unit", &Hints::striping_unit, true},
    {"striping_factor", &Hints::striping_factor, true},
}};

constexpr std::array<std::pair<const char*, Choice Hints::*>, 3> choice_hints{{
    {"romio_cb_read", &Hints::aggregate_reads},
    {"romio_cb_write", &Hints::aggregate_writes},
    {"romio_ds_read", &Hints::sieve_reads},
}};

constexpr std::array<std::string_view, 3> choice_names{"automatic", "enable", "disable"};

// Empty if there is none.
std::string value_of(const HintValues& values, std::string_view key) {
  const auto found = values.find(key);
  return found != values.end() ? lower_case(trimmed(found->second)) : "";
}

std::optional<Choice> choice_in(std::string_view value) {
  if (value == "true") return Choice::enable;
  if (value == "false") return Choice::disable;
  const auto* found = std::find(choice_names.begin(), choice_names.end(), value);
  if (found == choice_names.end()) return {};
  return static_cast<Choice>(found - choice_names.begin());
}

}  // namespace

HintValues values_in(MPI_Info info) {
  HintValues values;
  int count = 0;
  if (info != MPI_INFO_NULL) check_code(MPIX_BASE(Info_get_nkeys)(info, &count));
  for (int index = 0; index < count; ++index) {
    std::array<char, MPI_MAX_INFO_KEY + 1> key{};
    std::array<char, MPI_MAX_INFO_VAL + 1> value{};
    int found = 0;
    check_code(MPIX_BASE(Info_get_nthkey)(info, index, key.data()));
    check_code(MPIX_BASE(Info_get)(info, key.data(), MPI_MAX_INFO_VAL, value.data(), &found));
    values.emplace(key.data(), value.data());
  }
  return values;
}

void add_site_hints(HintValues& values) {
  const char* named = read_variable("ROMIO_HINTS");
  std::ifstream list(named != nullptr ? named : "");
  if (!list.is_open()) list.open("/etc/romio-hints");
  for (std::string line, key, value; std::getline(list, line);) {
    if (std::istringstream(line) >> key >> value && key[0] != '#') values.emplace(key, value);
  }
}

bool has_layout_hints(const HintValues& values) {
  return std::any_of(values.begin(), values.end(), [](const auto& hint) {
    const std::string& key = hint.first;
    return key.starts_with("striping_") || key == "start_iodevice" ||
           key.starts_with("romio_lustre_") || key.starts_with("panfs_");
  });
}

void Hints::update(const HintValues& values, bool opening) {
  if (values.empty()) return;
  for (const IntegerHint& hint : integer_hints) {
    if (hint.only_when_opening && !opening) continue;
    this->*hint.member = positive_integer(value_of(values, hint.key)).value_or(this->*hint.member);
  }
  for (const auto& [key, member] : choice_hints)
    this->*member = choice_in(value_of(values, key)).value_or(this->*member);
  if (const auto choice = choice_in(value_of(values, "romio_no_indep_rw"))) {
    only_collective = choice == Choice::enable;
    if (only_collective) aggregate_reads = aggregate_writes = Choice::enable;
  }
  only_collective &= aggregate_reads != Choice::disable && aggregate_writes != Choice::disable;
  // A list of host names is ignored.
  if (const std::string list = value_of(values, "cb_config_list");
      opening && list.starts_with("*:"))
    aggregators_in_node = list == "*:*" ? INT_MAX : positive_integer(list.substr(2)).value_or(0);
}

HintValues Hints::in_use() const {
  // Sieving would write bytes that lie outside the view.
  HintValues values{{"romio_ds_write", "disable"},
                    {"romio_no_indep_rw", only_collective ? "true" : "false"}};
  for (const IntegerHint& hint : integer_hints) {
    if (this->*hint.member != 0) values[hint.key] = std::to_string(this->*hint.member);
  }
  for (const auto& [key, member] : choice_hints)
    values[key] = choice_names[static_cast<std::size_t>(this->*member)];
  if (aggregators_in_node != 0) {
    values["cb_config_list"] =
        aggregators_in_node == INT_MAX ? "*:*" : fmt::format("*:{}", aggregators_in_node);
  }
  return values;
}

}  // namespace mpix::core::file
