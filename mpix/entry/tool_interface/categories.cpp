// One category holds all our variables.
#include <algorithm>

#include "mpix/entry/tool_interface/catalogue.hpp"

namespace mpix::entry::tool_interface {
namespace {

Catalogue& categories() {
  static auto* const instance = new Catalogue(MPIX_BASE(T_category_get_num), {"MPIX"});
  return *instance;
}

int count_categories(Forward /*base*/, int* result) { return categories().count(result); }

int find_category(Forward base, const char* name, int* index) {
  return categories().look_up(base, name, index);
}

int describe_category(Forward /*base*/, int index, char* name, int* name_length, char* help,
                      int* help_length, int* control, int* performance, int* inner) {
  if (categories().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
  const auto place = categories().find(index);
  if (!place.ours) {
    return MPIX_BASE(T_category_get_info)(place.index, name, name_length, help, help_length,
                                          control, performance, inner);
  }
  give_text(categories().own_name(0), name, name_length);
  give_text("The settings and statistics of MPIX Endpoints", help, help_length);
  give(control, control_variables().own_count());
  give(performance, performance_variables().own_count());
  give(inner, 0);
  return MPI_SUCCESS;
}

// For a call that lists a category's members of one kind, of which ours holds all or none.
template <Catalogue& (*members)(), bool holds_them = true>
struct ListsMembers {
  template <class Base>
  static int route(Call /*call*/, const Base& base, int index, int length, int* result) {
    if (length < 0 || (length > 0 && result == nullptr)) return MPI_T_ERR_INVALID;
    if (categories().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
    const auto place = categories().find(index);
    if (place.ours) {
      for (int own = 0; holds_them && own < std::min(length, members().own_count()); ++own)
        result[own] = members().index_of({true, own});
      return MPI_SUCCESS;
    }
    std::vector<int> of_base(length + 1, -1);
    const int code = base(place.index, length, of_base.data());
    for (int i = 0; of_base[i] >= 0; ++i) result[i] = members().index_of({false, of_base[i]});
    return code;
  }
};

// We have no events.
struct OnEvents {
  template <class Base, class... Arguments>
  static int route(Call /*call*/, const Base& base, int index, Arguments... arguments) {
    if (categories().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
    const auto place = categories().find(index);
    if (!place.ours) return base(place.index, arguments...);
    // The form with one more parameter asks for their number.
    if constexpr (sizeof...(arguments) == 1) give(arguments..., 0);
    return MPI_SUCCESS;
  }
};

}  // namespace

MPIX_ENTRY(T_category_get_num, 1, Custom<count_categories>)
MPIX_ENTRY(T_category_get_index, 2, Custom<find_category>)
MPIX_ENTRY(T_category_get_info, 8, Custom<describe_category>)
MPIX_ENTRY(T_category_get_cvars, 3, ListsMembers<control_variables>)
MPIX_ENTRY(T_category_get_pvars, 3, ListsMembers<performance_variables>)
MPIX_ENTRY(T_category_get_categories, 3, ListsMembers<categories, false>)
MPIX_ENTRY(T_category_get_num_events, 2, OnEvents)
MPIX_ENTRY(T_category_get_events, 3, OnEvents)

}  // namespace mpix::entry::tool_interface
