// Brings operands into the layout that an op knows, and applies it.
#include "core/collectives/folding.hpp"

#include <algorithm>

namespace mpix::core::collectives {
namespace {

void note_failure_elsewhere(TeamSync& sync) {
  sync.note({MPI_ERR_OTHER, "another rank could not do its share of the reduction"});
}

}  // namespace

// The origin of an operand's items from `first` on, with the count and layout of `model`.
const std::byte* Folder::operand(PartOf operands, int index, std::size_t first,
                                 const Buffer& model) {
  const Buffer all = operands(index);
  if (all.type == model.type) return all.slice(first, model.count).origin;
  const std::size_t offset = first * model.type->size();
  if (lies_packed(model) && all.contiguous()) return all.data() + offset;
  const Buffer converted = converted_[index % 2].like(model);
  if (model.bytes() != 0) copy_scattered(all, offset, converted, 0, model.bytes());
  return converted.origin;
}

void Folder::fold(PartOf operands, int count, std::size_t first, const Buffer& result) {
  const std::byte* right = operand(operands, count - 1, first, result);
  if (count == 1 && right != result.origin)
    copy({const_cast<std::byte*>(right), result.count, result.type}, result, 0, result.bytes());
  for (int index = count - 2; index >= 0; --index) {
    reduction_.combine(operand(operands, index, first, result), right, result.origin, result.count);
    right = result.origin;
  }
}

void Folder::fold_into(PartOf operands, int count, std::size_t first, const Buffer& model,
                       const Buffer& result, bool may_overlap) {
  if (!may_overlap && (result.type == model.type || (lies_packed(model) && lies_packed(result))))
    return fold(operands, count, first, {result.origin, model.count, model.type});
  const Buffer spare = partial_[0].like(model);
  fold(operands, count, first, spare);
  copy(spare, result, 0, spare.bytes());
}

void Folder::scan(PartOf operands, PartOf results, int count, bool inclusive, std::size_t first,
                  const Buffer& model) {
  Buffer before = no_buffer();
  for (int index = 0; index < count; ++index) {
    const Buffer with = partial_[index % 2].like(model);
    if (index == 0) {
      fold(operands, 1, first, with);
    } else if (inclusive || index + 1 < count) {
      reduction_.combine(before.origin, operand(operands, index, first, model), with.origin,
                         with.count);
    }
    const Buffer& result = inclusive ? with : before;
    copy(result, results(index), 0, result.bytes());
    before = with;
  }
}

void note_other_size(TeamSync& sync) {
  const std::size_t bytes = sync.cell(sync.member()).bytes;
  for (int member = 0; member < sync.size(); ++member) {
    if (sync.cell(member).bytes != bytes)
      return check_exact(sync, sync.cell(member).bytes, bytes, sync.rank_of(member));
  }
  note_failure_elsewhere(sync);
}

Task meet_after(TeamSync& sync, Callback<void> share) {
  sync.open(Purpose::sequel, sync.attempt(share) ? 0 : 1);
  sync.post();
  co_await sync.all();
  if (std::ranges::any_of(sync.top(), [&](int node) { return sync.cell(node).bytes != 0; }))
    note_failure_elsewhere(sync);
}

bool same_shapes(TeamSync& sync) {
  if (!same_sizes(sync, sync.top())) return false;
  const auto own = sync.cell(sync.member()).get<Operands>();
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

Slice Slice::of(const Buffer& items, int index, int members) {
  // Less than this is not worth the cache lines that a further member would have to fetch.
  constexpr std::size_t least_slice = 512;
  const int slices =
      static_cast<int>(std::clamp<std::size_t>(items.bytes() / least_slice, 1, members));
  const std::size_t grain = std::max<std::size_t>(threads::cache_line / items.type->size(), 1);
  const auto start = [&](int slice) {
    return slice >= slices ? items.count : share_before(slice, slices, items.count / grain) * grain;
  };
  return {start(index), start(index + 1)};
}

}  // namespace mpix::core::collectives
