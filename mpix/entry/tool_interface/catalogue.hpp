// What the lists of MPI_T have in common. Its calls return their errors, and call no handler.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "mpix/entry/entry.hpp"

namespace mpix::entry::tool_interface {

// One of MPI_T's lists: the base's items, and then ours. An index may never change, so items that
// the base adds after a tool has first looked come behind ours.
class Catalogue {
 public:
  struct Place {
    bool ours = false;
    int index = 0;  // among ours, or the base's own
  };

  Catalogue(int (*count_of_base)(int*), std::vector<std::string> own_names)
      : count_of_base_(count_of_base), names_(std::move(own_names)) {}

  int own_count() const { return static_cast<int>(names_.size()); }
  const std::string& own_name(int index) const { return names_[index]; }

  // MPICH 5.0.2 crashes on an index that is out of range, so ask this first.
  bool lacks(int index);
  // While MPI_T is not initialised every index and name is the base's, which then says so.
  Place find(int index);
  // The index that a tool sees.
  int index_of(Place place);

  // The bodies of the calls get_num and get_index.
  int count(int* result);
  int look_up(Forward base, const char* name, int* index, bool may_be_ours = true);

 private:
  std::optional<int> first_own();

  int (*count_of_base_)(int*);
  std::vector<std::string> names_;
  std::atomic<int> first_own_{-1};
};

Catalogue& control_variables();
Catalogue& performance_variables();

// Results are optional.
template <class Value>
void give(Value* result, std::type_identity_t<Value> value) {
  if (result != nullptr) *result = value;
}
// By MPI_T's convention for strings.
void give_text(std::string_view text, char* buffer, int* length);

// Whether a variable of the base's would be bound to a communicator of ours, which it cannot read.
bool binds_to_endpoint(int binding, const void* object);

}  // namespace mpix::entry::tool_interface
