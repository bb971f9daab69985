// Constructors, intercommunicators, comparisons, names and hints.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/behaviour/communicator_tools.hpp"

namespace {

using namespace tools;

Comm split(MPI_Comm comm, int color, int key) {
  return make<Comm>(MPI_Comm_split, comm, color, key);
}

// Between the even ranks and the odd ones.
Comm even_and_odd(MPI_Comm comm, int rank) {
  return make<Comm>(MPI_Intercomm_create, split(comm, rank % 2, 0), 0, comm, 1 - rank % 2, 7);
}

Info info_with(const char* key, const char* value) {
  Info info = make<Info>(MPI_Info_create);
  MPI_Info_set(info, key, value);
  return info;
}

std::string hint(MPI_Comm comm, const char* key) {
  return value_of(make<Info>(MPI_Comm_get_info, comm), key);
}

std::string name_of(MPI_Comm comm) {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  const int length = ask(MPI_Comm_get_name, comm, name.data());
  EXPECT_EQ(name[length], '\0');
  return {name.data(), static_cast<std::size_t>(length)};
}

RANKS_TEST(Communicator, DuplicateHasAContextOfItsOwn) {
  const Comm copy = make<Comm>(MPI_Comm_dup, comm);
  EXPECT_EQ(ask(MPI_Comm_compare, comm, comm), MPI_IDENT);
  EXPECT_EQ(ask(MPI_Comm_compare, comm, copy), MPI_CONGRUENT);
  int stray = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request));
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_dup, comm), rank), sequence(size));
  EXPECT_EQ(hear_all(copy, rank), sequence(size));
  EXPECT_MPI(MPI_Send(&size, 1, MPI_INT, rank, 0, comm));
  EXPECT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(stray, size);
  EXPECT_EQ(ask(MPI_Comm_get_errhandler, copy), MPI_ERRORS_RETURN);
}

RANKS_TEST(Communicator, DuplicationsOverlapInAnyOrder) {
  std::array<Comm, 2> parents{make<Comm>(MPI_Comm_dup, comm), make<Comm>(MPI_Comm_dup, comm)};
  std::array<Comm, 4> copies;
  std::array<MPI_Request, 4> requests{};
  for (int step = 0; step < 4; ++step) {
    const int i = step ^ (rank % 2);
    ASSERT_MPI(MPI_Comm_idup(parents[i % 2], copies[i].out(), &requests[i]));
  }
  EXPECT_EQ(hear_all(split(parents[0], 0, 0), rank), sequence(size));
  ASSERT_MPI(MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE));
  for (int i = 0; i < 4; ++i) {
    ASSERT_MPI(MPI_Isend(&rank, i % 2, MPI_INT, (rank + 1) % size, i, copies[i], &requests[i]));
  }
  for (int i = 3; i >= 0; --i) {
    MPI_Status status;
    int value = 0;
    ASSERT_MPI(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], &status));
    EXPECT_EQ(status.MPI_TAG, i);
  }
  EXPECT_MPI(MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE));
}

RANKS_TEST(Communicator, ContextsDoNotRunOut, .endpoints_only = true) {
  std::vector<Comm> copies;
  copies.reserve(harness::rounds(3000));
  for (int i = 0; i < harness::rounds(3000); ++i) copies.push_back(make<Comm>(MPI_Comm_dup, comm));
  EXPECT_EQ(hear_all(copies.back(), rank), sequence(size));
}

RANKS_TEST(Communicator, SplitOrdersByKeyThenRank) {
  Ints expected = sequence(size, rank % 3, 3);
  EXPECT_EQ(hear_all(split(comm, rank % 3, 4), rank), expected);
  std::reverse(expected.begin(), expected.end());
  EXPECT_EQ(hear_all(split(comm, rank % 3, -rank), rank), expected);
  EXPECT_EQ(ask(MPI_Comm_compare, comm, split(comm, 1, -rank)),
            size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);

  const Comm others = split(comm, rank == 0 ? MPI_UNDEFINED : 0, 0);
  ASSERT_EQ(others == MPI_COMM_NULL, rank == 0);
  if (rank == 0) return;
  EXPECT_EQ(hear_all(others, rank), sequence(size, 1));
  EXPECT_EQ(ask(MPI_Comm_compare, comm, others), MPI_UNEQUAL);
}

