// Attributes, their callbacks, and the predefined ones.
#include <cstdint>

#include "tests/behaviour/communicator_tools.hpp"

// What the base's Fortran bindings call. The last argument is 1 for an address-sized integer.
extern "C" {
int MPII_Comm_get_attr(MPI_Comm, int, void*, int*, int);
int MPII_Comm_set_attr(MPI_Comm, int, void*, int);
void MPII_Keyval_set_proxy(int, int (*)(void*, MPI_Comm, int, void*, int, void*, void**, int*),
                           int (*)(void*, MPI_Comm, int, int, void*, void*));
}

namespace {

using namespace tools;
int null_keyval() { return MPI_KEYVAL_INVALID; }
using Keyval = Owned<int, null_keyval, MPI_Comm_free_keyval>;

void* pointer(std::intptr_t number) { return reinterpret_cast<void*>(number); }
int number(void* value) { return static_cast<int>(reinterpret_cast<std::intptr_t>(value)); }

void* get(MPI_Comm comm, int keyval) {
  void* value = nullptr;
  return ask(MPI_Comm_get_attr, comm, keyval, &value) != 0 ? value : pointer(-1);
}

// Copies add 100. Deletions are noted.
struct Log {
  Keyval new_keyval() {
    const auto copy = [](MPI_Comm, int, void* log, void* value, void* result, int* flag) {
      *static_cast<void**>(result) = pointer(number(value) + 100);
      *flag = 1;
      return static_cast<Log*>(log)->copy_code;
    };
    const auto erase = [](MPI_Comm comm, int, void* value, void* state) {
      // A callback may call MPI on its communicator.
      EXPECT_GE(ask(MPI_Comm_rank, comm), 0);
      EXPECT_NE(get(comm, MPI_TAG_UB), nullptr);
      static_cast<Log*>(state)->deleted.push_back(number(value));
      return static_cast<Log*>(state)->delete_code;
    };
    Keyval keyval;
    EXPECT_MPI(MPI_Comm_create_keyval(copy, erase, keyval.out(), this));
    return keyval;
  }

