// Folds the cells and pockets of a tree's nodes.
#include "core/collectives/tree_reduction.hpp"

namespace mpix::core::collectives {

void TreeReduction::fold(std::span<const int> nodes, std::size_t first, std::size_t count,
                         const Buffer& result) const {
  if (count == 0) return;
  if (in_cells() && nodes.size() > 1) {
    const std::size_t offset = first * from_.type->size();
    if (!lies_packed(from_)) return fold_unpacked(nodes, offset, from_.slice(0, count), result);
    return fold_cells(sync_, nodes, offset, result.origin, count, combiner_of(reduction_));
  }
  if (nodes.size() == 1 && first == 0)
    return copy(data_of(sync_.cell(nodes[0])), result, 0, result.bytes());
  const auto operands = [&](int index) { return data_of(sync_.cell(nodes[index])); };
  Folder(reduction_)
      .fold_into(operands, static_cast<int>(nodes.size()), first, from_.slice(0, count), result,
                 false);
}

// Ranks may lay the same items out differently, and must still fold them in the same order.
void TreeReduction::fold_unpacked(std::span<const int> nodes, std::size_t offset,
                                  const Buffer& model, const Buffer& result) const {
  Scratch rooms[2];
  const std::array items{rooms[0].like(model), rooms[1].like(model)};
  const std::size_t bytes = model.bytes();
  const auto combine = [&](const std::byte* left, const std::byte* right, std::byte* both,
                           std::size_t count) {
    unpack({left, bytes}, items[0], 0);
    unpack({right, bytes}, items[1], 0);
    reduction_.apply(items[0].origin, items[1].origin, count);
    pack(items[1], 0, {both, bytes});
  };
  std::byte packed[SyncCell::room];
  fold_cells(sync_, nodes, offset, packed, model.count, combine);
  unpack({packed, bytes}, result, 0);
}

}  // namespace mpix::core::collectives
