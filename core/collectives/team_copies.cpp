// The meetings of a team that only move data.
#include <algorithm>

#include "core/collectives/in_team.hpp"

namespace mpix::core::collectives {
namespace {

// From this size on, the root of a broadcast does a share of the copying.
constexpr std::size_t least_shared_copy = 32 * 1024;

void copy_what_fits(const Buffer& from, const Buffer& into) {
  if (from.origin == into.origin && from.type == into.type) return;
  copy(from, into, 0, std::min(from.bytes(), into.bytes()));
}

}  // namespace

void check_fit(TeamSync& sync, std::size_t sent, std::size_t room, int source) {
  if (sent <= room) return;
  sync.note(
      {MPI_ERR_TRUNCATE, fmt::format("{} bytes from rank {} were truncated: the buffer holds {}",
                                     sent, source, room)});
}

void check_exact(TeamSync& sync, std::size_t sent, std::size_t room, int source) {
  if (sent >= room) return check_fit(sync, sent, room, source);
  sync.note(
      {MPI_ERR_OTHER, fmt::format("the ranks disagree on the size: rank {} gave {} bytes, not {}",
                                  source, sent, room)});
}

void deliver(TeamSync& sync, const Buffer& from, const Buffer& into, int source) {
  check_fit(sync, from.bytes(), into.bytes(), source);
  copy_what_fits(from, into);
}

Task team_broadcast(TeamSync& sync, Buffer data, int root, bool exact) {
  // Of a large copy, the root pushes the start to everyone, and they pull the rest.
  const auto pushed = [&](const Buffer& from, const Buffer& into) {
    return from.bytes() < least_shared_copy ? 0
                                            : std::min(from.bytes() / sync.size(), into.bytes());
  };
  co_await sync.room();
  SyncCell& cell = sync.open(Purpose::broadcast, root);
  if (sync.member() == root) {
    offer(sync, cell, data);
    if (!by_reference(cell)) co_return;
    if (data.bytes() >= least_shared_copy) {
      for (int member = 0; member < sync.size(); ++member) {
        if (member == root) continue;
        co_await sync.one(member, Phase::arrived);
        const auto into = sync.cell(member).get<Buffer>();
        copy(data, into, 0, pushed(data, into));
      }
      sync.post(Phase::finished);
    }
    co_await sync.all(Phase::finished);
    co_return;
  }

  cell.put(data);
  sync.post(Phase::arrived);
  co_await sync.one(root, Phase::arrived);
  const Buffer from = offered(sync.cell(root));
  (exact ? check_exact : check_fit)(sync, from.bytes(), data.bytes(), sync.rank_of(root));
  const std::size_t start = pushed(from, data);
  const std::size_t sent = from.bytes();
  copy(from, data, start, std::min(sent, data.bytes()) - start);
  if (sent > SyncCell::room) sync.post(Phase::finished);
  if (sent >= least_shared_copy) co_await sync.one(root, Phase::finished);
}

// The root copies what fits a cell, and the others write the rest into its buffer, side by side.
Task team_gather(TeamSync& sync, Buffer from, PartOf into, int root) {
  co_await sync.room();
  SyncCell& cell = sync.open(Purpose::gather, root);
  if (sync.member() != root) {
    offer(sync, cell, from);
    if (!by_reference(cell)) co_return;
    co_await sync.one(root, Phase::arrived);
    copy_what_fits(from, sync.cell(root).get<PartOf>()(sync.member()));
    sync.post(Phase::finished);
    co_return;
  }

  cell.put(into);
  sync.post(Phase::arrived);
  deliver(sync, from, into(root), sync.rank_of(root));
  co_await sync.all(Phase::arrived);
  for (int member = 0; member < sync.size(); ++member) {
    if (member == root) continue;
    const SyncCell& theirs = sync.cell(member);
    check_fit(sync, theirs.bytes, into(member).bytes(), sync.rank_of(member));
    if (by_reference(theirs)) {
      co_await sync.one(member, Phase::finished);
    } else {
      copy_what_fits(offered(theirs), into(member));
    }
  }
}

Task team_allgather(TeamSync& sync, Buffer from, PartOf into) {
  co_await sync.room();
  SyncCell& cell = sync.open(Purpose::allgather);
  offer(sync, cell, from);
  deliver(sync, from, into(sync.member()), sync.rank_of(sync.member()));
  co_await sync.all(Phase::arrived);
  bool borrowed = false;
  for (int step = 1; step < sync.size(); ++step) {
    const int member = (sync.member() + step) % sync.size();
    borrowed |= by_reference(sync.cell(member));
    deliver(sync, offered(sync.cell(member)), into(member), sync.rank_of(member));
  }
  if (borrowed || by_reference(cell)) sync.post(Phase::finished);
  if (by_reference(cell)) co_await sync.all(Phase::finished);
}

Task team_share(TeamSync& sync, PartOf own, int source, Callback<void, int, PartOf> take) {
  co_await sync.room();
  sync.open(Purpose::share, std::max(source, 0)).put(own);
  sync.post(Phase::arrived);
  // Each begins with itself, so that they do not all read one member's memory at once.
  for (int step = 0; step < (source == everyone ? sync.size() : 1); ++step) {
    const int member = source == everyone ? (sync.member() + step) % sync.size() : source;
    co_await sync.one(member, Phase::arrived);
    take(member, sync.cell(member).get<PartOf>());
  }
  sync.post(Phase::finished);
  if (source == everyone || source == sync.member()) co_await sync.all(Phase::finished);
}

}  // namespace mpix::core::collectives
