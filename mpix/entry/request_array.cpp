// Waits for and tests arrays of requests.
#include "mpix/entry/request_array.hpp"

#include "core/messages/quick.hpp"

namespace mpix::entry {
namespace {

using core::Request;

MPI_Status* status_at(MPI_Status* statuses, std::size_t position) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + position;
}

void mark_successes(MPI_Status* statuses, std::size_t first, std::size_t end) {
  if (statuses == MPI_STATUSES_IGNORE) return;
  for (std::size_t i = first; i < end; ++i) statuses[i].MPI_ERROR = MPI_SUCCESS;
}

Request* active_operation(MPI_Request handle) {
  return is_our_request(handle) ? operation_of(checked_request(handle)) : nullptr;
}

}  // namespace

RequestArray::Scan RequestArray::survey() {
  Scan found;
  const core::Endpoint* polled = nullptr;
  for (std::size_t i = 0; i < handles_.size(); ++i) {
    const Request* operation = active_operation(handles_[i]);
    if (operation == nullptr) continue;
    if (!operation->complete() &&
        std::exchange(polled, operation->endpoint) != operation->endpoint) {
      found.worked |= operation->endpoint->progress();
    }
    if (!operation->complete()) {
      found.several_endpoints |= found.pending != nullptr && found.pending != operation->endpoint;
      found.pending = operation->endpoint;
    } else if (found.first_complete == MPI_UNDEFINED) {
      found.first_complete = static_cast<int>(i);
    }
  }
  return found;
}

// attempt(survey) says whether the call has its answer.
template <class Attempt>
void RequestArray::repeat(bool block, Attempt attempt) {
  Scan found = survey();
  if (attempt(found)) return;
  if (!block) {
    if (found.pending != nullptr) after_fruitless_test(*found.pending);
    return;
  }
  core::Waiter waiter(found.pending, found.several_endpoints || has_base_);
  do {
    if (found.worked) {
      waiter.reset();
    } else {
      waiter.pause();
    }
    found = survey();
  } while (!attempt(found));
}

MPI_Request* RequestArray::base_view() {
  base_view_.assign(handles_.begin(), handles_.end());
  std::replace_if(base_view_.begin(), base_view_.end(), is_our_request, MPI_REQUEST_NULL);
  return base_view_.data();
}

void RequestArray::update_from_base_view() {
  for (std::size_t i = 0; i < handles_.size(); ++i) {
    if (!is_our_request(handles_[i])) handles_[i] = base_view_[i];
  }
}

[[gnu::always_inline]] inline void RequestArray::conclude_into(std::size_t index,
                                                               MPI_Status* statuses,
                                                               std::size_t position) {
  try {
    conclude(checked_request(handles_[index]), handles_[index], status_at(statuses, position));
  } catch (const core::RoutedError& error) {
    failures_.emplace_back(position, error);
  }
}

// MPI_ERROR is set in every status if any operation failed, and otherwise in none. After a failure
// of the base's, the caller has set it in all but those of our own failures.
int RequestArray::report(int base_code, MPI_Status* statuses, std::size_t count) {
  if (failures_.empty() && base_code == MPI_SUCCESS) return base_code;
  if (base_code == MPI_SUCCESS) mark_successes(statuses, 0, count);
  if (statuses != MPI_STATUSES_IGNORE) {
    for (const auto& [position, error] : failures_)
      statuses[position].MPI_ERROR = error.code_for(call_);
  }
  if (failures_.empty()) return base_code;
  const core::RoutedError& first = failures_.front().second;
  throw core::RoutedError(
      {MPI_ERR_IN_STATUS, fmt::format("see the statuses; the first failure: {}", first.what())},
      first.source, first.handler);
}

// Ours end one by one as they complete, which overlaps that work with the wait for the rest.
int RequestArray::conclude_all(int base_code, MPI_Status* statuses) {
  for (std::size_t i = ended_, ended = 0; i < handles_.size();
       i += std::max<std::size_t>(ended, 1)) {
    ended = 0;
    if (is_our_request(handles_[i])) [[likely]] {
      if (Request* operation = active_operation(handles_[i])) wait(*operation);
      ended = core::quick::finish(handles_.subspan(i), status_at(statuses, i));
      if (ended == 0) conclude_into(i, statuses, i);
    } else if (!has_base_) {
      core::write_empty_status(status_at(statuses, i));
    }
  }
  return report(base_code, statuses, handles_.size());
}

