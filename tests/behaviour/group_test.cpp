// The group calls, and groups of endpoints among those of the base.
#include <algorithm>
#include <random>

#include "tests/behaviour/communicator_tools.hpp"

namespace {

using namespace tools;

bool holds(const Ints& list, int value) { return std::count(list.begin(), list.end(), value) > 0; }

Ints those_of(Ints list, const Ints& other, bool shared) {
  std::erase_if(list, [&](int value) { return holds(other, value) != shared; });
  return list;
}

RANKS_TEST(Group, AlgebraFollowsLists) {
  const Group all = group_of(comm);
  const auto expect = [&](const Group& group, const Ints& list) {
    EXPECT_EQ(members(group, all), list);
    const int place = static_cast<int>(std::find(list.begin(), list.end(), rank) - list.begin());
    EXPECT_EQ(ask(MPI_Group_rank, group), holds(list, rank) ? place : MPI_UNDEFINED);
    if (list.empty()) EXPECT_EQ(ask(MPI_Group_compare, group, MPI_GROUP_EMPTY), MPI_IDENT);
  };
  std::mt19937 random(rank);
  const auto some = [&] {
    Ints list = sequence(size);
    std::shuffle(list.begin(), list.end(), random);
    list.resize(random() % (size + 1));
    return list;
  };
  for (int round = 0; round < harness::rounds(200); ++round) {
    const Ints a = some();
    const Ints b = some();
    const Group first = subgroup(all, a);
    const Group second = subgroup(all, b);
    expect(first, a);
    expect(make<Group>(MPI_Group_excl, all, static_cast<int>(a.size()), a.data()),
           those_of(sequence(size), a, false));
    expect(make<Group>(MPI_Group_intersection, first, second), those_of(a, b, true));
    expect(make<Group>(MPI_Group_difference, first, second), those_of(a, b, false));
    Ints both = a;
    for (const int added : those_of(b, a, false)) both.push_back(added);
    expect(make<Group>(MPI_Group_union, first, second), both);
    const bool similar = std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
    EXPECT_EQ(ask(MPI_Group_compare, first, second), a == b    ? MPI_IDENT
                                                     : similar ? MPI_SIMILAR
                                                               : MPI_UNEQUAL);
  }
}

RANKS_TEST(Group, Ranges) {
  const Group all = group_of(comm);
  int downward[][3] = {{size - 1, 0, -2}};
  const Ints named = sequence(size, size - 1, -2);
  EXPECT_EQ(members(make<Group>(MPI_Group_range_incl, all, 1, downward), all), named);
  EXPECT_EQ(members(make<Group>(MPI_Group_range_excl, all, 1, downward), all),
            those_of(sequence(size), named, false));
  if (size == 1) return;
  int rotated[][3] = {{1, size - 1, 1}, {0, 0, 5}};
  Ints expected = sequence(size, 1);
  expected.push_back(0);
  EXPECT_EQ(members(make<Group>(MPI_Group_range_incl, all, 2, rotated), all), expected);
}

RANKS_TEST(Group, TranslationKeepsProcNullAndOutlivesTheCommunicator) {
  const Group all = group_of(make<Comm>(MPI_Comm_dup, comm));
  const Ints ranks{MPI_PROC_NULL, rank, (rank + 1) % size};
  Ints found(3);
  ASSERT_MPI(MPI_Group_translate_ranks(all, 3, ranks.data(), subgroup(all, {rank}), found.data()));
  EXPECT_EQ(found, (Ints{MPI_PROC_NULL, 0, size > 1 ? MPI_UNDEFINED : 0}));
}

RANKS_TEST(Group, BadArguments) {
  const Group all = group_of(comm);
  Group made;
  int value = 0;
  EXPECT_MPI_ERROR(MPI_Group_incl(all, 1, &size, made.out()), MPI_ERR_RANK);
  EXPECT_MPI_ERROR(MPI_Group_excl(all, 1, &size, made.out()), MPI_ERR_RANK);
  EXPECT_MPI_ERROR(MPI_Group_incl(all, -1, &rank, made.out()), MPI_ERR_ARG);
  // MPICH 4.0.2 does not look for repeated ranks.
  if (harness::on_endpoints())
    EXPECT_MPI_ERROR(MPI_Group_incl(all, 2, Ints{0, 0}.data(), made.out()), MPI_ERR_RANK);
  int ranges[][3] = {{0, 0, 0}, {0, size, 1}, {0, 0, 1}, {0, 0, 1}};
  EXPECT_MPI_ERROR(MPI_Group_range_incl(all, 1, ranges, made.out()), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Group_range_incl(all, 1, ranges + 1, made.out()), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Group_range_excl(all, 2, ranges + 2, made.out()), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Group_translate_ranks(all, 1, &size, all, &value), MPI_ERR_RANK);
  EXPECT_MPI_ERROR(MPI_Group_union(all, MPI_GROUP_NULL, made.out()), MPI_ERR_GROUP);
  EXPECT_MPI_ERROR(MPI_Group_union(all, all, nullptr), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Group_size(all, nullptr), MPI_ERR_ARG);
}

RANKS_TEST(Group, StaleHandleIsAnError, .endpoints_only = true) {
  MPI_Group group = ask(MPI_Comm_group, comm);
  MPI_Group stale = group;
  ASSERT_MPI(MPI_Group_free(&group));
  EXPECT_EQ(group, MPI_GROUP_NULL);
  EXPECT_MPI_ERROR(MPI_Group_free(&stale), MPI_ERR_GROUP);
}

PROCESS_TEST(Group, CombinesWithTheBases) {
  const auto handles = endpoints_of(comm, 2);
  const Group processes = group_of(comm);
  for (const int i : {0, 1}) {
    const Group all = group_of(handles[i]);
    EXPECT_EQ(members(processes, all), sequence(2 * size, 0, 2));
    EXPECT_EQ(members(all, processes)[2 * rank + i], i == 0 ? rank : MPI_UNDEFINED);
    const Group old = make<Group>(MPI_Group_intersection, processes, all);
    EXPECT_EQ(ask(MPI_Group_compare, old, processes), MPI_IDENT);
    EXPECT_EQ(ask(MPI_Group_rank, old), i == 0 ? rank : MPI_UNDEFINED);
    EXPECT_EQ(members(make<Group>(MPI_Group_difference, all, processes), all),
              sequence(2 * size, 1, 2));
    EXPECT_EQ(ask(MPI_Group_rank, make<Group>(MPI_Group_union, processes, all)), i * size + rank);
  }
  harness::on_threads(2, [&](int i) {
    const Comm old = make<Comm>(MPI_Comm_create, handles[i], processes);
    ASSERT_EQ(old != MPI_COMM_NULL, i == 0);
    if (i == 0) EXPECT_EQ(ask(MPI_Comm_compare, old, comm), MPI_CONGRUENT);
  });
}

PROCESS_TEST(Group, TheBaseTakesOursIfTheyHoldOnlyItsRanks) {
  const auto handles = endpoints_of(comm, 2);
  const Group all = group_of(handles[0]);
  const Group reversed = subgroup(all, sequence(2 * size, 2 * size - 2, -2));
  const Ints expected = sequence(size, size - 1, -1);
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_create, comm, reversed), rank), expected);
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_create_group, comm, reversed, 1), rank), expected);
#if MPI_VERSION >= 4
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_create_from_group, reversed, "tag", MPI_INFO_NULL,
                                MPI_ERRORS_RETURN),
                     rank),
            expected);
  if (size > 1 && rank < 2) {
    const Comm inter =
        make<Comm>(MPI_Intercomm_create_from_groups, subgroup(all, {2 * rank}), 0,
                   subgroup(all, {2 - 2 * rank}), 0, "pair", MPI_INFO_NULL, MPI_ERRORS_RETURN);
    EXPECT_EQ(hear_all(inter, rank), Ints{1 - rank});
  }
