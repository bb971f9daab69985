// A communicator's queries, name and hints, and its end.
#include <mpix/endpoints.h>

#include "core/handle_table.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/infos.hpp"

namespace mpix::entry {
namespace {

using core::Endpoint;

constexpr std::array assertion_keys{"mpi_assert_no_any_tag", "mpi_assert_no_any_source",
                                    "mpi_assert_exact_length", "mpi_assert_allow_overtaking"};

void rank(Communicator& communicator, int* result) {
  required(result, "rank") = communicator.rank();
}
void size(Communicator& communicator, int* result) {
  required(result, "size") = communicator.size();
}
void test_inter(Communicator& communicator, int* flag) {
  required(flag, "flag") = communicator.inter() ? 1 : 0;
}
void remote_size(Communicator& communicator, int* result) {
  require_inter(communicator);
  required(result, "size") = communicator.peer_count();
}

// A communicator's local group and, if it has one, its remote group.
std::vector<core::Group> groups_of(MPI_Comm handle, const Communicator* ours) {
  std::vector<core::Group> groups;
  if (ours != nullptr) {
    groups.emplace_back(ours->membership().local, ours->identity(), ours->rank());
    if (ours->inter()) groups.emplace_back(ours->membership().remote, ours->identity());
    return groups;
  }
  require_base_communicator(handle, "a communicator");
  int inter = 0;
  core::check_code(MPIX_BASE(Comm_test_inter)(handle, &inter));
  for (int side = 0; side <= inter; ++side) {
    MPI_Group group = MPI_GROUP_NULL;
    (side == 0 ? MPIX_BASE(Comm_group) : MPIX_BASE(Comm_remote_group))(handle, &group);
    groups.push_back(core::Group::of_base(group, {}));
    MPIX_BASE(Group_free)(&group);
  }
  return groups;
}

int compare_groups(const std::vector<core::Group>& one, const std::vector<core::Group>& other) {
  static_assert(MPI_IDENT < MPI_CONGRUENT && MPI_CONGRUENT < MPI_SIMILAR &&
                MPI_SIMILAR < MPI_UNEQUAL);
  if (one.size() != other.size()) return MPI_UNEQUAL;
  int result = MPI_CONGRUENT;
  for (std::size_t side = 0; side < one.size(); ++side) {
    result = std::max(result, core::compare(one[side].members(), other[side].members()));
  }
  return result;
}

// The communicators of one split share their context, but no member.
bool are_aliases(const Communicator& one, const Communicator& other) {
  const auto holds_one = [&](const core::Roster& side) {
    return side.rank_of(one.identity()) != MPI_UNDEFINED;
  };
  return one.context() == other.context() &&
         (holds_one(*other.membership().local) || holds_one(other.peers()));
}

int compare(Forward base, MPI_Comm first, MPI_Comm second, int* result) {
  Communicator* one = core::resolve(first, Use::local);
  Communicator* other = core::resolve(second, Use::local);
  if (one == nullptr && other == nullptr) return base();
  return guarded(base.call(), one != nullptr ? one : other, [&] {
    int& answer = required(result, "result");
    if (one != nullptr && other != nullptr && are_aliases(*one, *other)) {
      answer = one == other ? MPI_IDENT : MPIX_ALIASED;
    } else {
      answer = compare_groups(groups_of(first, one), groups_of(second, other));
    }
  });
}

void set_name(Communicator& communicator, const char* name) {
  std::string kept = object_name(name);
  const Endpoint::Guard guard(communicator.endpoint().lock());
  communicator.labels.name = std::move(kept);
}

core::Labels labels_of(Communicator& communicator) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  return communicator.labels;
}

void get_name(Communicator& communicator, char* name, int* length) {
  const std::string kept =
      labels_of(communicator)
          .name.value_or(std::string(core::predefined_name(communicator.handle())));
  give_name(kept, name, length);
}

void set_info(Communicator& communicator, MPI_Info info) {
  const std::uint8_t assertions = assertions_with(info, labels_of(communicator).assertions);
  const Endpoint::Guard guard(communicator.endpoint().lock());
  communicator.labels.assertions = assertions;
}

// Those that carry the endpoint's traffic with the communicator's ranks.
std::string transports_of(const Communicator& communicator) {
  net::TransportSet used;
  for (const core::Roster* side : {communicator.membership().local.get(), &communicator.peers()}) {
    side->for_each_stretch([&](const core::Roster::Stretch& stretch) {
      if (const auto transport = route(communicator.endpoint().card(), stretch.card))
        used.add(*transport);
    });
  }
  std::string names;
  for (const net::TransportId transport : net::all_transports) {
    if (used.has(transport)) names.append(names.empty() ? "" : ",").append(name_of(transport));
  }
  return names;
}

net::PortReport report_of(Endpoint& endpoint) {
  net::PortReport report;
  const Endpoint::Guard guard(endpoint.lock());
  for (const net::RemotePort& remote : endpoint.ports().remote) remote.port->report(report);
  return report;
}

void get_info(Communicator& communicator, MPI_Info* result) {
  core::check_code(MPIX_BASE(Info_create)(&required(result, "info_used")));
  const auto set = [&](const char* key, const std::string& value) {
    set_info_value(*result, key, value.c_str());
  };
  const unsigned assertions = labels_of(communicator).assertions;
  for (std::size_t i = 0; i < assertion_keys.size(); ++i) {
    set(assertion_keys[i], (assertions >> i & 1) != 0 ? "true" : "false");
  }
  const net::PortReport report = report_of(communicator.endpoint());
  set("mpix_transports", transports_of(communicator));
  set("mpix_device", report.device.empty() ? "none" : report.device);
  set("mpix_provider", report.provider.empty() ? "none" : report.provider);
  set("mpix_queue_pairs", std::to_string(report.queue_pairs));
}

// Also MPI_Comm_disconnect: what is pending completes whether or not the handle lives.
int free(Forward base, MPI_Comm* handle) {
  Communicator* communicator = core::resolve(required(handle, "comm"), Use::local);
  if (communicator == nullptr) return base();
  return guarded(base.call(), communicator, [&] {
    if (core::communicator_handles.find(*handle) == nullptr) {
      core::fail(MPI_ERR_COMM, "{}",
                 communicator->of_threads
                     ? "a thread communicator is freed with MPIX_Threadcomm_free"
                     : "this communicator is predefined, and cannot be freed");
    }
    communicator->attributes.erase_all(*handle);
    communicator->release();
    *handle = MPI_COMM_NULL;
  });
}

}  // namespace

