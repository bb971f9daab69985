// The calls of the static and dynamic models.
#include <mpix/endpoints.h>
#include <strings.h>

#include "core/communicator/origins.hpp"
#include "core/constructors/agreement.hpp"
#include "core/models/static_model.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/infos.hpp"
#include "mpix/entry/parent.hpp"

namespace mpix::entry {
namespace {

static_assert(MPIX_ERR_ENDPOINTS == core::error_class_endpoints);

// The static endpoint with rank 0 in MPIX_COMM_PROCESS.
constexpr MPIX_Endpoint first_endpoint = MPIX_ENDPOINT_NULL + 1;

core::CreationArguments arguments_for(int count, int least, const void* handles) {
  core::CreationArguments arguments{count, false, {}};
  if (count < least) {
    arguments.local_error.emplace(
        MPI_ERR_ARG,
        fmt::format("the number of endpoints is {}, but must be at least {}", count, least));
  } else if (count > 0 && handles == nullptr) {
    arguments.local_error.emplace(MPI_ERR_ARG, "the array of handles is a null pointer");
  }
  return arguments;
}

bool promises_same_count(MPI_Info info) {
  return strcasecmp(info_value(info, "same_num_ep").value_or("").c_str(), "true") == 0;
}

void create_static(int count, MPIX_Endpoint* handles) {
  if (core::binding.launched != nullptr) {
    core::fail(MPIX_ERR_ENDPOINTS,
               "under mpix-run every rank is an endpoint already: make more with "
               "MPIX_Comm_create_endpoints");
  }
  if (core::binding.process != nullptr)
    core::fail(MPIX_ERR_ENDPOINTS, "the endpoints have been created already");
  const ParentCommunicator world(MPI_COMM_WORLD);
  world.guard([&] {
    core::create_static_endpoints(world, arguments_for(count, 1, handles));
    for (int i = 0; i < count; ++i) handles[i] = first_endpoint + i;
  });
}

void create_dynamic(MPI_Comm handle, int count, MPI_Info info, MPI_Comm* handles) {
  const ParentCommunicator parent(handle);
  parent.guard([&] {
    core::CreationArguments arguments = arguments_for(count, 0, handles);
    if (!arguments.local_error) {
      arguments.local_error =
          core::local_error_of([&] { arguments.same_count_promised = promises_same_count(info); });
    }
    const core::NewEndpoints made = core::create_endpoints(parent, arguments);
    const auto handler = parent.error_handler();
    std::fill_n(handles, count, MPI_COMM_NULL);
    for (std::size_t i = 0; i < made.endpoints.size(); ++i) {
      handles[i] = Communicator::create(*made.endpoints[i], made.membership(i), handler).handle();
      made.endpoints[i]->lock().attract_threads_to(made.endpoints[i]->home());
    }
  });
}

int index_of(MPIX_Endpoint endpoint) {
  return endpoint >= first_endpoint ? endpoint - first_endpoint : -1;
}

// Calls action(origins). The answers are the same for every rank, so a thread needs none.
template <class Action>
void with_origins(MPI_Comm handle, Action action) {
  const Communicator* communicator = core::resolve(handle, Use::size);
  const core::Error refusal(
      MPI_ERR_COMM,
      "the communicator is not one that a model of endpoints made, nor a duplicate of one");
  if (communicator == nullptr) {
    require_base_communicator(handle, "the communicator");
    raise_on_base(handle, refusal);
  }
  try {
    if (!communicator->membership().origins) throw core::Error(refusal);
    action(*communicator->membership().origins);
  } catch (...) {
    throw core::RoutedError(core::current_error(), handle, communicator->error_handler());
  }
}

void endpoint_rank(MPI_Comm handle, int parent_rank, int index, int* result) {
  with_origins(handle, [&](const core::Origins& origins) {
    int& rank = required(result, "rank");
    rank = parent_rank == MPI_PROC_NULL ? MPI_PROC_NULL : origins.rank_of({parent_rank, index});
  });
}

void endpoint_origin(MPI_Comm handle, int rank, int* parent_rank, int* index) {
  with_origins(handle, [&](const core::Origins& origins) {
    const auto origin = rank == MPI_PROC_NULL ? core::Origins::Origin{MPI_PROC_NULL, MPI_UNDEFINED}
                                              : origins.origin_of(rank);
    required(parent_rank, "parent_rank") = origin.parent_rank;
    required(index, "index") = origin.index;
  });
}

}  // namespace
}  // namespace mpix::entry

using mpix::entry::extension;

extern "C" {

MPIX_EXPORT int MPIX_Endpoint_init(int* argc, char*** argv, int required, int* provided) {
  mpix::entry::check_link_order();
  return MPI_Init_thread(argc, argv, required, provided);
}

MPIX_EXPORT int MPIX_Endpoint_create(int num_endpoints, MPIX_Endpoint endpoints[]) {
  return extension(__func__, [&] { mpix::entry::create_static(num_endpoints, endpoints); });
}

MPIX_EXPORT int MPIX_Thread_attach(MPIX_Endpoint endpoint) {
  return extension(__func__, [&] { mpix::core::attach_thread(mpix::entry::index_of(endpoint)); });
}

MPIX_EXPORT int MPIX_Thread_detach(MPIX_Endpoint endpoint) {
  return extension(__func__, [&] { mpix::core::detach_thread(mpix::entry::index_of(endpoint)); });
}

MPIX_EXPORT int MPIX_Comm_create_endpoints(MPI_Comm parent, int my_num_ep, MPI_Info info,
                                           MPI_Comm handles[]) {
  return extension(__func__,
                   [&] { mpix::entry::create_dynamic(parent, my_num_ep, info, handles); });
}

MPIX_EXPORT int MPIX_Comm_endpoint_rank(MPI_Comm comm, int parent_rank, int index, int* rank) {
  return extension(__func__, [&] { mpix::entry::endpoint_rank(comm, parent_rank, index, rank); });
}

MPIX_EXPORT int MPIX_Comm_endpoint_origin(MPI_Comm comm, int rank, int* parent_rank, int* index) {
  return extension(__func__, [&] { mpix::entry::endpoint_origin(comm, rank, parent_rank, index); });
}

}  // extern "C"