#endif

  Comm made;
  EXPECT_MPI_ERROR(MPI_Comm_create(comm, all, made.out()), MPI_ERR_GROUP);
  EXPECT_MPI_ERROR(MPI_Comm_create_group(comm, all, 0, made.out()), MPI_ERR_GROUP);
#if MPI_VERSION >= 4
  const Group mixed = make<Group>(MPI_Group_union, group_of(comm), all);
  EXPECT_MPI_ERROR(
      MPI_Comm_create_from_group(mixed, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, made.out()),
      MPI_ERR_UNSUPPORTED_OPERATION);
#endif

  int* cell = nullptr;
  MPI_Win window = ask(MPI_Win_allocate, 64, 1, MPI_INFO_NULL, comm, &cell);
  *cell = -1;
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  EXPECT_MPI_ERROR(MPI_Win_post(all, 0, window), MPI_ERR_GROUP);
  EXPECT_MPI(MPI_Win_post(reversed, 0, window));
  EXPECT_MPI(MPI_Win_start(reversed, 0, window));
  EXPECT_MPI(MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window));
  EXPECT_MPI(MPI_Win_complete(window));
  EXPECT_MPI(MPI_Win_wait(window));
  EXPECT_EQ(*cell, (rank + size - 1) % size);
  EXPECT_MPI(MPI_Win_free(&window));
}

}  // namespace
