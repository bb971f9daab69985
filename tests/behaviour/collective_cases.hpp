// Runs a test of a collective in every form, at sizes round each algorithm's limits, and with the
// root, MPI_IN_PLACE and the buffers' layouts changing from case to case.
#pragma once

#include <functional>
#include <vector>

#include "tests/harness/harness.hpp"

namespace collective_cases {

enum class Form { blocking, nonblocking, persistent };
inline constexpr int forms = MPI_VERSION >= 4 ? 3 : 2;

// An array that serves the int form and the large-count form.
class Numbers {
 public:
  void add(int value) {
    narrow_.push_back(value);
    wide_.push_back(value);
    widest_.push_back(value);
  }
  operator const int*() const { return narrow_.empty() ? &none_ : narrow_.data(); }
  // MPI_Aint and MPI_Count are each one of these, and not the same one on every base.
  operator const long*() const { return wide_.empty() ? &wide_none_ : wide_.data(); }
  operator const long long*() const { return widest_.empty() ? &widest_none_ : widest_.data(); }
  int at(int index) const { return narrow_.at(index); }

 private:
  static constexpr int none_ = 0;
  static constexpr long wide_none_ = 0;
  static constexpr long long widest_none_ = 0;
  std::vector<int> narrow_;
  std::vector<long> wide_;
  std::vector<long long> widest_;
};

using CountOf = std::function<int(int part)>;
using ValueOf = std::function<unsigned(int part, int index)>;

// A buffer of parts, and what it should hold afterwards. That includes its untouched gaps.
class Side {
 public:
  static constexpr unsigned gap = 0xdeadbeef;

  Side() {
    MPI_Type_create_resized(MPI_UNSIGNED, 0, 2 * sizeof(unsigned), &strided_);
    MPI_Type_commit(&strided_);
  }
  ~Side() { MPI_Type_free(&strided_); }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  // `shuffled` parts lie in reverse order, with room between them.
  void shape(int parts, const CountOf& count_of, bool shuffled = false) {
    std::vector<int> starts(parts);
    int end = 0;
    for (int i = 0; i < parts; ++i) {
      const int part = shuffled ? parts - 1 - i : i;
      starts[part] = end;
      end += count_of(part) + (shuffled ? 1 : 0);
    }
    for (int part = 0; part < parts; ++part) {
      counts.add(count_of(part));
      displacements.add(starts[part]);
      byte_displacements.add(starts[part] * stride * static_cast<int>(sizeof(unsigned)));
    }
    types.assign(parts + 1, type());
    values.assign(end * stride + 1, gap);
    expected = values;
  }

  void fill(int part, const ValueOf& value_of) {
    write(values, part, value_of);
    expect(part, value_of);
  }
  void expect(int part, const ValueOf& value_of) { write(expected, part, value_of); }

  MPI_Datatype type() const { return stride == 1 ? MPI_UNSIGNED : strided_; }
  unsigned* data() { return values.data(); }

  int stride = 1;
  Numbers counts, displacements, byte_displacements;
  std::vector<MPI_Datatype> types;
  std::vector<unsigned> values, expected;

 private:
  void write(std::vector<unsigned>& into, int part, const ValueOf& value_of) const {
    unsigned* item = into.data() + displacements.at(part) * stride;
    for (int i = 0, count = counts.at(part); i < count; ++i) item[i * stride] = value_of(part, i);
  }

  MPI_Datatype strided_ = MPI_DATATYPE_NULL;
};

struct Case {
  // Makes the call, and then compares both buffers with what they should hold.
  void run(const std::function<int(MPI_Request*)>& call) {
    MPI_Request request = MPI_REQUEST_NULL;
    ASSERT_MPI(call(&request));
    // MPICH 4.0's persistent scatter and allgather work only once.
    if (form == Form::persistent && harness::on_endpoints()) {
      // A first round on other data shows that each round reads the buffers anew.
      const auto sent = send.values;
      const auto received = receive.values;
      std::fill(send.values.begin(), send.values.end(), 1);
      std::fill(receive.values.begin(), receive.values.end(), 1);
      ASSERT_MPI(MPI_Start(&request));
      ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
      std::copy(sent.begin(), sent.end(), send.values.begin());
      std::copy(received.begin(), received.end(), receive.values.begin());
    }
    if (form == Form::persistent) ASSERT_MPI(MPI_Start(&request));
    if (form != Form::blocking) ASSERT_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (form == Form::persistent) ASSERT_MPI(MPI_Request_free(&request));
    EXPECT_TRUE(send.values == send.expected) << "the send buffer has changed";
    if (!result_undefined) EXPECT_EQ(receive.values, receive.expected);
  }

