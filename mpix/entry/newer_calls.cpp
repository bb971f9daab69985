// The calls that bases after MPI 4.0 add, and that endpoints support.
#include "net/base.hpp"

#if MPIX_MPI_VERSION >= 41
#include <algorithm>

#include "core/handle_table.hpp"
#include "mpix/entry/request_array.hpp"

namespace mpix::entry {
namespace {

// What can be learnt of an array of requests without ending any.
class Glance {
 public:
  struct Finding {
    int index = 0;
    int code = MPI_SUCCESS;
    MPI_Status status{};
  };

  explicit Glance(std::span<const MPI_Request> handles) {
    for (int index = 0; index < std::ssize(handles); ++index) look_at(index, handles[index]);
  }

  // Writes the statuses of those that are complete, at their indexes or one after another.
  int report(MPI_Status* statuses, bool in_place) const {
    const auto has_failed = [](const Finding& each) { return each.code != MPI_SUCCESS; };
    const bool failed = std::any_of(complete.begin(), complete.end(), has_failed);
    for (std::size_t i = 0; statuses != MPI_STATUSES_IGNORE && i < complete.size(); ++i) {
      MPI_Status& status = statuses[in_place ? complete[i].index : i] = complete[i].status;
      status.MPI_ERROR = complete[i].code;
    }
    return failed ? MPI_ERR_IN_STATUS : MPI_SUCCESS;
  }

  std::vector<Finding> complete;
  std::size_t active = 0;

 private:
  void look_at(int index, MPI_Request handle) {
    Finding finding{index};
    int flag = 0;
    if (is_our_request(handle)) {
      if (operation_of(checked_request(handle)) == nullptr) return;
      finding.code = PMPI_Request_get_status(handle, &flag, &finding.status);
    } else {
      // Only this form tells an inactive request from a complete one.
      int first = 0;
      finding.code = MPIX_BASE(Request_get_status_any)(1, &handle, &first, &flag, &finding.status);
      if (flag != 0 && first == MPI_UNDEFINED) return;
    }
    ++active;
    if (flag != 0 || finding.code != MPI_SUCCESS) complete.push_back(finding);
  }
};

// Nothing if none of the requests is ours.
std::optional<Glance> glance_at(int count, const MPI_Request* handles) {
  const auto all = checked_array(count, handles);
  if (std::ranges::none_of(all, is_our_request)) return {};
  return Glance(all);
}

int status_of_all(Forward base, int count, const MPI_Request* handles, int* flag,
                  MPI_Status* statuses) {
  const auto glance = glance_at(count, handles);
  if (!glance) return base();
  required(flag, "flag") = glance->complete.size() == glance->active ? 1 : 0;
  if (*flag == 0) return MPI_SUCCESS;
  if (checked_status(statuses) != MPI_STATUSES_IGNORE) {
    for (int i = 0; i < count; ++i) core::write_empty_status(&statuses[i]);
  }
  return glance->report(statuses, true);
}

int status_of_any(Forward base, int count, const MPI_Request* handles, int* index, int* flag,
                  MPI_Status* status) {
  const auto glance = glance_at(count, handles);
  if (!glance) return base();
  required(index, "index") = MPI_UNDEFINED;
  required(flag, "flag") = glance->active == 0 || !glance->complete.empty() ? 1 : 0;
  if (glance->active == 0) core::write_empty_status(checked_status(status));
  if (glance->complete.empty()) return MPI_SUCCESS;
  *index = glance->complete[0].index;
  if (checked_status(status) != MPI_STATUS_IGNORE) *status = glance->complete[0].status;
  return glance->complete[0].code;
}

int status_of_some(Forward base, int count, const MPI_Request* handles, int* found, int* indexes,
                   MPI_Status* statuses) {
  const auto glance = glance_at(count, handles);
  if (!glance) return base();
  required(found, "outcount") =
      glance->active > 0 ? static_cast<int>(glance->complete.size()) : MPI_UNDEFINED;
  std::transform(glance->complete.begin(), glance->complete.end(),
                 &required(indexes, "array_of_indices"),
                 [](const auto& each) { return each.index; });
  return glance->report(checked_status(statuses), false);
}

// Its result is the answer, not an error code.
int is_complete(Forward base, MPI_Request handle) {
  if (abi::Request::is_of_base(handle)) return base();
  if (handle == MPI_REQUEST_NULL) return 1;
  const core::Request* operation = operation_of(checked_request(handle));
  return operation == nullptr || operation->complete() ? 1 : 0;
}

}  // namespace

MPIX_ENTRY(Request_get_status_all, 4, Custom<status_of_all>)
MPIX_ENTRY(Request_get_status_any, 5, Custom<status_of_any>)
MPIX_ENTRY(Request_get_status_some, 5, Custom<status_of_some>)
MPIX_ENTRY_NAMED(MPIX_Request_is_complete, 1, Custom<is_complete>)

}  // namespace mpix::entry
#endif
