// Remembers the order in which they were set.
#include "core/communicator/final_attributes.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "net/base.hpp"

namespace mpix::core {
namespace {

using Attribute = std::pair<MPI_Comm, int>;

struct Register {
  std::mutex mutex;
  std::vector<Attribute> all;
};

Register& the_register() {
  static auto* const instance = new Register;
  return *instance;
}

bool is_final(MPI_Comm handle) { return handle == MPI_COMM_SELF || handle == MPI_COMM_WORLD; }

std::optional<int> latest_keyval(MPI_Comm handle) {
  const std::lock_guard lock(the_register().mutex);
  const auto& all = the_register().all;
  const auto found = std::find_if(all.rbegin(), all.rend(),
                                  [&](const Attribute& each) { return each.first == handle; });
  return found != all.rend() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

void note_final_attribute(MPI_Comm handle, int keyval) {
  if (!is_final(handle)) return;
  const std::lock_guard lock(the_register().mutex);
  auto& all = the_register().all;
  // A new value keeps the place.
  if (std::find(all.begin(), all.end(), Attribute{handle, keyval}) == all.end())
    all.emplace_back(handle, keyval);
}

void forget_final_attribute(MPI_Comm handle, int keyval) {
  if (!is_final(handle)) return;
  const std::lock_guard lock(the_register().mutex);
  std::erase(the_register().all, Attribute{handle, keyval});
}

int delete_final_attributes(MPI_Comm handle) {
  while (const auto keyval = latest_keyval(handle)) {
    if (const int code = MPIX_BASE(Comm_delete_attr)(handle, *keyval); code != MPI_SUCCESS)
      return code;
    forget_final_attribute(handle, *keyval);
  }
  return MPI_SUCCESS;
}

}  // namespace mpix::core
