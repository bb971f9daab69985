// The compact tables, against plain vectors.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "core/collectives/team_tree.hpp"
#include "core/collectives/teams.hpp"
#include "core/constructors/split_table.hpp"
#include "net/card_table.hpp"
#include "tests/scale/cache_lines.hpp"

namespace {

using namespace mpix;
using core::Roster;
using core::Runs;
using core::collectives::TeamTree;

// Processes of `each` endpoints, two on a node, with port addresses that are partly random.
std::vector<net::Card> made_up_cards(int processes, std::uint32_t each) {
  std::mt19937 random(1);
  std::vector<net::Card> cards;
  for (int process = 0; process < processes; ++process) {
    for (std::uint32_t index = 0; index < each; ++index) {
      net::Card card{make_address(net::Process{process}, index + 1), net::Process{process & ~1},
                     net::TransportSet::all()};
      card.port_addresses[3] = std::byte(index % 2 * 9);
      card.port_addresses[40] = std::byte(random());
      cards.push_back(card);
    }
  }
  return cards;
}

std::shared_ptr<net::CardTable> table_of(const std::vector<net::Card>& cards) {
  net::CardTable::Packer packer;
  for (const net::Card& card : cards) packer.add(card, static_cast<std::uint64_t>(card.address));
  return std::make_shared<net::CardTable>(packer.finish(), net::Process{0});
}

Roster::Pointer roster_of(int processes, int each) {
  return Roster::of(table_of(made_up_cards(processes, each)), 0, processes * each);
}

TEST(Runs, HoldAnyListAndAnyProgressionOfIt) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<int> plain;
    Runs<> runs;
    for (int piece = 0; piece < 6; ++piece) {
      const int first = static_cast<int>(random() % 12);
      const int stride = static_cast<int>(random() % 5) - 2;
      const int count = 1 + static_cast<int>(random() % 4);
      for (int i = 0; i < count; ++i) plain.push_back(first + i * stride);
      runs.append(first, count, stride);
    }
    const int size = static_cast<int>(plain.size());
    ASSERT_EQ(runs.size(), size);
    Runs<> backwards;
    backwards.append_from(runs, size - 1, size / 2, -2);
    for (int i = 0; i < size; ++i) {
      ASSERT_EQ(runs[i], plain[i]);
      ASSERT_EQ(runs.find(plain[i]), std::ranges::find(plain, plain[i]) - plain.begin());
      if (i < size / 2) {
        ASSERT_EQ(backwards[i], plain[size - 1 - 2 * i]);
      }
    }
    ASSERT_EQ(runs.find(99), -1);
  }
}

TEST(CardTable, GivesBackEveryCard) {
  for (const int each : {1, 3, 128, 300}) {
    const std::vector<net::Card> cards = made_up_cards(4, each);
    const auto table = table_of(cards);
    ASSERT_EQ(table->size(), std::ssize(cards));
    for (int index = 0; index < table->size(); ++index) {
      ASSERT_EQ(table->card(index).address, cards[index].address);
      ASSERT_EQ(table->card(index).port_addresses, cards[index].port_addresses);
      ASSERT_EQ(table->index_of(cards[index].address), index);
    }
    EXPECT_EQ(table->index_of(make_address(net::Process{1}, each + 1)), -1);
  }
}

TEST(CardTable, IsFoundOnlyWhilePublished) {
  const std::vector<net::Card> cards = made_up_cards(4, 5);
  auto table = table_of(cards);
  EXPECT_EQ(find_card(cards.back().address), nullptr);
  table->publish();
  EXPECT_EQ(find_card(cards.back().address)->port_addresses, cards.back().port_addresses);
  table.reset();
  EXPECT_EQ(find_card(cards.back().address), nullptr);
}