RANKS_TEST(Communicator, SplitByType) {
  const auto by = [&](int type, MPI_Info info) {
    return make<Comm>(MPI_Comm_split_type, comm, type, 0, info);
  };
  // Tests run on one node.
  EXPECT_EQ(hear_all(by(MPI_COMM_TYPE_SHARED, MPI_INFO_NULL), rank), sequence(size));
#if MPI_VERSION >= 4
  const Info shared = info_with("mpi_hw_resource_type", "mpi_shared_memory");
  EXPECT_EQ(hear_all(by(MPI_COMM_TYPE_HW_GUIDED, shared), rank), sequence(size));
  EXPECT_EQ(by(MPI_COMM_TYPE_HW_GUIDED, MPI_INFO_NULL), MPI_COMM_NULL);
  const Comm part = by(MPI_COMM_TYPE_HW_UNGUIDED, make<Info>(MPI_Info_create));
  if (part != MPI_COMM_NULL) EXPECT_LT(ask(MPI_Comm_size, part), size);
#endif

  const Ints processes = hear_all(comm, getpid());
  Ints siblings;
  for (const int other : sequence(size, 1)) {
    if (processes[other] == getpid()) siblings.push_back(other);
  }
  const Comm space = by(rank == 0 ? MPI_UNDEFINED : MPIX_COMM_TYPE_ADDRESS_SPACE, MPI_INFO_NULL);
  ASSERT_EQ(space == MPI_COMM_NULL, rank == 0);
  if (rank != 0) EXPECT_EQ(hear_all(space, rank), siblings);
}

RANKS_TEST(Communicator, CreateFromDisjointGroups) {
  Ints own = sequence(size, rank % 2, 2);
  std::reverse(own.begin(), own.end());
  const Group group = subgroup(group_of(comm), own);
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_create, comm, group), rank), own);
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_create_group, comm, group, 3), rank), own);
  EXPECT_EQ(make<Comm>(MPI_Comm_create, comm, MPI_GROUP_EMPTY), MPI_COMM_NULL);
  EXPECT_EQ(make<Comm>(MPI_Comm_create_group, comm, MPI_GROUP_EMPTY, 0), MPI_COMM_NULL);
}

RANKS_TEST(Communicator, CreateGroupNeedsOnlyItsMembers, .least_ranks = 2) {
  Comm copy;
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_MPI(MPI_Comm_idup(comm, copy.out(), &request));
  if (rank > 0) {
    const Group group = subgroup(group_of(comm), sequence(size, 1));
    EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_create_group, comm, group, 0), rank), sequence(size, 1));
  }
  ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(hear_all(copy, rank), sequence(size));
}

#if MPI_VERSION >= 4
RANKS_TEST(Communicator, FromAGroupAlone, .least_ranks = 2) {
  const Ints others = sequence(size - 1, size - 2, -1);
  if (rank == size - 1) return;
  const Group group = subgroup(group_of(comm), others);
  for (const char* tag : {"one", "one", "another"}) {
    const Comm made =
        make<Comm>(MPI_Comm_create_from_group, group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN);
    EXPECT_EQ(hear_all(made, rank), others);
    EXPECT_MPI(MPI_Barrier(made));
  }
}

RANKS_TEST(Communicator, FromTwoGroupsAlone, .least_ranks = 2) {
  const Ints own = sequence(size, rank % 2, 2), others = sequence(size, 1 - rank % 2, 2);
  const Group local = subgroup(group_of(comm), own), remote = subgroup(group_of(comm), others);
  const int leader = own.size() - 1, remote_leader = others.size() - 1;
  for (int round = 0; round < 2; ++round) {
    const Comm made = make<Comm>(MPI_Intercomm_create_from_groups, local, leader, remote,
                                 remote_leader, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN);
    EXPECT_EQ(hear_all(made, rank), others);
    EXPECT_MPI(MPI_Barrier(made));
  }
}

PROCESS_TEST(Communicator, FromGroupsThatAreEmptyOrOutliveTheirEndpoint) {
  auto handles = endpoints_of(MPI_COMM_SELF, 2);
  const Group group = group_of(handles[1]);
  EXPECT_EQ(make<Comm>(MPI_Intercomm_create_from_groups, group, 0, MPI_GROUP_EMPTY, 0, "none",
                       MPI_INFO_NULL, MPI_ERRORS_RETURN),
            MPI_COMM_NULL);
  handles.clear();
  Comm made;
  EXPECT_MPI_ERROR(
      MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_RETURN, made.out()),
      MPI_ERR_GROUP);
}
#endif

