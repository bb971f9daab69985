// The objects that still wait for claimants.
#include "core/communicator/sharing.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "threads/adaptive_mutex.hpp"

namespace mpix::core {
namespace {

struct Waiting {
  struct SharedObject {
    std::shared_ptr<void> object;
    int claims = 0;
  };
  threads::AdaptiveMutex mutex;
  std::map<std::tuple<Context, std::uint64_t, std::type_index>, SharedObject> entries;
};

Waiting& waiting() {
  static auto* const instance = new Waiting;
  return *instance;
}

}  // namespace

std::shared_ptr<void> share_untyped(Context context, std::uint64_t part, std::type_index type,
                                    int claimants,
                                    const std::function<std::shared_ptr<void>()>& make) {
  const std::lock_guard lock(waiting().mutex);
  const auto entry = waiting().entries.try_emplace({context, part, type}).first;
  if (!entry->second.object) entry->second.object = make();
  auto object = entry->second.object;
  if (++entry->second.claims >= claimants) waiting().entries.erase(entry);
  return object;
}

void forget_shared_objects() {
  const std::lock_guard lock(waiting().mutex);
  waiting().entries.clear();
}

}  // namespace mpix::core
