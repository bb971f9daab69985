// The calls of partitioned communication.
#include "core/messages/partitioned.hpp"

#include "mpix/entry/infos.hpp"
#include "mpix/entry/message_checks.hpp"

namespace mpix::entry {
namespace {

using core::PartitionedReceive;
using core::PartitionedSend;
using core::Request;

// Neither side may use a wildcard.
template <class Side>
void plan(const void* buffer, int partitions, MPI_Count count, MPI_Datatype type, int rank, int tag,
          Communicator& communicator, MPI_Info info, MPI_Request* request) {
  check_info(info);
  if (partitions < 0) core::fail(MPI_ERR_ARG, "the number of partitions is {}", partitions);
  MPI_Count total = 0;
  if (count < 0 || __builtin_mul_overflow(count, partitions, &total)) {
    core::fail(MPI_ERR_COUNT, "the count is {} for each of {} partitions", count, partitions);
  }
  MPI_Request& result = required(request, "request");
  auto side = std::make_unique<Side>(communicator, core::checked_buffer(buffer, total, type),
                                     partitions, destination(communicator, rank, tag));
  result = persistent_request(communicator, std::move(side)).handle();
}

// Both sides are final classes, and a dynamic_cast would be most of the cost of MPI_Pready.
template <class Side>
Side* find_side(const Request& request) {
  core::Persistent* plan = request.extras ? request.extras->persistent.get() : nullptr;
  return plan != nullptr && typeid(*plan) == typeid(Side) ? static_cast<Side*>(plan) : nullptr;
}

template <class Side>
Side& side_of(Request& request) {
  Side* const side = find_side<Side>(request);
  if (side == nullptr) {
    core::fail(MPI_ERR_REQUEST, "the request is not a partitioned {}",
               std::is_same_v<Side, PartitionedSend> ? "send" : "receive");
  }
  return *side;
}

struct QuickReady {
  [[gnu::always_inline]] static bool run(int partition, MPI_Request handle) {
    const Request* request = core::find_request(handle);
    auto* const send = request != nullptr ? find_side<PartitionedSend>(*request) : nullptr;
    return send != nullptr && send->ready_quickly(partition);
  }
};

int ready_range(Forward base, int first, int last, MPI_Request handle) {
  if (!is_our_request(handle)) return base();
  return on_request(base.call(), handle, [&](Request& request) {
    if (first > last) core::fail(MPI_ERR_ARG, "the range runs from {} down to {}", first, last);
    auto& send = side_of<PartitionedSend>(request);
    for (int partition = first; partition <= last; ++partition) send.ready(partition);
  });
}

int ready(Forward base, int partition, MPI_Request handle) {
  return ready_range(base, partition, partition, handle);
}

int ready_list(Forward base, int length, const int* partitions, MPI_Request handle) {
  if (!is_our_request(handle)) return base();
  return on_request(base.call(), handle, [&](Request& request) {
    if (length < 0) core::fail(MPI_ERR_ARG, "the length is {}", length);
    auto& send = side_of<PartitionedSend>(request);
    for (int i = 0; i < length; ++i) send.ready((&required(partitions, "array_of_partitions"))[i]);
  });
}

int arrived(Forward base, MPI_Request handle, int partition, int* flag) {
  if (handle == MPI_REQUEST_NULL) {
    required(flag, "flag") = 1;
    return MPI_SUCCESS;
  }
  if (!is_our_request(handle)) return base();
  return on_request(base.call(), handle, [&](Request& request) {
    const auto& receive = side_of<PartitionedReceive>(request);
    const auto here = [&] { return receive.active == nullptr || receive.arrived(partition); };
    if (!here() && !request.endpoint->progress()) after_fruitless_test(*request.endpoint);
    required(flag, "flag") = here();
  });
}

}  // namespace

MPIX_ENTRY(Psend_init, 9, OnCommunicator<plan<PartitionedSend>>)
MPIX_ENTRY(Precv_init, 9, OnCommunicator<plan<PartitionedReceive>>)
MPIX_ENTRY(Pready, 2, Shortcut<QuickReady, Custom<ready>>)
MPIX_ENTRY(Pready_range, 3, Custom<ready_range>)
MPIX_ENTRY(Pready_list, 3, Custom<ready_list>)
MPIX_ENTRY(Parrived, 3, Custom<arrived>)

}  // namespace mpix::entry
