// A user's array of requests, in which ours and the base's may be mixed.
#pragma once

#include "mpix/entry/message_checks.hpp"

namespace mpix::entry {

// The operation that the request stands for now. Null for an inactive persistent one.
[[gnu::always_inline]] inline core::Request* operation_of(core::Request& request) {
  return request.kind == core::Request::Kind::persistent ? request.extras->persistent->active
                                                         : &request;
}

// Ends a request whose operation is complete or absent, and throws the operation's error.
[[gnu::always_inline]] inline void conclude(core::Request& request, MPI_Request& handle,
                                            MPI_Status* status) {
  core::Request* operation = &request;
  if (request.kind == core::Request::Kind::persistent) [[unlikely]] {
    operation = std::exchange(request.extras->persistent->active, nullptr);
    if (operation == nullptr) return core::write_empty_status(status);
  } else {
    handle = MPI_REQUEST_NULL;
  }
  finish(*operation, status);
}

// Not every base checks these two.
template <class Handle>
[[gnu::always_inline]] inline std::span<Handle> checked_array(int count, Handle* handles) {
  if (count < 0) core::fail(MPI_ERR_COUNT, "the count of requests is {}", count);
  if (count == 0) return {};
  return {&required(handles, "array_of_requests"), static_cast<std::size_t>(count)};
}

class RequestArray {
 public:
  // Throws for a stale handle. The first `ended` requests of ours have ended in this call already.
  [[gnu::always_inline]] RequestArray(const Call& call, int count, MPI_Request* handles,
                                      std::size_t ended = 0)
      : call_(call.name),
        handles_(checked_array(count, handles)),
        ended_(ended),
        has_ours_(ended > 0) {
    for (const MPI_Request handle : handles_.subspan(ended)) {
      if (is_our_request(handle)) [[likely]] {
        checked_request(handle);
        has_ours_ = true;
      } else {
        has_base_ |= handle != MPI_REQUEST_NULL;
      }
    }
  }

  // If not, the call is the base's alone, and so is the checking of its other arguments.
  bool has_ours() const { return has_ours_; }

  int wait_all(MPI_Status* statuses);
  int test_all(int& flag, MPI_Status* statuses);
  // With `block`, these two return only when they have something to report.
  int take_any(bool block, int& index, int& flag, MPI_Status* status);
  int take_some(bool block, int& count, int* indexes, MPI_Status* statuses);

 private:
  struct Scan {
    int first_complete = MPI_UNDEFINED;
    core::Endpoint* pending = nullptr;  // that of an operation which is not complete
    bool several_endpoints = false;
    bool worked = false;
  };

  // Polls each endpoint that an incomplete operation of ours is on.
  Scan survey();
  template <class Attempt>
  void repeat(bool block, Attempt attempt);
  // The array with null handles in the place of ours, and the way back.
  MPI_Request* base_view();
  void update_from_base_view();
  int wait_for_all_of_base(MPI_Status* statuses);
  void conclude_into(std::size_t index, MPI_Status* statuses, std::size_t position);
  int conclude_all(int base_code, MPI_Status* statuses);
  int report(int base_code, MPI_Status* statuses, std::size_t count);

  const char* call_;
  std::span<MPI_Request> handles_;
  std::size_t ended_ = 0;
  bool has_ours_ = false;
  bool has_base_ = false;
  std::vector<MPI_Request> base_view_;
  std::vector<std::pair<std::size_t, core::RoutedError>> failures_;  // by position of the status
};

}  // namespace mpix::entry