void require_base_communicator(MPI_Comm handle, const char* name) {
  if (handle == MPI_COMM_NULL) core::fail(MPI_ERR_COMM, "{} is MPI_COMM_NULL", name);
  if (!abi::Comm::is_of_base(handle))
    core::fail(MPI_ERR_COMM, "{} is {:#x}, which is no communicator's handle", name,
               abi::number_of(handle));
}

void require_intra(const Communicator& communicator) {
  if (communicator.inter()) core::fail(MPI_ERR_COMM, "an intercommunicator is not allowed here");
}

void require_inter(const Communicator& communicator) {
  if (!communicator.inter()) core::fail(MPI_ERR_COMM, "this is not an intercommunicator");
}

std::uint8_t assertions_with(MPI_Info info, std::uint8_t assertions) {
  for (std::size_t i = 0; i < assertion_keys.size(); ++i) {
    const auto value = info_value(info, assertion_keys[i]);
    if (value == "true") assertions |= 1U << i;
    if (value == "false") assertions &= ~(1U << i);
  }
  return assertions;
}

MPIX_ENTRY(Comm_rank, 2, OnCommunicator<rank, Use::local>)
MPIX_ENTRY(Comm_size, 2, OnCommunicator<size, Use::size>)
MPIX_ENTRY(Comm_test_inter, 2, OnCommunicator<test_inter, Use::local>)
MPIX_ENTRY(Comm_remote_size, 2, OnCommunicator<remote_size, Use::local>)
MPIX_ENTRY(Comm_compare, 3, Custom<compare>)
MPIX_ENTRY(Comm_set_name, 2, OnCommunicator<set_name, Use::local>)
MPIX_ENTRY(Comm_get_name, 3, OnCommunicator<get_name, Use::local>)
MPIX_ENTRY(Comm_set_info, 2, ReadsInfo<1, OnCommunicator<set_info>>)
MPIX_ENTRY(Comm_get_info, 2, OnCommunicator<get_info, Use::local>)
MPIX_ENTRY(Comm_free, 1, Custom<free>)
MPIX_ENTRY(Comm_disconnect, 1, Custom<free>)

}  // namespace mpix::entry