RANKS_TEST(Communicator, FreedWhileInUse) {
  MPI_Comm copy = MPI_COMM_NULL;
  ASSERT_MPI(MPI_Comm_dup(comm, &copy));
  const Ints sent(50000, rank);
  Ints received(sent.size());
  std::array<MPI_Request, 2> requests{};
  ASSERT_MPI(MPI_Irecv(received.data(), 50000, MPI_INT, MPI_ANY_SOURCE, 0, copy, &requests[0]));
  ASSERT_MPI(MPI_Isend(sent.data(), 50000, MPI_INT, (rank + 1) % size, 0, copy, &requests[1]));
  ASSERT_MPI(MPI_Comm_free(&copy));
  EXPECT_EQ(copy, MPI_COMM_NULL);
  ASSERT_MPI(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
  EXPECT_EQ(received.back(), (rank + size - 1) % size);

  ASSERT_MPI(MPI_Comm_dup(comm, &copy));
  EXPECT_MPI(MPI_Comm_disconnect(&copy));
  EXPECT_EQ(copy, MPI_COMM_NULL);
}

RANKS_TEST(Communicator, Names) {
  EXPECT_EQ(name_of(comm), "");
  const std::string own = "rank " + std::to_string(rank);
  ASSERT_MPI(MPI_Comm_set_name(comm, own.c_str()));
  EXPECT_EQ(name_of(make<Comm>(MPI_Comm_dup, comm)), "");
  EXPECT_EQ(name_of(comm), own);
  ASSERT_MPI(MPI_Comm_set_name(comm, std::string(300, 'x').c_str()));
  EXPECT_EQ(name_of(comm), std::string(MPI_MAX_OBJECT_NAME - 1, 'x'));
  EXPECT_EQ(name_of(MPI_COMM_SELF), "MPI_COMM_SELF");
}

RANKS_TEST(Communicator, Hints) {
  const char* const key = "mpi_assert_no_any_tag";
  const Info asserted = info_with(key, "true");
  EXPECT_EQ(hint(comm, key), "false");
  EXPECT_EQ(hint(make<Comm>(MPI_Comm_dup_with_info, comm, asserted), key), "true");
  Comm copy;
#if MPI_VERSION >= 4
  MPI_Request request = ask(MPI_Comm_idup_with_info, comm, asserted, copy.out());
  ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
#else
  ASSERT_MPI(MPI_Comm_dup_with_info(comm, asserted, copy.out()));
#endif
  ASSERT_MPI(MPI_Comm_set_info(copy, info_with("unknown", "true")));
  EXPECT_EQ(hint(copy, key), "true");
  EXPECT_EQ(hint(copy, "unknown"), "(none)");
  ASSERT_MPI(MPI_Comm_set_info(copy, info_with(key, "false")));
  EXPECT_EQ(hint(copy, key), "false");
}

RANKS_TEST(Communicator, InfoTellsTheTransports, .endpoints_only = true) {
  const char* const setting = getenv("MPIX_TRANSPORTS");
  const std::string allowed = setting != nullptr ? setting : "thread,shm,verbs,ofi,mpi";
  const std::string to_self = hint(split(comm, rank, 0), "mpix_transports");
  EXPECT_EQ(to_self, allowed.substr(0, allowed.find(',')));
  EXPECT_EQ(hint(comm, "mpix_transports").find(to_self), 0U);
  EXPECT_EQ(hint(comm, "mpix_device") == "none", hint(comm, "mpix_queue_pairs") == "0");
  if (to_self == "ofi") EXPECT_NE(hint(comm, "mpix_provider"), "none");
}

RANKS_TEST(Communicator, BadArguments) {
  Comm made;
  int value = 0;
  EXPECT_MPI_ERROR(MPI_Comm_dup(comm, nullptr), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Comm_split(comm, 0, 0, nullptr), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Comm_create(comm, MPI_GROUP_NULL, made.out()), MPI_ERR_GROUP);
  EXPECT_MPI_ERROR(MPI_Comm_create_group(comm, group_of(comm), -4, made.out()), MPI_ERR_TAG);
  // MPICH 4.0.2 does not check these.
  if (harness::on_endpoints()) {
    EXPECT_MPI_ERROR(MPI_Comm_remote_size(comm, &value), MPI_ERR_COMM);
    EXPECT_MPI_ERROR(MPI_Intercomm_merge(comm, 0, made.out()), MPI_ERR_COMM);
  }
  EXPECT_MPI_ERROR(MPI_Intercomm_create(comm, size, comm, 0, 0, made.out()), MPI_ERR_RANK);
  EXPECT_MPI_ERROR(MPI_Comm_compare(comm, MPI_COMM_NULL, &value), MPI_ERR_COMM);
  if (size > 1) {
    EXPECT_MPI_ERROR(MPI_Comm_create(split(comm, rank, 0), group_of(comm), made.out()),
                     MPI_ERR_GROUP);
  }
}

RANKS_TEST(Communicator, OneRanksMistakeFailsOnAll, .endpoints_only = true) {
  const bool errs = rank == size - 1;
  Comm made;
  MPI_Comm* const result = errs ? nullptr : made.out();
  EXPECT_MPI_ERROR(MPI_Comm_dup(comm, result), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Comm_split(comm, errs ? -5 : 0, 0, made.out()), MPI_ERR_ARG);
  EXPECT_MPI_ERROR(
      MPI_Comm_split_type(comm, errs ? 77 : MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, made.out()),
      MPI_ERR_ARG);
  EXPECT_MPI_ERROR(MPI_Comm_create(comm, errs ? MPI_GROUP_NULL : MPI_GROUP_EMPTY, made.out()),
                   MPI_ERR_GROUP);
  EXPECT_MPI_ERROR(MPI_Comm_create_group(comm, group_of(comm), 0, result), MPI_ERR_ARG);
  if (size > 1) {
    EXPECT_MPI_ERROR(
        MPI_Intercomm_create(split(comm, rank % 2, 0), 0, comm, 1 - rank % 2, 0, result),
        MPI_ERR_ARG);
    EXPECT_MPI_ERROR(MPI_Intercomm_merge(even_and_odd(comm, rank), 0, result), MPI_ERR_ARG);
  }
  EXPECT_EQ(made, MPI_COMM_NULL);

  MPI_Comm pending = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = MPI_Comm_idup(comm, &pending, errs ? nullptr : &request);
  EXPECT_MPI_ERROR(errs ? code : MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_ARG);
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_dup, comm), rank), sequence(size));
}

