// The calls that start, complete, cancel and free requests.
#include <algorithm>

#include "core/messages/quick.hpp"
#include "mpix/entry/request_array.hpp"

namespace mpix::entry {
namespace {

using core::Request;

// Not every base checks for a null pointer.
bool points_to_ours(const MPI_Request* handle) {
  return is_our_request(required(handle, "request"));
}

bool poll_for(const Request* operation) {
  if (operation == nullptr || operation->complete()) return true;
  if (!operation->endpoint->progress()) after_fruitless_test(*operation->endpoint);
  return operation->complete();
}

struct QuickWait {
  [[gnu::always_inline]] static bool run(MPI_Request* handle, MPI_Status* status) {
    return handle != nullptr && abi::is_status_argument(status) &&
           core::quick::finish({handle, 1}, status) == 1;
  }
};

int wait(Forward base, MPI_Request* handle, MPI_Status* status) {
  if (!points_to_ours(handle)) return base();
  return on_request(base.call(), *handle, [&](Request& request) {
    checked_status(status);
    if (Request* operation = operation_of(request)) core::wait(*operation);
    conclude(request, *handle, status);
  });
}

int test(Forward base, MPI_Request* handle, int* flag, MPI_Status* status) {
  if (!points_to_ours(handle)) return base();
  return on_request(base.call(), *handle, [&](Request& request) {
    checked_status(status);
    required(flag, "flag") = poll_for(operation_of(request));
    if (*flag != 0) conclude(request, *handle, status);
  });
}

int get_status(Forward base, MPI_Request handle, int* flag, MPI_Status* status) {
  if (!is_our_request(handle)) return base();
  return on_request(base.call(), handle, [&](Request& request) {
    checked_status(status);
    const Request* operation = operation_of(request);
    required(flag, "flag") = poll_for(operation);
    if (operation == nullptr) return core::write_empty_status(status);
    if (*flag == 0) return;
    write_status(operation->outcome, status);
    if (operation->extras && operation->extras->error) throw core::Error(*operation->extras->error);
  });
}

int wait_all(Forward base, int count, MPI_Request* handles, MPI_Status* statuses) {
  std::size_t done = 0;
  if (count > 0 && handles != nullptr && abi::is_status_argument(statuses)) {
    // A count, which the compiler vectorises, as it would not a search.
    if (!is_our_request(*handles) && std::count_if(handles, handles + count, is_our_request) == 0)
      return base();
    done = core::quick::finish_all({handles, static_cast<std::size_t>(count)}, statuses);
    if (done == static_cast<std::size_t>(count)) return MPI_SUCCESS;
  }
  RequestArray array(base.call(), count, handles, done);
  return array.has_ours() ? array.wait_all(checked_status(statuses)) : base();
}

int test_all(Forward base, int count, MPI_Request* handles, int* flag, MPI_Status* statuses) {
  RequestArray array(base.call(), count, handles);
  return array.has_ours() ? array.test_all(required(flag, "flag"), checked_status(statuses))
                          : base();
}

// Where the first complete operation is, if only null handles and valid ones of ours precede it.
// Unlike a RequestArray it looks no further, and polls only once.
std::optional<int> first_complete(std::span<const MPI_Request> handles) {
  const auto is_live = [](MPI_Request handle) { return handle != MPI_REQUEST_NULL; };
  bool polled = false;
  for (auto handle = std::find_if(handles.begin(), handles.end(), is_live); handle != handles.end();
       handle = std::find_if(handle + 1, handles.end(), is_live)) {
    Request* request = core::find_request(*handle);
    if (request == nullptr || request->kind == Request::Kind::message || request->detached) break;
    const Request* operation = operation_of(*request);
    if (operation == nullptr) continue;
    if (!operation->complete() && !std::exchange(polled, true)) operation->endpoint->progress();
    if (operation->complete()) return static_cast<int>(handle - handles.begin());
  }
  return {};
}

template <bool block>
int take_any(Forward base, int count, MPI_Request* handles, int* index, int* flag,
             MPI_Status* status) {
  if (count > 0 && handles != nullptr && index != nullptr && flag != nullptr &&
      abi::is_status_argument(status)) {
    if (const auto found = first_complete({handles, static_cast<std::size_t>(count)})) {
      *index = *found;
      *flag = 1;
      conclude(checked_request(handles[*found]), handles[*found], status);
      return MPI_SUCCESS;
    }
  }
  RequestArray array(base.call(), count, handles);
  if (!array.has_ours()) return base();
  return array.take_any(block, required(index, "index"), required(flag, "flag"),
                        checked_status(status));
}

int wait_any(Forward base, int count, MPI_Request* handles, int* index, MPI_Status* status) {
  int flag = 0;
  return take_any<true>(base, count, handles, index, &flag, status);
}

template <bool block>
int take_some(Forward base, int count, MPI_Request* handles, int* taken, int* indexes,
              MPI_Status* statuses) {
  RequestArray array(base.call(), count, handles);
  if (!array.has_ours()) return base();
  return array.take_some(block, required(taken, "outcount"), &required(indexes, "array_of_indices"),
                         checked_status(statuses));
}

int start_ours(const Call& call, MPI_Request handle) {
  return on_request(call, handle, [](Request& request) {
    if (request.kind != Request::Kind::persistent)
      core::fail(MPI_ERR_REQUEST, "the request is not a persistent one");
    start_persistent(request);
  });
}

int start(Forward base, MPI_Request* handle) {
  return points_to_ours(handle) ? start_ours(base.call(), *handle) : base();
}

int start_all(Forward base, int count, MPI_Request* handles) {
  if (!RequestArray(base.call(), count, handles).has_ours()) return base();
  for (MPI_Request& handle : std::span(handles, count)) {
    const int code =
        is_our_request(handle) ? start_ours(base.call(), handle) : MPIX_BASE(Start)(&handle);
    if (code != MPI_SUCCESS) return code;
  }
  return MPI_SUCCESS;
}

void refuse_for_collective(const Request* operation, const char* deed) {
  if (operation != nullptr && operation->kind == Request::Kind::collective) {
    core::fail(MPI_ERR_REQUEST,
               "an active collective or partitioned request cannot be {}: complete it", deed);
  }
}

// MPICH 3.4 does not check the handle's kind here.
int cancel(Forward base, MPI_Request* handle) {
  if (abi::Request::is_of_base(required(handle, "request")) || *handle == MPI_REQUEST_NULL)
    return base();
  return on_request(base.call(), *handle, [](Request& request) {
    Request* operation = operation_of(request);
    if (operation == nullptr) core::fail(MPI_ERR_REQUEST, "the persistent request is not active");
    refuse_for_collective(operation, "cancelled");
    core::cancel(*operation);
  });
}

int free(Forward base, MPI_Request* handle) {
  if (!points_to_ours(handle)) return base();
  return on_request(base.call(), *handle, [&](Request& request) {
    refuse_for_collective(operation_of(request), "freed");
    if (request.kind == Request::Kind::persistent) {
      free_persistent(request);
    } else {
      detach(request);
    }
    *handle = MPI_REQUEST_NULL;
  });
}

}  // namespace

MPIX_ENTRY(Wait, 2, Shortcut<QuickWait, Custom<wait>>)
MPIX_ENTRY(Test, 3, Custom<test>)
MPIX_ENTRY(Request_get_status, 3, Custom<get_status>)
MPIX_ENTRY(Waitall, 3, Custom<wait_all>)
MPIX_ENTRY(Testall, 4, Custom<test_all>)
MPIX_ENTRY(Waitany, 4, Custom<wait_any>)
MPIX_ENTRY(Testany, 5, Custom<take_any<false>>)
MPIX_ENTRY(Waitsome, 5, Custom<take_some<true>>)
MPIX_ENTRY(Testsome, 5, Custom<take_some<false>>)
MPIX_ENTRY(Start, 1, Custom<start>)
MPIX_ENTRY(Startall, 2, Custom<start_all>)
MPIX_ENTRY(Cancel, 1, Custom<cancel>)
MPIX_ENTRY(Request_free, 1, Custom<free>)

}  // namespace mpix::entry
