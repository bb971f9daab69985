// Compares the counts of collectives.
#include "core/diagnosis/absentees.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace mpix::core {
namespace {

// A rank that leaves out a collective often goes on to free the communicator.
struct LastCounts {
  struct Count {
    Absentees::Key group;
    int rank = 0;
    std::uint32_t calls = 0;
  };

  std::mutex mutex;
  std::array<Count, 1024> latest{};
  std::size_t noted = 0;
};

LastCounts& last_counts() {
  static auto* const instance = new LastCounts;
  return *instance;
}

Absentees::Key key_of(const Communicator& communicator, const Roster& side) {
  return {communicator.context(), side.address(0)};
}

std::uint32_t calls_of(const Communicator& communicator) {
  const CollectiveCounts& counts = communicator.counts;
  // A checked collective waits for its check before it takes a number of its own.
  return checking ? counts.checked.load() : counts.begun + counts.constructors;
}

}  // namespace

void note_last_count(const Communicator& communicator) {
  if (communicator.handle() == MPI_COMM_NULL) return;
  LastCounts& last = last_counts();
  const std::lock_guard lock(last.mutex);
  last.latest[last.noted++ % last.latest.size()] = {
      key_of(communicator, *communicator.membership().local), communicator.rank(),
      calls_of(communicator)};
}

void Absentees::count(const Endpoint& endpoint, bool waits) {
  for (const Communicator* communicator : communicators_of(endpoint)) {
    // An intercommunicator speaks for its local part.
    if (communicator->handle() == MPI_COMM_NULL) continue;
    Attendance& group = groups_[key_of(*communicator, *communicator->membership().local)];
    if (group.calls.empty()) group.name = describe(*communicator);
    group.peers = key_of(*communicator, communicator->peers());
    const std::uint32_t calls = group.calls[communicator->rank()] = calls_of(*communicator);
    if (waits) group.awaited = std::max(group.awaited, calls);
  }
}

Lines Absentees::lines() const {
  std::map<Key, Attendance> groups = groups_;
  {
    const std::lock_guard lock(last_counts().mutex);
    for (const LastCounts::Count& entry : last_counts().latest) {
      if (const auto found = groups.find(entry.group); found != groups.end())
        found->second.calls.try_emplace(entry.rank, entry.calls);
    }
  }
  Lines lines;
  for (const auto& [key, group] : groups) {
    const auto peers = groups.find(group.peers);
    const std::uint32_t awaited =
        std::max(group.awaited, peers != groups.end() ? peers->second.awaited : 0);
    std::vector<int> present, absent;
    for (const auto& [rank, calls] : group.calls)
      (calls >= awaited ? present : absent).push_back(rank);
    if (absent.empty()) continue;
    lines.push_back(
        fmt::format("a collective on {} has been called by {}, but not by local {}", group.name,
                    present.empty() ? "the other group" : "local " + describe_ranks(present),
                    describe_ranks(absent)));
  }
  return lines;
}

}  // namespace mpix::core
