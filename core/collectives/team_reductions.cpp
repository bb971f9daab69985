// The meeting of a team that reduces. Operands are always combined in the members' order.
#include <algorithm>

#include "core/collectives/in_team.hpp"
#include "core/datatype/scratch.hpp"

namespace mpix::core::collectives {
namespace {

// Less than this is not worth the cache lines that a further member would have to fetch.
constexpr std::size_t least_slice = 512;
// A result is copied to the others while it is still in the first-level cache.
constexpr std::size_t chunk_bytes = 8 * 1024;

// What a member shows when its operand does not fit its cell.
struct Operands {
  Buffer from;
  std::byte* into = nullptr;  // null where no result is wanted, or perhaps MPI_BOTTOM
  Scope::Kind kind{};
  int root = 0;
};

// All members come to the same answer, and then either all go on or none does.
bool same_shapes(TeamSync& sync, const Operands& own) {
  for (int member = 0; member < sync.size(); ++member) {
    const auto theirs = sync.cell(member).get<Operands>();
    if (theirs.from.count == own.from.count && theirs.kind == own.kind && theirs.root == own.root)
      continue;
    sync.note({MPI_ERR_OTHER,
               fmt::format("rank {} called another reduction, or gave another count or root",
                           sync.rank_of(member))});
    return false;
  }
  return true;
}

// Reads and combines the members' operands, a run of items at a time.
class Folder {
 public:
  Folder(TeamSync& sync, const Reduction& reduction) : sync_(sync), reduction_(reduction) {}

  // The origin of a member's items from `first` on, with the count and layout of `model`.
  const std::byte* operand(int member, std::size_t first, const Buffer& model) {
    const Buffer all = offered(sync_.cell(member));
    if (all.type == model.type) return all.slice(first, model.count).origin;
    const std::size_t offset = first * model.type->size();
    if (reads_packed(reduction_, model) && all.contiguous()) return all.data() + offset;
    const Buffer converted = converted_[member % 2].like(model);
    if (model.bytes() != 0) copy_scattered(all, offset, converted, 0, model.bytes());
    return converted.origin;
  }

  // Folds the first `members` operands from the right, as users' functions do best. The result
  // may overwrite either of the last two.
  void fold(int members, std::size_t first, const Buffer& result) {
    const std::byte* right = operand(members - 1, first, result);
    if (members == 1 && right != result.origin) {
      copy({const_cast<std::byte*>(right), result.count, result.type}, result, 0, result.bytes());
    }
    for (int member = members - 2; member >= 0; --member) {
      reduction_.combine(operand(member, first, result), right, result.origin, result.count);
      right = result.origin;
    }
  }

  // The same for all members, into a result that may be the operand of member `home`.
  void fold_into(int home, std::size_t first, const Buffer& result) {
    const bool overwrites = offered(sync_.cell(home)).slice(first, 0).origin == result.origin;
    if (!overwrites || home >= sync_.size() - 2) return fold(sync_.size(), first, result);
    const Buffer spare = partial_[0].like(result);
    fold(sync_.size(), first, spare);
    copy(spare, result, 0, result.bytes());
  }

  // Gives each member the fold of the operands up to its own, or up to the one before.
  void scan(bool inclusive, std::size_t first, const Buffer& model) {
    Buffer before = no_buffer();
    for (int member = 0; member < sync_.size(); ++member) {
      const Buffer with = partial_[member % 2].like(model);
      if (member == 0) {
        fold(1, first, with);
      } else if (inclusive || member + 1 < sync_.size()) {
        reduction_.combine(before.origin, operand(member, first, model), with.origin, with.count);
      }
      const Buffer& result = inclusive ? with : before;
      copy(result, result_of(member, first, model.count), 0, result.bytes());
      before = with;
    }
  }

  void spread(int root, std::size_t first, std::size_t count) {
    const int home = root == everyone ? sync_.size() - 1 : root;
    const Buffer result = result_of(home, first, count);
    // A user's function knows only the layout of the rank that supplied it.
    const Buffer own = result_of(sync_.member(), first, count);
    const Buffer folded = result.type == own.type ? result : partial_[1].like(own);
    fold_into(home, first, folded);
    for (int member = 0; member < sync_.size(); ++member) {
      if (member == home ? result.type == own.type : root != everyone) continue;
      copy(folded, result_of(member, first, count), 0, folded.bytes());
    }
  }

 private:
  Buffer result_of(int member, std::size_t first, std::size_t count) const {
    const auto theirs = sync_.cell(member).get<Operands>();
    return Buffer{theirs.into, 0, theirs.from.type}.slice(first, count);
  }

  TeamSync& sync_;
  const Reduction& reduction_;
  Scratch converted_[2];
  Scratch partial_[2];
};

// The items that this member reduces for the whole team, in whole cache lines.
std::pair<std::size_t, std::size_t> own_slice(const TeamSync& sync, const Buffer& from, int root) {
  const int slices =
      static_cast<int>(std::clamp<std::size_t>(from.bytes() / least_slice, 1, sync.size()));
  const int index = (sync.member() + sync.size() - std::max(root, 0)) % sync.size();
  const std::size_t grain = std::max<std::size_t>(threads::cache_line / from.type->size(), 1);
  const auto start = [&](int slice) {
    return slice >= slices ? from.count : share_before(slice, slices, from.count / grain) * grain;
  };
  return {start(index), start(index + 1)};
}

void reduce_by_reference(TeamSync& sync, const Buffer& from, const Buffer& into,
                         const Reduction& reduction, const Scope& scope) {
  Folder folder(sync, reduction);
  const auto [start, end] = scope.kind == Scope::scattered
                                ? std::pair(scope.first, scope.first + into.count)
                                : own_slice(sync, from, scope.root);
  const std::size_t chunk = std::max<std::size_t>(chunk_bytes / from.type->size(), 1);
  for (std::size_t first = start; first < end; first += chunk) {
    const std::size_t count = std::min(chunk, end - first);
    if (scope.kind == Scope::whole) {
      folder.spread(scope.root, first, count);
    } else if (scope.kind == Scope::scattered) {
      folder.fold_into(sync.member(), first, into.slice(first - start, count));
    } else {
      folder.scan(scope.kind == Scope::scan, first, from.slice(first, count));
    }
  }
}

}  // namespace

void fold_cells(TeamSync& sync, int members, std::size_t first, const Buffer& into,
                const Reduction& reduction) {
  Folder(sync, reduction).fold(members, first, into);
}

Task team_reduce(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                 Scope scope) {
  co_await sync.room();
  SyncCell& cell = sync.open(Purpose::reduce);
  if (from.bytes() <= SyncCell::room) {
    offer(sync, cell, from);
    if (scope.root != everyone && scope.root != sync.member()) co_return;
    co_await sync.all(Phase::arrived);
    reduce_cells(sync, into, reduction, scope);
    co_return;
  }

  // It begins with the operand, so offered() reads it too.
  const Operands own{from, into.origin, scope.kind, scope.root};
  cell.bytes = from.bytes();
  cell.put(own);
  sync.post(Phase::arrived);
  co_await sync.all(Phase::arrived);
  if (!same_sizes(sync) || !same_shapes(sync, own)) co_return;
  reduce_by_reference(sync, from, into, reduction, scope);
  sync.post(Phase::finished);
  co_await sync.all(Phase::finished);
}

}  // namespace mpix::core::collectives
