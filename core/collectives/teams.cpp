// Forms the teams from the ranks' cards, which are the same everywhere.
#include "core/collectives/teams.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace mpix::core::collectives {
namespace {

// What a team has in common. Nothing if the rank is alone.
std::optional<std::int64_t> key_of(const net::Card& card, Level level) {
  if (level == Level::node && allows_shared_memory(card)) return -1 - static_cast<int>(card.node);
  if (level == Level::process || (level != Level::rank && allows_direct_access(card)))
    return static_cast<int>(process_of(card.address));
  return {};
}

// Consecutive ranks that are of one team, or each a team of its own.
struct Piece {
  int first;
  int count;
  int opener;  // the piece that has its team's first rank
  bool alone;
  net::Process process;
  int position = 0;
};

}  // namespace

std::shared_ptr<const Teams> Teams::of(const Roster& roster, Level level) {
  return roster.derived<Teams>(static_cast<std::uint64_t>(level),
                               [&] { return std::make_shared<const Teams>(roster, level); });
}

Teams::Teams(const Roster& roster, Level level) : level_(level) {
  std::vector<Piece> pieces;
  std::unordered_map<std::int64_t, int> openers;
  roster.for_each_stretch([&](const Roster::Stretch& stretch) {
    const int own = static_cast<int>(pieces.size());
    const auto key = key_of(stretch.card, level);
    const int opener = key ? openers.try_emplace(*key, own).first->second : own;
    pieces.push_back(
        {stretch.first, stretch.count, opener, !key, process_of(stretch.card.address)});
    need_mappings_ |= key && *key < 0 &&
                      (pieces[opener].process != pieces[own].process ||
                       (!allows_direct_access(stretch.card) &&
                        stretch.first + stretch.count - pieces[opener].first > 1));
  });

  std::vector<int> order(pieces.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) { return std::pair(pieces[index].opener, index); });
  for (const int index : order) {
    Piece& piece = pieces[index];
    piece.position = ranks_.size();
    if (piece.opener == index) starts_.append(piece.position, piece.alone ? piece.count : 1);
    ranks_.append(piece.first, piece.count);
    if (!piece.alone) largest_ = std::max(largest_, ranks_.size() - pieces[piece.opener].position);
  }
  starts_.append(ranks_.size());
  for (const Piece& piece : pieces) positions_.append(piece.position, piece.count);
  in_rank_order_ = ranks_.is_identity();
}

TeamPlace Teams::place(int rank) const {
  const int position = positions_[rank];
  const Runs<>::Run& run =
      std::ranges::upper_bound(starts_.runs(), position, {}, &Runs<>::Run::first)[-1];
  const int step = std::min((position - run.first) / run.stride, run.count - 1);
  return {run.start + step, position - run.at(step)};
}

}  // namespace mpix::core::collectives