  Ints deleted;
  int copy_code = MPI_SUCCESS;
  int delete_code = MPI_SUCCESS;
};

RANKS_TEST(Attribute, IsReplacedCopiedAndDeleted) {
  Log log;
  const Keyval key = log.new_keyval();
  EXPECT_EQ(get(comm, key), pointer(-1));
  ASSERT_MPI(MPI_Comm_set_attr(comm, key, pointer(1)));
  ASSERT_MPI(MPI_Comm_set_attr(comm, key, pointer(2)));
  EXPECT_EQ(get(make<Comm>(MPI_Comm_dup, comm), key), pointer(102));
  EXPECT_EQ(get(make<Comm>(MPI_Comm_split, comm, 0, 0), key), pointer(-1));
  {
    Comm copy;
    MPI_Request request = ask(MPI_Comm_idup, comm, copy.out());
    ASSERT_MPI(MPI_Comm_set_attr(comm, key, pointer(3)));
    ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQ(get(copy, key), pointer(102));
  }
  ASSERT_MPI(MPI_Comm_delete_attr(comm, key));
  EXPECT_EQ(get(comm, key), pointer(-1));
  EXPECT_EQ(log.deleted, (Ints{1, 102, 2, 102, 3}));
}

RANKS_TEST(Attribute, OutlivesItsKeyvalAndGoesLatestFirst) {
  Log log;
  {
    const Comm copy = make<Comm>(MPI_Comm_dup, comm);
    for (const int value : {1, 2, 3})
      ASSERT_MPI(MPI_Comm_set_attr(copy, log.new_keyval(), pointer(value)));
    make<Comm>(MPI_Comm_dup, copy);
  }
  EXPECT_EQ(log.deleted, (Ints{103, 102, 101, 3, 2, 1}));
}

RANKS_TEST(Attribute, CallbacksFailTheirCalls) {
  Log log;
  const Keyval key = log.new_keyval();
  const Comm copy = make<Comm>(MPI_Comm_dup, comm);
  ASSERT_MPI(MPI_Comm_set_attr(copy, key, pointer(1)));
  log.copy_code = log.delete_code = MPI_ERR_OTHER;
  EXPECT_MPI_ERROR(MPI_Comm_set_attr(copy, key, pointer(2)), MPI_ERR_OTHER);
  EXPECT_MPI_ERROR(MPI_Comm_delete_attr(copy, key), MPI_ERR_OTHER);
  Comm made;
  EXPECT_MPI_ERROR(MPI_Comm_dup(copy, made.out()), MPI_ERR_OTHER);
  EXPECT_EQ(made, MPI_COMM_NULL);
  EXPECT_EQ(get(copy, key), pointer(1));
  log.delete_code = MPI_SUCCESS;
}

RANKS_TEST(Attribute, OneRanksFailedCopyUndoesTheOthers, .endpoints_only = true) {
  Log log;
  const Keyval key = log.new_keyval();
  ASSERT_MPI(MPI_Comm_set_attr(comm, key, pointer(1)));
  if (rank == 0) log.copy_code = MPI_ERR_OTHER;
  Comm made;
  EXPECT_MPI_ERROR(MPI_Comm_dup(comm, made.out()), MPI_ERR_OTHER);
  EXPECT_EQ(log.deleted, rank == 0 ? Ints{} : Ints{101});
  EXPECT_MPI(MPI_Comm_delete_attr(comm, key));
}

RANKS_TEST(Attribute, Predefined) {
  const auto value = [](MPI_Comm on, int keyval) { return *static_cast<int*>(get(on, keyval)); };
  const int highest_tag = value(comm, MPI_TAG_UB);
  EXPECT_GE(highest_tag, value(MPI_COMM_WORLD, MPI_TAG_UB));
  int received = -1;
  EXPECT_MPI(MPI_Sendrecv(&rank, 1, MPI_INT, rank, highest_tag, &received, 1, MPI_INT, rank,
                          highest_tag, comm, MPI_STATUS_IGNORE));
  EXPECT_EQ(received, rank);
  EXPECT_EQ(value(comm, MPI_IO), MPI_ANY_SOURCE);
  EXPECT_GE(value(MPI_COMM_WORLD, MPIX_ENDPOINTS_ADVISED), 1);
  EXPECT_GE(value(MPI_COMM_WORLD, MPIX_ENDPOINTS), value(comm, MPIX_ENDPOINTS_ADVISED));
  if (const char* setting = getenv("MPIX_MAX_ENDPOINTS")) {
    EXPECT_EQ(value(MPI_COMM_WORLD, MPIX_ENDPOINTS), std::stoi(setting));
  }
}

RANKS_TEST(Attribute, BadKeyvals) {
  int of_types = MPI_KEYVAL_INVALID;
  ASSERT_MPI(
      MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &of_types, nullptr));
  for (const int keyval : Ints{MPI_KEYVAL_INVALID, MPI_TAG_UB, MPIX_ENDPOINTS, of_types}) {
    EXPECT_MPI_ERROR(MPI_Comm_set_attr(comm, keyval, nullptr), MPI_ERR_KEYVAL);
    EXPECT_MPI_ERROR(MPI_Comm_delete_attr(comm, keyval), MPI_ERR_KEYVAL);
  }
  void* value = nullptr;
  int flag = 0;
  EXPECT_MPI_ERROR(MPI_Comm_get_attr(comm, of_types, &value, &flag), MPI_ERR_KEYVAL);
  EXPECT_MPI_ERROR(MPI_Comm_get_attr(comm, MPI_TAG_UB, &value, nullptr), MPI_ERR_ARG);
  EXPECT_MPI(MPI_Type_free_keyval(&of_types));
}

RANKS_TEST(Attribute, DeprecatedSpellings) {
  int key = MPI_KEYVAL_INVALID;
  ASSERT_MPI(MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &key, nullptr));
  ASSERT_MPI(MPI_Attr_put(comm, key, &rank));
  void* value = nullptr;
  EXPECT_EQ(ask(MPI_Attr_get, make<Comm>(MPI_Comm_dup, comm), key, &value), 1);
  EXPECT_EQ(value, &rank);
  ASSERT_MPI(MPI_Attr_delete(comm, key));
  EXPECT_EQ(ask(MPI_Attr_get, comm, key, &value), 0);
  EXPECT_MPI(MPI_Keyval_free(&key));
  EXPECT_EQ(key, MPI_KEYVAL_INVALID);

