// What the tests of one-sided calls share: a window of each flavor, behind one interface.
#pragma once

#include <algorithm>
#include <span>

#include "tests/behaviour/communicator_tools.hpp"

namespace windows {

using namespace tools;

inline constexpr std::array flavors{MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                    MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};

template <class Constructor, class... Arguments>
Type committed(Constructor constructor, Arguments&&... arguments) {
  Type type = make<Type>(constructor, arguments...);
  EXPECT_MPI(MPI_Type_commit(type.out()));
  return type;
}

// Each rank exposes `count` values, all equal to `first`. Errors return.
template <class Value>
class Window {
 public:
  Window(MPI_Comm comm, int flavor, std::size_t count, Value first = {})
      : comm_(comm), rank_(ask(MPI_Comm_rank, comm)), own_(count) {
    // MPICH 4.0.2 misplaces windows whose sizes are not multiples of 16.
    const MPI_Aint bytes = count * sizeof(Value);
    const MPI_Aint padded = harness::on_endpoints() ? bytes : (bytes + 15) / 16 * 16;
    Value* base = own_.data();
    if (flavor == MPI_WIN_FLAVOR_CREATE) {
      EXPECT_MPI(MPI_Win_create(base, bytes, sizeof(Value), MPI_INFO_NULL, comm, &handle_));
    } else if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
      EXPECT_MPI(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &handle_));
      EXPECT_MPI(MPI_Win_attach(handle_, base, bytes));
      addresses_.resize(ask(MPI_Comm_size, comm));
      EXPECT_MPI(MPI_Allgather(&base, 1, MPI_AINT, addresses_.data(), 1, MPI_AINT, comm));
    } else {
      const auto allocate =
          flavor == MPI_WIN_FLAVOR_SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate;
      EXPECT_MPI(allocate(padded, sizeof(Value), MPI_INFO_NULL, comm, &base, &handle_));
    }
    EXPECT_MPI(MPI_Win_set_errhandler(handle_, MPI_ERRORS_RETURN));
    memory = {base, count};
    std::fill(memory.begin(), memory.end(), first);
    EXPECT_MPI(MPI_Barrier(comm));
  }
  ~Window() {
    EXPECT_MPI(MPI_Win_free(&handle_));
    EXPECT_EQ(handle_, MPI_WIN_NULL);
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  operator MPI_Win() const { return handle_; }
  // The displacement of that rank's value.
  MPI_Aint at(int rank, MPI_Aint index) const {
    return addresses_.empty() ? index : addresses_[rank] + index * MPI_Aint{sizeof(Value)};
  }
  // Collective, outside any epoch: the own values, once every rank has come here.
  std::vector<Value> settled() const {
    EXPECT_MPI(MPI_Barrier(comm_));
    EXPECT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, rank_, 0, handle_));
    std::vector<Value> values(memory.begin(), memory.end());
    EXPECT_MPI(MPI_Win_unlock(rank_, handle_));
    EXPECT_MPI(MPI_Barrier(comm_));
    return values;
  }

  std::span<Value> memory;

 private:
  MPI_Comm comm_;
  int rank_;
  std::vector<Value> own_;
  std::vector<MPI_Aint> addresses_;
  MPI_Win handle_ = MPI_WIN_NULL;
};

// Runs body(window) on a new window of each flavor.
template <class Value, class Body>
void for_each_flavor(MPI_Comm comm, std::size_t count, Value first, Body body) {
  for (const int flavor : flavors) {
    SCOPED_TRACE("flavor " + std::to_string(flavor));
    Window<Value> window(comm, flavor, count, first);
    body(window);
  }
}

inline Ints counting(int count, int first) {
  Ints values(count);
  for (int& value : values) value = first++;
  return values;
}

}  // namespace windows