TEST(SplitTable, OrdersEachColorByKeyAndThenRank) {
  constexpr int each = 12;
  const Roster::Pointer parent = roster_of(5, each);
  const std::vector<int (*)(int)> rules{[](int) { return 2; },
                                        [](int rank) { return rank; },
                                        [](int rank) { return 60 - rank; },
                                        [](int rank) { return rank % 7; },
                                        [](int rank) { return rank / 7; },
                                        [](int rank) { return rank * rank % 11; },
                                        [](int rank) { return rank % 2 == 0 ? INT_MAX : INT_MIN; },
                                        [](int rank) { return rank % 12 == 0 ? 0 : INT_MIN; }};
  for (const auto color_of : rules) {
    for (const auto key_of : rules) {
      std::vector<std::byte> packed;
      std::map<int, std::set<std::pair<int, int>>> expected;
      for (int first = 0; first < parent->size(); first += each) {
        std::vector<core::SplitEntry> entries;
        for (int rank = first; rank < first + each; ++rank) {
          entries.push_back({{}, rank, color_of(rank), key_of(rank)});
          expected[color_of(rank)].emplace(key_of(rank), rank);
        }
        std::ranges::copy(core::SplitTable::pack(entries), std::back_inserter(packed));
      }
      const core::SplitTable table(parent, packed);
      for (const auto& [color, members] : expected) {
        const Roster::Pointer roster = table.roster(color);
        ASSERT_EQ(roster->size(), std::ssize(members));
        int rank = 0;
        for (const auto& member : members)
          ASSERT_EQ(roster->address(rank++), parent->address(member.second));
      }
    }
  }
}

TEST(Teams, GatherTheRanksOfANodeWhereverTheyStand) {
  const Roster::Pointer whole = roster_of(4, 3);
  Runs<> dealt;
  for (int first = 0; first < 3; ++first) dealt.append(first, 4, 3);
  const Roster::Pointer roster = Roster::select(whole, dealt);
  const core::collectives::Teams teams(*roster, core::collectives::Level::node);
  ASSERT_EQ(teams.count(), 2);
  EXPECT_TRUE(teams.even() && teams.need_mappings() && !teams.in_rank_order());
  for (int rank = 0; rank < roster->size(); ++rank) {
    EXPECT_EQ(teams.place(rank).team, rank % 4 / 2);
    EXPECT_EQ(teams.rank(teams.place(rank)), rank);
  }
}

void list_members(const TeamTree& tree, std::span<const int> nodes, std::vector<int>& members) {
  for (const int node : nodes) {
    EXPECT_LE(tree.children(node).size(), TeamTree::widest);
    if (tree.children(node).empty()) members.push_back(node);
    list_members(tree, tree.children(node), members);
  }
}

TEST(TeamTree, KeepsTheOrderOfTheMembers) {
  for (const std::uint32_t size : {1, 8, 9, 65, 200, 1024}) {
    std::vector<TeamTree::Domains> domains;
    for (std::uint32_t member = 0; member < size; ++member)
      domains.push_back({member / 100, member / 6, member / 15});
    const TeamTree tree(domains, false);
    EXPECT_LE(tree.top().size(), TeamTree::widest);
    for (const std::uint32_t end : {size / 3, size - 1, size}) {
      std::vector<int> members;
      const std::vector<int> before = end < size
                                          ? tree.before(static_cast<int>(end))
                                          : std::vector(tree.top().begin(), tree.top().end());
      list_members(tree, before, members);
      std::vector<int> expected(end);
      std::iota(expected.begin(), expected.end(), 0);
      EXPECT_EQ(members, expected);
    }
  }
}

TEST(TeamTree, HasShortPathsAndFewLinesAcrossSockets) {
  for (int power = 4; power <= 8; ++power) {
    const simulation::MeetingCost cost = simulation::count_cache_lines(1 << power);
    EXPECT_LE(cost.allreduce.on_longest_path, 3 * power);
    EXPECT_EQ(cost.allreduce.across_sockets, 2);
    EXPECT_EQ(cost.broadcast.across_sockets, 3);
  }
}

}  // namespace
