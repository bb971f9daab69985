// Finds a roster's members in their tables.
#include "core/communicator/roster.hpp"

#include "net/card_table.hpp"

namespace mpix::core {
namespace {

using net::CardTable;

constexpr net::Process outside{-1};
// Up to this many, a pass over the runs for each member costs less than an index of the roster.
constexpr std::size_t few = 16;

Identity identity_without_card(int index) {
  return index >= 0 ? identity_of(net::Process{index})
                    : identity_of(make_address(outside, static_cast<std::uint32_t>(index)));
}

std::optional<int> index_without_card(Identity identity) {
  const net::Process process = process_of(static_cast<net::Address>(identity));
  if (process == outside) return static_cast<int>(static_cast<std::uint64_t>(identity));
  if (identity == identity_of(process)) return static_cast<int>(process);
  return {};
}

std::optional<int> if_found(int index) { return index >= 0 ? std::optional(index) : std::nullopt; }

}  // namespace

Roster::Pointer Roster::of(const std::shared_ptr<const CardTable>& table, int first, int count) {
  auto made = std::make_shared<Roster>();
  made->members_.append(first, count, 1, table);
  return made;
}

Roster::Pointer Roster::select(const Pointer& whole, const Runs<>& ranks) {
  if (ranks.size() == whole->size() && ranks.is_identity()) return whole;
  auto made = std::make_shared<Roster>();
  for (const Runs<>::Run& run : ranks.runs())
    made->append(*whole, run.first, run.count, run.stride);
  return made;
}

Roster::Pointer Roster::slice(const Roster& whole, int first, int count) {
  auto made = std::make_shared<Roster>();
  made->append(whole, first, count);
  return made;
}

void Roster::append_process(int rank) {
  static std::atomic<std::uint32_t> strangers{0};
  members_.append(rank != MPI_UNDEFINED ? rank : -1 - static_cast<int>(strangers++ % (1U << 30)));
}

Identity Roster::identity(int rank) const {
  const Members::Run& run = members_.run_at(rank);
  const int index = run.at(rank - run.start);
  if (!run.tag) return identity_without_card(index);
  const int block = run.tag->block_at(index);
  return Identity{run.tag->block(block).name(index - run.tag->start(block))};
}

net::Address Roster::address(int rank) const {
  const Members::Run& run = members_.run_at(rank);
  const int index = run.at(rank - run.start);
  const int block = run.tag->block_at(index);
  return run.tag->block(block).address(index - run.tag->start(block));
}

net::Card Roster::card(int rank) const { return members_.run_at(rank).tag->card(members_[rank]); }

template <class IndexIn>
int Roster::find(IndexIn index_in) const {
  const Members::Run* previous = nullptr;
  std::optional<int> index;
  for (const Members::Run& run : members_.runs()) {
    if (previous == nullptr || run.tag != previous->tag) index = index_in(run.tag.get());
    previous = &run;
    if (const int step = index ? run.step_of(*index) : -1; step >= 0) return run.start + step;
  }
  return MPI_UNDEFINED;
}

int Roster::rank_of(Identity identity) const {
  return find([&](const CardTable* table) {
    return table != nullptr ? if_found(table->index_named(static_cast<std::uint64_t>(identity)))
                            : index_without_card(identity);
  });
}

int Roster::rank_at(net::Address address) const {
  return find([&](const CardTable* table) { return if_found(table->index_of(address)); });
}

Runs<> Roster::ranks_of(const Roster& wanted) const {
  std::vector<std::pair<Identity, int>> index;
  if (members_.runs().size() > few && static_cast<std::size_t>(wanted.size()) > few) {
    for (int rank = 0; rank < size(); ++rank) index.emplace_back(identity(rank), rank);
    std::ranges::sort(index);
  }
  const auto look_up = [&](Identity identity) {
    if (index.empty()) return rank_of(identity);
    const auto found = std::ranges::lower_bound(index, std::pair(identity, 0));
    return found != index.end() && found->first == identity ? found->second : MPI_UNDEFINED;
  };
  const Members::Run* whole = members_.runs().size() == 1 ? members_.runs().data() : nullptr;
  Runs<> ranks;
  for (const Members::Run& run : wanted.members_.runs()) {
    // A group that was picked from a new communicator needs only arithmetic.
    if (whole != nullptr && whole->stride == 1 && whole->tag == run.tag &&
        whole->step_of(run.first) >= 0 && whole->step_of(run.at(run.count - 1)) >= 0) {
      ranks.append(run.first - whole->first, run.count, run.stride);
      continue;
    }
    for (int step = 0; step < run.count; ++step)
      ranks.append(look_up(wanted.identity(run.start + step)));
  }
  return ranks;
}

bool Roster::has_cards() const {
  return std::ranges::all_of(members_.runs(),
                             [](const Members::Run& run) { return run.tag != nullptr; });
}

// Calls visit(table, block, part of a run) for the members of each block in turn.
template <class Visit>
void Roster::for_each_block(Visit visit) const {
  for (const Members::Run& run : members_.runs()) {
    const CardTable& table = *run.tag;
    for (int done = 0; done < run.count;) {
      const int block = table.block_at(run.at(done));
      const int offset = run.at(done) - table.start(block);
      const int count =
          steps_within(offset, run.stride, table.block(block).count, run.count - done);
      visit(table, block, Runs<>::Run{run.start + done, offset, run.stride, count, {}});
      done += count;
    }
  }
}

void Roster::for_each_stretch(const std::function<void(const Stretch&)>& visit) const {
  for_each_block([&](const CardTable& table, int block, const Runs<>::Run& offsets) {
    visit({offsets.start, offsets.count, table.block(block).card});
  });
}

int Roster::count_in_process() const {
  int count = in_process_.load(std::memory_order_relaxed);
  if (count >= 0) return count;
  count = 0;
  for_each_stretch([&](const Stretch& stretch) {
    if (process_of(stretch.card.address) == runtime().place().process) count += stretch.count;
  });
  in_process_.store(count, std::memory_order_relaxed);
  return count;
}

std::vector<std::byte> Roster::pack() const {
  CardTable::Packer packer;
  for_each_block([&](const CardTable& table, int block, const Runs<>::Run& offsets) {
    const std::vector<net::Card> cards = table.cards(block);
    for (int step = 0; step < offsets.count; ++step)
      packer.add(cards[offsets.at(step)], table.block(block).name(offsets.at(step)));
  });
  return packer.finish();
}

}  // namespace mpix::core
