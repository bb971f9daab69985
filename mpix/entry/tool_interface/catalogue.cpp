// Numbers the items of MPI_T's lists.
#include "mpix/entry/tool_interface/catalogue.hpp"

#include <algorithm>

namespace mpix::entry::tool_interface {

std::optional<int> Catalogue::first_own() {
  int of_base = 0;
  if (count_of_base_(&of_base) != MPI_SUCCESS) return {};
  // The base's list is shorter if it has been finalized and begun again.
  int first = first_own_;
  while ((first < 0 || first > of_base) && !first_own_.compare_exchange_weak(first, of_base)) {
  }
  return first_own_.load();
}

bool Catalogue::lacks(int index) {
  int all = 0;
  return count(&all) == MPI_SUCCESS && (index < 0 || index >= all);
}

Catalogue::Place Catalogue::find(int index) {
  const auto first = first_own();
  if (!first || index < *first) return {false, index};
  return index < *first + own_count() ? Place{true, index - *first}
                                      : Place{false, index - own_count()};
}

int Catalogue::index_of(Place place) {
  const int first = first_own().value_or(0);
  if (place.ours) return first + place.index;
  return place.index < first ? place.index : place.index + own_count();
}

int Catalogue::count(int* result) {
  const int code = count_of_base_(result);
  if (code == MPI_SUCCESS && first_own()) *result += own_count();
  return code;
}

int Catalogue::look_up(Forward base, const char* name, int* index, bool may_be_ours) {
  if (name != nullptr && index != nullptr && may_be_ours && first_own()) {
    if (const auto found = std::ranges::find(names_, name); found != names_.end()) {
      *index = index_of({true, static_cast<int>(found - names_.begin())});
      return MPI_SUCCESS;
    }
  }
  const int code = base();
  if (code == MPI_SUCCESS && index != nullptr) *index = index_of({false, *index});
  return code;
}

void give_text(std::string_view text, char* buffer, int* length) {
  if (length == nullptr) return;
  if (buffer != nullptr && *length > 0) {
    text = text.substr(0, *length - 1);
    buffer[text.copy(buffer, text.size())] = '\0';
  }
  *length = static_cast<int>(text.size()) + 1;
}

bool binds_to_endpoint(int binding, const void* object) {
  return binding == MPI_T_BIND_MPI_COMM && object != nullptr &&
         abi::Comm::is_ours(*static_cast<const MPI_Comm*>(object));
}

}  // namespace mpix::entry::tool_interface