RANKS_TEST(Intercommunicator, JoinsTwoGroups, .least_ranks = 2) {
  const Ints own = sequence(size, rank % 2, 2);
  const Ints others = sequence(size, 1 - rank % 2, 2);
  const Comm half = split(comm, rank % 2, 0);
  // The peer communicator matters only at the leader.
  const Comm inter = make<Comm>(MPI_Intercomm_create, half, static_cast<int>(own.size()) - 1,
                                rank == own.back() ? comm : MPI_COMM_NULL, others.back(), 9);
  EXPECT_EQ(ask(MPI_Comm_test_inter, inter), 1);
  EXPECT_EQ(ask(MPI_Comm_rank, inter), rank / 2);
  EXPECT_EQ(hear_all(inter, rank), others);
  EXPECT_EQ(members(group_of(inter), group_of(comm)), own);
  EXPECT_EQ(members(make<Group>(MPI_Comm_remote_group, inter), group_of(comm)), others);
  EXPECT_EQ(ask(MPI_Comm_compare, inter, half), MPI_UNEQUAL);
  EXPECT_EQ(ask(MPI_Comm_compare, inter, even_and_odd(comm, rank)), MPI_CONGRUENT);
}

RANKS_TEST(Intercommunicator, Merges, .least_ranks = 2) {
  const Comm inter = even_and_odd(comm, rank);
  for (const int low : {0, 1}) {
    Ints expected = sequence(size, low, 2);
    for (const int other : sequence(size, 1 - low, 2)) expected.push_back(other);
    EXPECT_EQ(hear_all(make<Comm>(MPI_Intercomm_merge, inter, rank % 2 != low), rank), expected);
  }
  const Comm tied = make<Comm>(MPI_Intercomm_merge, inter, 1);
  EXPECT_EQ(hear_all(tied, ask(MPI_Comm_rank, tied)), sequence(size));
}

