// What MPI 4.1 adds to buffered sends: flushing, automatic buffers, and those of communicators.
#include "tests/behaviour/communicator_tools.hpp"

#ifdef MPIX_BASE_HAS_MPI_Buffer_flush
namespace {

using namespace tools;

// Too many to be sent whole, so a message stays in its buffer until it is received.
constexpr int many_ints = 100000;
constexpr int room_for_one = many_ints * sizeof(int) + MPI_BSEND_OVERHEAD;

int send_buffered(MPI_Comm comm, int to, int tag) {
  return MPI_Bsend(Ints(many_ints, tag).data(), many_ints, MPI_INT, to, tag, comm);
}

void expect_buffered(MPI_Comm comm, int from, int tag) {
  Ints got(many_ints);
  EXPECT_MPI(MPI_Recv(got.data(), many_ints, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE));
  EXPECT_TRUE(got == Ints(many_ints, tag));
}

bool has_ended(MPI_Request& request) {
  int flag = 0;
  for (int poll = 0; poll < 20 && flag == 0; ++poll)
    EXPECT_MPI(MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
  return flag != 0;
}

RANKS_TEST(SendBuffers, ACommunicatorHasItsOwn) {
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  std::vector<char> buffer(room_for_one);
  ASSERT_MPI(MPI_Comm_attach_buffer(comm, buffer.data(), room_for_one));
  for (int tag = 0; tag < 3; ++tag) {
    ASSERT_MPI(send_buffered(comm, next, tag));
    expect_buffered(comm, previous, tag);
    MPI_Request flush = MPI_REQUEST_NULL;
    ASSERT_MPI(tag == 0 ? MPI_Comm_flush_buffer(comm) : MPI_Comm_iflush_buffer(comm, &flush));
    ASSERT_MPI(MPI_Wait(&flush, MPI_STATUS_IGNORE));
  }
  void* address = nullptr;
  EXPECT_EQ(ask(MPI_Comm_detach_buffer, comm, &address), room_for_one);
  EXPECT_EQ(address, buffer.data());
}

PROCESS_TEST(SendBuffers, ACommunicatorsIsNotSharedOrInheritedAndComesFirst) {
  const auto handles = endpoints_of(MPI_COMM_SELF, 1);
  std::vector<char> own(room_for_one), of_process(room_for_one);
  ASSERT_MPI(MPI_Comm_set_errhandler(handles[0], MPI_ERRORS_RETURN));
  ASSERT_MPI(MPI_Comm_attach_buffer_c(handles[0], own.data(), room_for_one));
  EXPECT_MPI_ERROR(MPI_Comm_attach_buffer(handles[0], own.data(), room_for_one), MPI_ERR_BUFFER);
  const Comm copy = make<Comm>(MPI_Comm_dup, handles[0]);
  EXPECT_MPI_ERROR(send_buffered(copy, 0, 0), MPI_ERR_BUFFER);

  ASSERT_MPI(MPI_Buffer_attach(of_process.data(), room_for_one));
  EXPECT_MPI(send_buffered(handles[0], 0, 1));
  EXPECT_MPI_ERROR(send_buffered(handles[0], 0, 2), MPI_ERR_BUFFER);
  expect_buffered(handles[0], 0, 1);
  void* address = nullptr;
  EXPECT_EQ(ask(MPI_Comm_detach_buffer_c, handles[0], &address), room_for_one);
  EXPECT_MPI(send_buffered(handles[0], 0, 3));
  expect_buffered(handles[0], 0, 3);
  ask(MPI_Buffer_detach, &address);
}

PROCESS_TEST(SendBuffers, AFlushWaitsForEarlierMessagesOnly) {
  const auto handles = endpoints_of(MPI_COMM_SELF, 2);
  void* address = nullptr;
  for (const bool of_process : {false, true}) {
    ASSERT_MPI(of_process ? MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
                          : MPI_Comm_attach_buffer(handles[0], MPI_BUFFER_AUTOMATIC, 0));
    ASSERT_MPI(send_buffered(handles[0], 1, 1));
    MPI_Request flush =
        of_process ? ask(MPI_Buffer_iflush) : ask(MPI_Comm_iflush_buffer, handles[0]);
    ASSERT_MPI(send_buffered(handles[0], 1, 2));
    EXPECT_FALSE(has_ended(flush));
    expect_buffered(handles[1], 0, 1);
    EXPECT_MPI(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    expect_buffered(handles[1], 0, 2);
    of_process ? ask(MPI_Buffer_detach, &address)
               : ask(MPI_Comm_detach_buffer, handles[0], &address);
  }
}

PROCESS_TEST(SendBuffers, AFlushOfTheProcesssCoversEveryEndpointAndTheBase, .least_ranks = 2) {
  const auto handles = endpoints_of(MPI_COMM_SELF, 2);
  // MPICH 5.0.2 does not wait for its own messages in an automatic buffer.
  std::vector<char> buffer(3 * room_for_one);
  ASSERT_MPI(MPI_Buffer_attach(buffer.data(), 3 * room_for_one));
  ASSERT_MPI(send_buffered(handles[0], 1, 1));
  ASSERT_MPI(send_buffered(handles[1], 0, 2));
  ASSERT_MPI(send_buffered(comm, (rank + 1) % size, 3));
  MPI_Request flush = ask(MPI_Buffer_iflush);
  expect_buffered(handles[0], 1, 2);
  EXPECT_FALSE(has_ended(flush));
  expect_buffered(handles[1], 0, 1);
  EXPECT_FALSE(has_ended(flush));
  ASSERT_MPI(MPI_Barrier(comm));
  expect_buffered(comm, (rank + size - 1) % size, 3);
  EXPECT_MPI(MPI_Wait(&flush, MPI_STATUS_IGNORE));
  void* address = nullptr;
  ask(MPI_Buffer_detach, &address);
}

PROCESS_TEST(SendBuffers, FlushMakesRoomInTheBuffer) {
  const auto handles = endpoints_of(MPI_COMM_SELF, 2);
  const int bytes = 1 << 20;
  std::vector<char> buffer(bytes + MPI_BSEND_OVERHEAD);
  ASSERT_MPI(MPI_Buffer_attach(buffer.data(), static_cast<int>(buffer.size())));
  harness::on_threads(2, [&](int i) {
    std::vector<char> data(bytes);
    for (int round = 0; round < 3; ++round) {
      EXPECT_MPI(i == 0
                     ? MPI_Bsend(data.data(), bytes, MPI_CHAR, 1, 0, handles[0])
                     : MPI_Recv(data.data(), bytes, MPI_CHAR, 0, 0, handles[1], MPI_STATUS_IGNORE));
      if (i == 0) EXPECT_MPI(MPI_Buffer_flush());
    }
  });
  void* address = nullptr;
  EXPECT_EQ(ask(MPI_Buffer_detach, &address), static_cast<int>(buffer.size()));
}

PROCESS_TEST(SendBuffers, AnAutomaticBufferHasNoBound) {
  const auto handles = endpoints_of(MPI_COMM_SELF, 1);
  ASSERT_MPI(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
  const Ints sent = sequence(100000);
  for (int tag = 0; tag < 3; ++tag)
    ASSERT_MPI(MPI_Bsend(sent.data(), sent.size(), MPI_INT, 0, tag, handles[0]));
  for (int tag = 0; tag < 3; ++tag) {
    Ints got(sent.size());
    ASSERT_MPI(MPI_Recv(got.data(), got.size(), MPI_INT, 0, tag, handles[0], MPI_STATUS_IGNORE));
    EXPECT_EQ(got, sent);
  }
  void* address = nullptr;
  ask(MPI_Buffer_detach, &address);
  EXPECT_EQ(address, MPI_BUFFER_AUTOMATIC);
}

}  // namespace
#endif