#ifdef MPIX_BASE_HAS_MPI_Errhandler_set
  ASSERT_MPI(MPI_Errhandler_set(comm, MPI_ERRORS_ARE_FATAL));
  EXPECT_EQ(ask(MPI_Errhandler_get, comm), MPI_ERRORS_ARE_FATAL);
#endif
}

// These hooks are part of MPICH's ABI.
#ifdef MPICH_VERSION
RANKS_TEST(Attribute, AsFortranSeesThem) {
  const auto fortran_get = [](MPI_Comm on, int keyval) {
    void* value = nullptr;
    int flag = 0;
    EXPECT_MPI(MPII_Comm_get_attr(on, keyval, &value, &flag, 1));
    return flag != 0 ? number(value) : -1;
  };
  EXPECT_EQ(fortran_get(comm, MPI_TAG_UB + 1), *static_cast<int*>(get(comm, MPI_TAG_UB)));
  EXPECT_EQ(fortran_get(comm, MPI_IO + 1), MPI_ANY_SOURCE);
  EXPECT_EQ(fortran_get(MPI_COMM_WORLD, MPIX_ENDPOINTS),
            *static_cast<int*>(get(comm, MPIX_ENDPOINTS)));

  Log log;
  const Keyval key = log.new_keyval();
  MPII_Keyval_set_proxy(
      key,
      [](void*, MPI_Comm, int, void*, int, void* value, void** copy, int* flag) {
        *copy = pointer(2 * number(value));
        *flag = 1;
        return MPI_SUCCESS;
      },
      [](void*, MPI_Comm, int, int, void* value, void* state) {
        static_cast<Log*>(state)->deleted.push_back(-number(value));
        return MPI_SUCCESS;
      });
  ASSERT_MPI(MPII_Comm_set_attr(comm, key, pointer(21), 1));
  EXPECT_EQ(*static_cast<MPI_Aint*>(get(comm, key)), 21);
  EXPECT_EQ(fortran_get(make<Comm>(MPI_Comm_dup, comm), key), 42);
  EXPECT_MPI(MPI_Comm_delete_attr(comm, key));
  EXPECT_EQ(log.deleted, (Ints{-42, -21}));
}
#endif

PROCESS_TEST(Attribute, KeyvalsAreSharedAndValuesAreNot) {
  Log log;
  const Keyval key = log.new_keyval();
  {
    const auto handles = endpoints_of(comm, 2);
    ASSERT_MPI(MPI_Comm_set_attr(comm, key, pointer(1)));
    ASSERT_MPI(MPI_Comm_set_attr(handles[1], key, pointer(2)));
    EXPECT_EQ(get(handles[0], key), pointer(-1));
  }
  EXPECT_MPI(MPI_Comm_delete_attr(comm, key));
  EXPECT_EQ(log.deleted, (Ints{2, 1}));
}

// MPICH does not lock the attributes of its own communicators.
PROCESS_TEST(Attribute, ThreadsChangeThoseOfOneBaseCommunicatorAtOnce) {
  harness::on_threads(4, [&](int thread) {
    Log log;
    std::array<Keyval, 2> keys{log.new_keyval(), log.new_keyval()};
    const int rounds = harness::rounds(20000);
    for (int round = 0; round < rounds; ++round) {
      for (const int key : keys) ASSERT_MPI(MPI_Comm_set_attr(comm, key, pointer(thread + round)));
      for (const int key : keys) {
        ASSERT_EQ(get(comm, key), pointer(thread + round));
        ASSERT_MPI(MPI_Comm_delete_attr(comm, key));
      }
    }
    EXPECT_EQ(std::ssize(log.deleted), 2 * rounds);
  });
}

// So no lock may be held in a callback.
PROCESS_TEST(Attribute, DeleteCallbacksOnABaseCommunicatorMayWaitForEachOther) {
  const auto handles = endpoints_of(MPI_COMM_SELF, 2);
  harness::on_threads(2, [&](int thread) {
    const auto meet = [](MPI_Comm, int, void* own, void*) {
      return MPI_Barrier(*static_cast<MPI_Comm*>(own));
    };
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm own = handles[thread];
    ASSERT_MPI(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet, &key, nullptr));
    ASSERT_MPI(MPI_Comm_set_attr(comm, key, &own));
    EXPECT_MPI(MPI_Comm_delete_attr(comm, key));
    EXPECT_MPI(MPI_Comm_free_keyval(&key));
  });
}

}  // namespace