RANKS_TEST(Intercommunicator, IsDuplicatedAndSplit, .least_ranks = 2) {
  const Comm inter = even_and_odd(comm, rank);
  Ints others = sequence(size, 1 - rank % 2, 2);
  Comm later;
  MPI_Request request = ask(MPI_Comm_idup, inter, later.out());
  EXPECT_EQ(hear_all(make<Comm>(MPI_Comm_dup, inter), rank), others);
  ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  EXPECT_EQ(hear_all(later, rank), others);

  // A color that one side lacks gives nothing.
  const Comm pair = split(later, rank / 2, 0);
  ASSERT_EQ(pair != MPI_COMM_NULL, (rank ^ 1) < size);
  if (pair != MPI_COMM_NULL) EXPECT_EQ(hear_all(pair, rank), Ints{rank ^ 1});
  std::reverse(others.begin(), others.end());
  EXPECT_EQ(hear_all(split(inter, 0, -rank), rank), others);

  const Comm leaders = make<Comm>(MPI_Comm_create, inter, subgroup(group_of(inter), {0}));
  ASSERT_EQ(leaders != MPI_COMM_NULL, rank < 2);
  if (rank < 2) EXPECT_EQ(hear_all(leaders, rank), Ints{1 - rank});
}

PROCESS_TEST(Communicator, HandlesForDifferentRanksAreAliased) {
  const auto handles = endpoints_of(comm, 2);
  EXPECT_EQ(ask(MPI_Comm_compare, handles[0], handles[1]), MPIX_ALIASED);
  EXPECT_EQ(ask(MPI_Group_compare, group_of(handles[0]), group_of(handles[1])), MPIX_ALIASED);
  EXPECT_EQ(ask(MPI_Group_compare, group_of(handles[1]), group_of(handles[1])), MPI_IDENT);
  EXPECT_EQ(ask(MPI_Comm_compare, handles[0], comm), MPI_UNEQUAL);
  EXPECT_EQ(ask(MPI_Comm_compare, comm, endpoints_of(comm, 1)[0]), MPI_CONGRUENT);
}

PROCESS_TEST(Communicator, TheColorsOfOneSplitAreUnequal) {
  const auto handles = endpoints_of(comm, 3);
  std::array<Comm, 3> parts;
  harness::on_threads(
      3, [&](int own) { EXPECT_MPI(MPI_Comm_split(handles[own], own / 2, 0, parts[own].out())); });
  EXPECT_EQ(ask(MPI_Comm_compare, parts[0], parts[1]), MPIX_ALIASED);
  EXPECT_EQ(ask(MPI_Comm_compare, parts[0], parts[2]), MPI_UNEQUAL);
}

PROCESS_TEST(Communicator, ABadInfoOnOneCallerFailsTheCreationEverywhere) {
  const MPI_Info info = rank == 0 ? harness::wrong_handle<MPI_Info>(MPI_INT) : MPI_INFO_NULL;
  MPI_Comm handle = MPI_COMM_NULL;
  EXPECT_MPI_ERROR(MPIX_Comm_create_endpoints(comm, 1, info, &handle), MPI_ERR_INFO);
  EXPECT_EQ(handle, MPI_COMM_NULL);
}

// The two sides' endpoints are made apart, so their addresses must travel with the call.
PROCESS_TEST(Intercommunicator, JoinsEndpointsThatHaveNeverMet, .least_ranks = 2) {
  const auto peers = endpoints_of(comm, 1);
  if (rank > 1) return;
  for (const MPI_Comm peer : {comm, static_cast<MPI_Comm>(peers[0])}) {
    const auto handles = endpoints_of(MPI_COMM_SELF, 2 + rank);
    harness::on_threads(2 + rank, [&](int i) {
      const Comm inter = make<Comm>(MPI_Intercomm_create, handles[i], 0, peer, 1 - rank, 4);
      EXPECT_EQ(hear_all(inter, i), sequence(3 - rank));
      EXPECT_EQ(hear_all(make<Comm>(MPI_Intercomm_merge, inter, rank), 2 * rank + i), sequence(5));
    });
  }
}

PROCESS_TEST(Intercommunicator, EndpointsDoNotJoinProcesses, .least_ranks = 2) {
  const auto peers = endpoints_of(comm, 1);
  const Comm processes = split(comm, rank > 0 ? 1 : 0, 0);
  for (const MPI_Comm peer : {comm, static_cast<MPI_Comm>(peers[0])}) {
    const auto handles = endpoints_of(MPI_COMM_SELF, 2);
    harness::on_threads(rank == 0 ? 2 : 1, [&](int i) {
      const MPI_Comm local = rank == 0 ? handles[i] : processes;
      Comm inter;
      EXPECT_MPI_ERROR(MPI_Intercomm_create(local, 0, peer, rank == 0, 4, inter.out()),
                       MPI_ERR_COMM);
      EXPECT_EQ(inter, MPI_COMM_NULL);
    });
  }
}

}  // namespace
