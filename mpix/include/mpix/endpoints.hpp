// MPIX Endpoints for C++11 and later: owners for what <mpix/endpoints.h> hands out.
#ifndef MPIX_ENDPOINTS_HPP
#define MPIX_ENDPOINTS_HPP

#include <mpix/endpoints.h>

#include <stdexcept>
#include <string>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace mpix {

// What an MPI call's error becomes, if the error handler lets the call return.
class Error : public std::runtime_error {
 public:
  Error(int error_class, const std::string& text) : runtime_error(text), class_(error_class) {}
  int error_class() const noexcept { return class_; }

 private:
  int class_;
};

namespace detail {

inline void check(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  int error_class = MPI_ERR_UNKNOWN;
  MPI_Error_string(code, text, &length);
  MPI_Error_class(code, &error_class);
  throw Error(error_class, text);
}

inline bool finalized() noexcept {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

}  // namespace detail

// The rank in `comm` of the endpoint with this index, of those that a rank of the parent made.
inline int endpoint_rank(MPI_Comm comm, int parent_rank, int index) {
  int rank = MPI_UNDEFINED;
  detail::check(MPIX_Comm_endpoint_rank(comm, parent_rank, index, &rank));
  return rank;
}

struct Origin {
  int parent_rank;
  int index;
};

// The reverse of endpoint_rank().
inline Origin endpoint_origin(MPI_Comm comm, int rank) {
  Origin origin = {MPI_UNDEFINED, MPI_UNDEFINED};
  detail::check(MPIX_Comm_endpoint_origin(comm, rank, &origin.parent_rank, &origin.index));
  return origin;
}

// Attaches the thread to an endpoint of the static model, for a scope. Scopes for one endpoint
// nest.
class Attachment {
 public:
  explicit Attachment(MPIX_Endpoint endpoint) : endpoint_(endpoint) {
    detail::check(MPIX_Thread_attach(endpoint));
    ++depth();
  }
  ~Attachment() {
    if (--depth() == 0 && !detail::finalized()) MPIX_Thread_detach(endpoint_);
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

 private:
  static int& depth() noexcept {
    static thread_local int scopes = 0;
    return scopes;
  }

  MPIX_Endpoint endpoint_;
};

// Owns this caller's handles of a new communicator of the dynamic model. It may outlive MPI.
class Endpoints {
 public:
  Endpoints() = default;
  // Collective over `parent`.
  Endpoints(MPI_Comm parent, int count, MPI_Info info = MPI_INFO_NULL)
      : handles_(static_cast<std::size_t>(count > 0 ? count : 0), MPI_COMM_NULL) {
    detail::check(MPIX_Comm_create_endpoints(parent, count, info, handles_.data()));
    // The other side of an intercommunicator has asked for none.
    if (count > 0 && handles_[0] == MPI_COMM_NULL) handles_.clear();
  }
  Endpoints(Endpoints&& other) noexcept { handles_.swap(other.handles_); }
  Endpoints& operator=(Endpoints other) noexcept {
    handles_.swap(other.handles_);
    return *this;
  }
  ~Endpoints() {
    if (handles_.empty() || detail::finalized()) return;
    for (MPI_Comm& handle : handles_) MPI_Comm_free(&handle);
  }

  int size() const noexcept { return static_cast<int>(handles_.size()); }
  MPI_Comm operator[](int index) const { return handles_.at(static_cast<std::size_t>(index)); }
  const MPI_Comm* begin() const noexcept { return handles_.data(); }
  const MPI_Comm* end() const noexcept { return handles_.data() + handles_.size(); }

 private:
  std::vector<MPI_Comm> handles_;
};

#ifdef _OPENMP
namespace detail {

// The most threads that any process lacks. One thread speaks for all of this one's endpoints.
inline int agree_on_shortfall(const Endpoints& endpoints, int own) {
  int inter = 0;
  check(MPI_Comm_test_inter(endpoints[0], &inter));
  // Over an intercommunicator a side hears of its own processes only from the other side.
  for (int round = 0; round <= inter; ++round) {
    std::vector<int> heard(static_cast<std::size_t>(endpoints.size()));
    std::vector<MPI_Request> requests(heard.size());
    for (std::size_t i = 0; i < heard.size(); ++i) {
      check(
          MPI_Iallreduce(&own, &heard[i], 1, MPI_INT, MPI_MAX, endpoints.begin()[i], &requests[i]));
    }
    for (MPI_Request& request : requests) check(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (heard[0] > own) own = heard[0];
  }
  return own;
}

}  // namespace detail

// Calls function(handle, index) on one OpenMP thread for each endpoint. Collective over the
// endpoints' communicator: if any process gets too few threads, none calls the function, and all
// throw MPIX_ERR_ENDPOINTS. An exception that leaves the function ends the program, as it does in
// any parallel region, since other ranks may be waiting for this one.
template <class Function>
void run_on_threads(const Endpoints& endpoints, Function&& function) {
  if (endpoints.size() == 0) return;
  int shortfall = 0;
#pragma omp parallel num_threads(endpoints.size())
  {
#pragma omp master
    shortfall = detail::agree_on_shortfall(endpoints, endpoints.size() - omp_get_num_threads());
#pragma omp barrier
    if (shortfall == 0) function(endpoints[omp_get_thread_num()], omp_get_thread_num());
  }
  if (shortfall == 0) return;
  throw Error(MPIX_ERR_ENDPOINTS,
              "mpix::run_on_threads: a process's OpenMP team has " + std::to_string(shortfall) +
                  " fewer threads than endpoints; see OMP_THREAD_LIMIT, OMP_DYNAMIC and, inside a "
                  "parallel region, OMP_MAX_ACTIVE_LEVELS");
}
#endif

}  // namespace mpix

#endif
