// What the tests of communicators, groups, attributes and topologies have in common.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <vector>

#include "tests/harness/harness.hpp"

namespace tools {

using Ints = std::vector<int>;

// Frees the handle that a call writes through out(), if it has written one. The null handle comes
// from a function, since in the standard ABI it is no constant.
template <class Handle, Handle (*null_handle)(), int (*release)(Handle*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept { std::swap(handle_, other.handle_); }
  ~Owned() {
    if (handle_ != null_handle()) EXPECT_MPI(release(&handle_));
  }
  Handle* out() { return &handle_; }
  operator Handle() const { return handle_; }

 private:
  Handle handle_ = null_handle();
};
inline MPI_Comm null_comm() { return MPI_COMM_NULL; }
inline MPI_Group null_group() { return MPI_GROUP_NULL; }
inline MPI_Info null_info() { return MPI_INFO_NULL; }
inline MPI_Datatype null_type() { return MPI_DATATYPE_NULL; }
inline MPI_Op null_op() { return MPI_OP_NULL; }
using Comm = Owned<MPI_Comm, null_comm, MPI_Comm_free>;
using Group = Owned<MPI_Group, null_group, MPI_Group_free>;
using Info = Owned<MPI_Info, null_info, MPI_Info_free>;
using Type = Owned<MPI_Datatype, null_type, MPI_Type_free>;
using Op = Owned<MPI_Op, null_op, MPI_Op_free>;

// The int or the handle that a query writes through its last parameter.
template <class... Parameters, class... Arguments>
auto ask(int (*query)(Parameters...), Arguments&&... arguments) {
  using Last = std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>;
  std::remove_pointer_t<Last> answer{};
  if constexpr (std::is_integral_v<decltype(answer)>) answer = -99;
  EXPECT_MPI(query(arguments..., &answer));
  return answer;
}

// The handle that a constructor writes through its last parameter.
template <class Result, class Constructor, class... Arguments>
Result make(Constructor constructor, Arguments&&... arguments) {
  Result result;
  EXPECT_MPI(constructor(arguments..., result.out()));
  return result;
}

inline std::string value_of(MPI_Info info, const std::string& key) {
  std::array<char, 100> value{};
  return ask(MPI_Info_get, info, key.c_str(), 99, value.data()) != 0 ? value.data() : "(none)";
}

inline std::vector<Comm> endpoints_of(MPI_Comm parent, int count) {
  std::vector<MPI_Comm> handles(count);
  EXPECT_MPI(MPIX_Comm_create_endpoints(parent, count, MPI_INFO_NULL, handles.data()));
  std::vector<Comm> owned(count);
  for (int i = 0; i < count; ++i) *owned[i].out() = handles[i];
  return owned;
}

inline Group group_of(MPI_Comm comm) { return make<Group>(MPI_Comm_group, comm); }

inline Group subgroup(MPI_Group group, const Ints& ranks) {
  return make<Group>(MPI_Group_incl, group, static_cast<int>(ranks.size()), ranks.data());
}

// From `first` in steps, while within 0 and `size`.
inline Ints sequence(int size, int first = 0, int step = 1) {
  Ints values;
  for (int value = first; value >= 0 && value < size; value += step) values.push_back(value);
  return values;
}

// The ranks that the group's members have in `other`.
inline Ints members(MPI_Group group, MPI_Group other) {
  const int size = ask(MPI_Group_size, group);
  Ints ranks(size);
  if (size > 0) {
    EXPECT_MPI(MPI_Group_translate_ranks(group, size, sequence(size).data(), other, ranks.data()));
  }
  return ranks;
}

// Each rank tells each of its peers its value, so this shows who is really there.
inline Ints hear_all(MPI_Comm comm, int value) {
  const bool inter = ask(MPI_Comm_test_inter, comm) != 0;
  const int peers = ask(inter ? MPI_Comm_remote_size : MPI_Comm_size, comm);
  Ints heard(peers, -1);
  std::vector<MPI_Request> requests;
  for (int peer = 0; peer < peers; ++peer) {
    EXPECT_MPI(MPI_Irecv(&heard[peer], 1, MPI_INT, peer, 5, comm, &requests.emplace_back()));
    EXPECT_MPI(MPI_Isend(&value, 1, MPI_INT, peer, 5, comm, &requests.emplace_back()));
  }
  EXPECT_MPI(MPI_Waitall(2 * peers, requests.data(), MPI_STATUSES_IGNORE));
  return heard;
}

}  // namespace tools