// The base gets its own requests without gaps: in MPICH 4.0.2, Waitall aborts on a generalised
// request beside a null handle, and Testall fails on a persistent collective.
int RequestArray::wait_for_all_of_base(MPI_Status* statuses) {
  std::vector<std::size_t> places;
  std::vector<MPI_Request> requests;
  std::vector<MPI_Status> results;
  const bool wanted = statuses != MPI_STATUSES_IGNORE;
  for (std::size_t i = ended_; i < handles_.size(); ++i) {
    if (handles_[i] == MPI_REQUEST_NULL) {
      core::write_empty_status(status_at(statuses, i));
    } else if (!is_our_request(handles_[i])) {
      places.push_back(i);
      requests.push_back(handles_[i]);
      if (wanted) results.push_back(statuses[i]);
    }
  }
  const int code = MPIX_BASE(Waitall)(static_cast<int>(requests.size()), requests.data(),
                                      wanted ? results.data() : MPI_STATUSES_IGNORE);
  if (code != MPI_SUCCESS) mark_successes(statuses, 0, handles_.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    handles_[places[i]] = requests[i];
    if (wanted) statuses[places[i]] = results[i];
  }
  return code;
}

int RequestArray::wait_all(MPI_Status* statuses) {
  if (!has_base_) return conclude_all(MPI_SUCCESS, statuses);
  repeat(true, [](const Scan& found) { return found.pending == nullptr; });
  return conclude_all(wait_for_all_of_base(statuses), statuses);
}

int RequestArray::test_all(int& flag, MPI_Status* statuses) {
  repeat(false, [&](const Scan& found) { return flag = found.pending == nullptr; });
  int code = MPI_SUCCESS;
  if (flag != 0 && has_base_) {
    code = MPIX_BASE(Testall)(static_cast<int>(handles_.size()), base_view(), &flag, statuses);
    update_from_base_view();
  }
  // After a failure the statuses say that ours have ended, even if some of the base's have not.
  return flag != 0 || code != MPI_SUCCESS ? conclude_all(code, statuses) : code;
}

int RequestArray::take_any(bool block, int& index, int& flag, MPI_Status* status) {
  int code = MPI_SUCCESS;
  repeat(block, [&](const Scan& found) {
    index = found.first_complete;
    flag = 1;
    if (index != MPI_UNDEFINED) {
      conclude(checked_request(handles_[index]), handles_[index], status);
      return true;
    }
    if (has_base_) {
      code =
          MPIX_BASE(Testany)(static_cast<int>(handles_.size()), base_view(), &index, &flag, status);
      update_from_base_view();
      if (index != MPI_UNDEFINED || code != MPI_SUCCESS) return true;
    }
    // With no active request at all, the answer is an undefined index and an empty status.
    if (found.pending != nullptr) flag = 0;
    if (flag != 0) core::write_empty_status(status);
    return flag != 0;
  });
  return code;
}

int RequestArray::take_some(bool block, int& count, int* indexes, MPI_Status* statuses) {
  int code = MPI_SUCCESS;
  repeat(block, [&](const Scan& found) {
    count = MPI_UNDEFINED;
    if (has_base_) {
      code = MPIX_BASE(Testsome)(static_cast<int>(handles_.size()), base_view(), &count, indexes,
                                 statuses);
      update_from_base_view();
    }
    if (found.pending == nullptr && found.first_complete == MPI_UNDEFINED) return count != 0;
    count = std::max(count, 0);
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      const Request* operation = active_operation(handles_[i]);
      if (operation == nullptr || !operation->complete()) continue;
      indexes[count] = static_cast<int>(i);
      if (code != MPI_SUCCESS) mark_successes(statuses, count, count + 1);
      conclude_into(i, statuses, count++);
    }
    return count != 0 || code != MPI_SUCCESS;
  });
  return report(code, statuses, std::max(count, 0));
}

}  // namespace mpix::entry
