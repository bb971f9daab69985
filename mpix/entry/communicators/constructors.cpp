// Duplicates, splits and merges.
#include <mpix/endpoints.h>

#include "core/collectives/check.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/infos.hpp"

namespace mpix::entry {
namespace {

constexpr const char* resource_key = "mpi_hw_resource_type";

void duplicate_with_info(Communicator& parent, MPI_Info info, MPI_Comm* result) {
  std::uint8_t assertions = 0;
  auto local_error = begin_construction(result, [&] { assertions = assertions_with(info); });
  const auto check = core::CollectiveCheck::pass(parent);
  core::Duplication made = core::duplicate(parent, local_error, true);
  made.duplicate.labels.assertions = assertions;
  run(parent, std::move(made.task));
  *result = made.duplicate.handle();
}

void duplicate(Communicator& parent, MPI_Comm* result) {
  duplicate_with_info(parent, MPI_INFO_NULL, result);
}

// The handle is written now, not at completion: Fortran's bindings may pass a temporary.
void start_duplicate_with_info(Communicator& parent, MPI_Info info, MPI_Comm* result,
                               MPI_Request* request) {
  std::uint8_t assertions = 0;
  auto local_error = begin_construction(result, [&] {
    required(request, "request") = MPI_REQUEST_NULL;
    assertions = assertions_with(info);
  });
  core::Duplication made = core::duplicate(parent, local_error, false);
  made.duplicate.labels.assertions = assertions;
  const MPI_Comm handle = made.duplicate.handle();
  core::Request& started = launch(parent, std::move(made.task));
  if (local_error) {
    detach(started);
    throw core::Error(*local_error);
  }
  *result = handle;
  *request = started.handle();
}

void start_duplicate(Communicator& parent, MPI_Comm* result, MPI_Request* request) {
  start_duplicate_with_info(parent, MPI_INFO_NULL, result, request);
}

void split(Communicator& parent, int color, int key, MPI_Comm* result) {
  const auto local_error = begin_construction(result, [&] {
    if (color < 0 && color != MPI_UNDEFINED) {
      core::fail(MPI_ERR_ARG, "the color is {}, but must be MPI_UNDEFINED or at least 0", color);
    }
  });
  *result = handle_of(core::split(parent, color, key, local_error));
}

[[maybe_unused]] bool spans_nodes(const Communicator& communicator) {
  const net::Process node = communicator.endpoint().card().node;
  bool spans = false;
  communicator.membership().local->for_each_stretch(
      [&](const core::Roster::Stretch& stretch) { spans |= stretch.card.node != node; });
  return spans;
}

// An endpoint may run on any of its process's cores, so the node is the one hardware resource that
// it is known to be confined to.
int color_for(const Communicator& parent, int type, [[maybe_unused]] MPI_Info info) {
  const net::Card& card = parent.endpoint().card();
  const int node = static_cast<int>(card.node);
  if (abi::is_own_split_type(type)) return MPI_UNDEFINED;
  switch (type) {
    case MPI_COMM_TYPE_SHARED: return node;
    case MPIX_COMM_TYPE_ADDRESS_SPACE: return static_cast<int>(process_of(card.address));
#if MPIX_MPI_VERSION >= 41
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
#endif
#if MPI_VERSION >= 4
    case MPI_COMM_TYPE_HW_GUIDED: {
      const auto resource = info_value(info, resource_key);
      return resource == "mpi_shared_memory" || resource == "machine" ? node : MPI_UNDEFINED;
    }
    case MPI_COMM_TYPE_HW_UNGUIDED:
      if (!spans_nodes(parent)) return MPI_UNDEFINED;
      if (info != MPI_INFO_NULL) set_info_value(info, resource_key, "mpi_shared_memory");
      return node;
#endif
    case MPI_UNDEFINED: return MPI_UNDEFINED;
    default: core::fail(MPI_ERR_ARG, "{} is not a type to split by", type);
  }
}

void split_type(Communicator& parent, int type, int key, MPI_Info info, MPI_Comm* result) {
  int color = MPI_UNDEFINED;
  std::uint8_t assertions = 0;
  const auto local_error = begin_construction(result, [&] {
    color = color_for(parent, type, info);
    assertions = assertions_with(info);
  });
  Communicator* made = core::split(parent, color, key, local_error);
  if (made != nullptr) made->labels.assertions = assertions;
  *result = handle_of(made);
}

// Each rank of the base has an address space to itself. It begins with a split that the base
// knows, since other ranks may be there with MPI_UNDEFINED.
int split_type_on_base(Forward /*base*/, MPI_Comm parent, int type, int key, MPI_Info info,
                       MPI_Comm* result) {
  const InfoSnapshot snapshot(info);
  const bool by_address_space = type == MPIX_COMM_TYPE_ADDRESS_SPACE;
  int code = MPIX_BASE(Comm_split_type)(parent, by_address_space ? MPI_COMM_TYPE_SHARED : type, key,
                                        snapshot.handle(), result);
#if MPI_VERSION >= 4
  if (code == MPI_SUCCESS && type == MPI_COMM_TYPE_HW_UNGUIDED) {
    // This split answers in the info.
    if (const auto resource = info_value(snapshot.handle(), resource_key))
      set_info_value(info, resource_key, resource->c_str());
  }
#endif
  if (!by_address_space || code != MPI_SUCCESS || *result == MPI_COMM_NULL) return code;
  MPI_Comm node = *result;
  int rank = 0;
  int inter = 0;
  MPIX_BASE(Comm_rank)(node, &rank);
  MPIX_BASE(Comm_test_inter)(node, &inter);
  code = MPIX_BASE(Comm_split)(node, inter != 0 ? MPI_UNDEFINED : rank, 0, result);
  MPIX_BASE(Comm_free)(&node);
  return code;
}

void merge(Communicator& parent, int high, MPI_Comm* result) {
  const auto local_error = begin_construction(result, [] {});
  require_inter(parent);
  *result = core::merge(parent, high != 0, local_error).handle();
}

}  // namespace

MPIX_ENTRY(Comm_dup, 2, OnCommunicator<duplicate>)
MPIX_ENTRY(Comm_dup_with_info, 3, ReadsInfo<1, OnCommunicator<duplicate_with_info>>)
MPIX_ENTRY(Comm_idup, 3, OnCommunicator<start_duplicate>)
MPIX_ENTRY(Comm_idup_with_info, 4, ReadsInfo<1, OnCommunicator<start_duplicate_with_info>>)
MPIX_ENTRY(Comm_split, 4, OnCommunicator<split>)
MPIX_ENTRY(Comm_split_type, 5, OnEither<split_type, split_type_on_base>)
MPIX_ENTRY(Intercomm_merge, 3, OnCommunicator<merge>)

}  // namespace mpix::entry