  MPI_Comm comm = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  int peers = 0;
  bool inter = false;
  // Numbers that differ between the two groups of an intercommunicator.
  int self = 0;
  int first_peer = 0;

  int number = 0;
  Form form = Form::blocking;
  bool large = false;
  int count = 0;
  bool in_place = false;
  int root = 0;
  bool is_root = false;
  bool is_leaf = false;  // it gives to the root, or gets from it
  bool may_stride = true;

  bool result_undefined = false;
  Side send, receive;
};

// On an intercommunicator `second_group` is true on one side. Parts are at most `most` items.
inline void for_each_case(MPI_Comm comm, bool second_group, int most,
                          const std::function<void(Case&)>& test) {
  int number = 0;
  for (const int count : {0, 1, 5, 40, 300, 2100, 9001, 150001}) {
    if (count > most) break;
    const int variants = count <= 5 ? 6 : count <= 300 ? 3 : std::max(harness::rounds(4), 2);
    for (int variant = 0; variant < variants; ++variant, ++number) {
      Case c;
      int inter = 0;
      MPI_Comm_test_inter(c.comm = comm, &inter);
      MPI_Comm_rank(comm, &c.rank);
      MPI_Comm_size(comm, &c.size);
      c.inter = inter != 0;
      c.peers = c.size;
      if (c.inter) MPI_Comm_remote_size(comm, &c.peers);
      c.self = c.rank + (second_group ? 1000 : 0);
      c.first_peer = c.inter && !second_group ? 1000 : 0;

      c.number = number;
      c.form = static_cast<Form>(number % forms);
      c.large = number % 6 >= 3;
      c.count = count;
      c.in_place = !c.inter && (number + number / 6) % 2 == 1;
      c.send.stride = (number + c.rank) % 4 == 1 ? 2 : 1;
      c.receive.stride = (number + c.rank) % 5 == 2 ? 2 : 1;
      c.is_leaf = !c.inter || second_group == (number / 3 % 2 == 0);
      const int root = 7 * number / 2 % (c.is_leaf ? c.peers : c.size);
      c.is_root = c.rank == root && (!c.inter || !c.is_leaf);
      c.root = c.is_leaf ? root : c.is_root ? MPI_ROOT : MPI_PROC_NULL;
      SCOPED_TRACE("case " + std::to_string(number) + ", count " + std::to_string(count));
      test(c);
    }
  }
}

// Gives `use` the communicator, one whose ranks are shuffled, and an intercommunicator.
enum class Shape { plain, interleaved, inter };
inline void on_shape(MPI_Comm comm, Shape shape, const std::function<void(MPI_Comm, bool)>& use) {
  if (shape == Shape::plain) return use(comm, false);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  const bool second_group = shape == Shape::inter && rank % 3 == 1;
  MPI_Comm part = MPI_COMM_NULL;
  const int key = shape == Shape::inter ? rank : rank % 2 * size - rank;
  ASSERT_MPI(MPI_Comm_split(comm, second_group ? 1 : 0, key, &part));
  if (shape == Shape::inter) {
    MPI_Comm both = MPI_COMM_NULL;
    ASSERT_MPI(MPI_Intercomm_create(part, 0, comm, second_group ? 0 : 1, 5, &both));
    ASSERT_MPI(MPI_Comm_free(&part));
    part = both;
  }
  MPI_Comm_set_errhandler(part, MPI_ERRORS_RETURN);
  use(part, second_group);
  EXPECT_MPI(MPI_Comm_free(&part));
}

}  // namespace collective_cases

// Calls MPI_name in the case's form and width, on its communicator.
#define COLLECTIVE(c, name, nonblocking_name, ...)                                    \
  (c).run([&](MPI_Request* request) {                                                 \
    return (c).large ? COLLECTIVE_IN_FORM(c, name, nonblocking_name, _c, __VA_ARGS__) \
                     : COLLECTIVE_IN_FORM(c, name, nonblocking_name, , __VA_ARGS__);  \
  })

#if MPI_VERSION >= 4
#define COLLECTIVE_IN_FORM(c, name, nonblocking_name, width, ...)                          \
  ((c).form == collective_cases::Form::blocking ? MPI_##name##width(__VA_ARGS__, (c).comm) \
   : (c).form == collective_cases::Form::nonblocking                                       \
       ? MPI_##nonblocking_name##width(__VA_ARGS__, (c).comm, request)                     \
       : MPI_##name##_init##width(__VA_ARGS__, (c).comm, MPI_INFO_NULL, request))
#else
#define COLLECTIVE_IN_FORM(c, name, nonblocking_name, width, ...) \
  ((c).form == collective_cases::Form::blocking                   \
       ? MPI_##name(__VA_ARGS__, (c).comm)                        \
       : MPI_##nonblocking_name(__VA_ARGS__, (c).comm, request))
#endif
