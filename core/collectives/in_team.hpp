// What a team does straight on its members' buffers. Each task is one meeting, whatever the
// sizes, and ends only when no other member still touches the caller's buffers. Roots are members.
#pragma once

#include <bit>

#include "core/collectives/operation.hpp"
#include "core/collectives/team_sync.hpp"
#include "core/endpoint/region.hpp"

namespace mpix::core::collectives {

// Refers to a function object, which must outlive it.
template <class Result, class... Parameters>
class Callback {
 public:
  Callback() = default;
  template <class Function>
  Callback(const Function& function)
      : function_(&function), call_([](const void* stored, Parameters... arguments) -> Result {
          return (*static_cast<const Function*>(stored))(arguments...);
        }) {}

  Result operator()(Parameters... arguments) const { return call_(function_, arguments...); }

 private:
  const void* function_ = nullptr;
  Result (*call_)(const void*, Parameters...) = nullptr;
};

// Names a buffer by number. Other members call it too, so it only reads.
using PartOf = Callback<Buffer, int>;

// As the root of a reduction: every rank gets the result.
inline constexpr int everyone = -1;

// The share of `total` that comes before piece `index` of `pieces` even ones.
inline std::size_t share_before(int index, int pieces, std::size_t total) {
  return total / pieces * index + std::min<std::size_t>(index, total % pieces);
}

// Copies what fits, unless the two are the same. `source` is a rank, for the error.
void deliver(TeamSync& sync, const Buffer& from, const Buffer& into, int source);
// Notes an error unless the sizes are equal, or the sender is allowed to send less.
void check_fit(TeamSync& sync, std::size_t sent, std::size_t room, int source);
void check_exact(TeamSync& sync, std::size_t sent, std::size_t room, int source);

// Arrives at a meeting with data: in the cell if it fits, and otherwise by reference.
[[gnu::always_inline]] inline void offer(TeamSync& sync, SyncCell& cell, const Buffer& data) {
  const Region region(data);
  cell.bytes = region.bytes;
  if (region.bytes <= SyncCell::room) {
    region.read(0, {cell.data, region.bytes});
  } else {
    cell.put(data);
  }
  sync.post(Phase::arrived);
}
inline bool by_reference(const SyncCell& cell) { return cell.bytes > SyncCell::room; }
inline Buffer offered(const SyncCell& cell) {
  return by_reference(cell) ? cell.get<Buffer>() : bytes_at(cell.data, cell.bytes);
}

// With `exact` it is an error that the root has less than a member has room for.
Task team_broadcast(TeamSync& sync, Buffer data, int root, bool exact = true);
// These two take a member's number to its part. Only the root's `into` is used in a gather.
Task team_gather(TeamSync& sync, Buffer from, PartOf into, int root);
Task team_allgather(TeamSync& sync, Buffer from, PartOf into);

// Shows `own` to the team, and calls take(member, its parts) for `source`, or for everyone.
Task team_share(TeamSync& sync, PartOf own, int source, Callback<void, int, PartOf> take);

// Which results a reduction gives a member.
struct Scope {
  enum Kind : std::uint8_t {
    whole,      // all items, on the root or on everyone
    scattered,  // as many items as `into` has, from `first` on
    scan,
    exscan,
  };
  Kind kind = whole;
  int root = everyone;
  std::size_t first = 0;
};

// `into` has the type of `from`, and may be the very items of it that it stands for.
Task team_reduce(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction, Scope scope);

// Whether the op can take packed bytes for items like these, wherever they lie.
inline bool reads_packed(const Reduction& reduction, const Buffer& items) {
  return !reduction.user_defined() && items.type->dense();
}

// Notes an error unless all members have arrived with as many bytes as this one.
[[gnu::always_inline]] inline bool same_sizes(TeamSync& sync) {
  const std::size_t bytes = sync.cell(sync.member()).bytes;
  for (int member = 0; member < sync.size(); ++member) {
    if (sync.cell(member).bytes != bytes) [[unlikely]] {
      check_exact(sync, sync.cell(member).bytes, bytes, sync.rank_of(member));
      return false;
    }
  }
  return true;
}

void fold_cells(TeamSync& sync, int members, std::size_t first, const Buffer& into,
                const Reduction& reduction);

// The same for two members or more, from `first` on, if the kernel can read their cells. It takes
// pairs, and then pairs of those, so that a sum is rounded as recursive doubling rounds it.
inline void fold_packed_cells(TeamSync& sync, int first, int members, std::size_t offset,
                              std::byte* result, std::size_t count, Kernel kernel) {
  const int half = static_cast<int>(std::bit_floor(static_cast<unsigned>(members - 1)));
  std::byte spare[2][SyncCell::room];
  const auto side = [&](int start, int size, std::byte* room) -> const std::byte* {
    if (size == 1) return sync.cell(start).data + offset;
    fold_packed_cells(sync, start, size, offset, room, count, kernel);
    return room;
  };
  kernel(side(first, half, spare[0]), side(first + half, members - half, spare[1]), result, count);
}

// The last step of team_reduce() for operands that fit the cells, once all have arrived.
[[gnu::always_inline]] inline void reduce_cells(TeamSync& sync, const Buffer& into,
                                                const Reduction& reduction, const Scope& scope) {
  const int members = scope.kind == Scope::scan     ? sync.member() + 1
                      : scope.kind == Scope::exscan ? sync.member()
                                                    : sync.size();
  if (!same_sizes(sync) || members == 0 || into.count == 0) return;
  if (members == 1 || !reads_packed(reduction, into)) [[unlikely]]
    return fold_cells(sync, members, scope.first, into, reduction);
  fold_packed_cells(sync, 0, members, scope.first * into.type->size(), into.origin, into.count,
                    reduction.kernel());
}

}  // namespace mpix::core::collectives
