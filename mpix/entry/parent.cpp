// Exchanges over a parent communicator.
#include "mpix/entry/parent.hpp"

#include <numeric>

#include "core/progress/waiter.hpp"
#include "core/runtime.hpp"

namespace mpix::entry {

void check_link_order() {
  int initialized = 0;
  int finalized = 0;
  if (core::Runtime::running()) return;
  if (net::path_of_base() != nullptr) {
    MPIX_BASE(Initialized)(&initialized);
    MPIX_BASE(Finalized)(&finalized);
    if (initialized == 0 || finalized != 0) return;
  }
  warn(
      "the base MPI library is linked ahead of libmpix_endpoints, and hides its MPI_* calls: link "
      "the executable itself with -lmpix_endpoints before the MPI library, as mpix-cc, pkg-config "
      "mpix-endpoints and the CMake target MPIX::endpoints do");
  std::exit(EXIT_FAILURE);
}

ParentCommunicator::ParentCommunicator(MPI_Comm handle) : handle_(handle) {
  identity = core::identity_of(core::runtime().place().process);
  ours_ = core::resolve(handle, Use::communicate);
  if (ours_ != nullptr) {
    rank = ours_->rank();
    size = ours_->size();
    remote_size = ours_->inter() ? ours_->peer_count() : 0;
    identity = ours_->identity();
    home = ours_->endpoint().home();
    local_callers = ours_->membership().local->count_in_process();
    return;
  }
  if (handle == MPI_COMM_NULL) core::fail(MPI_ERR_COMM, "the parent is MPI_COMM_NULL");
  int inter = 0;
  core::check_code(MPIX_BASE(Comm_test_inter)(handle, &inter));
  MPIX_BASE(Comm_rank)(handle, &rank);
  MPIX_BASE(Comm_size)(handle, &size);
  if (inter != 0) MPIX_BASE(Comm_remote_size)(handle, &remote_size);
}

core::ErrorHandler::Pointer ParentCommunicator::error_handler() const {
  return ours_ != nullptr ? ours_->error_handler() : core::ErrorHandler::of_base(handle_);
}

std::vector<std::byte> ParentCommunicator::exchange(std::span<const std::byte> own,
                                                    std::span<const int> sizes) const {
  std::vector<int> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
  std::vector<std::byte> all(offsets.back() + sizes.back());
  const int bytes = static_cast<int>(own.size());
  if (ours_ != nullptr) {
    core::check_code(PMPI_Allgatherv(own.data(), bytes, MPI_BYTE, all.data(), sizes.data(),
                                     offsets.data(), MPI_BYTE, handle_));
  } else {
    MPI_Request request = MPI_REQUEST_NULL;
    core::check_code(MPIX_BASE(Iallgatherv)(own.data(), bytes, MPI_BYTE, all.data(), sizes.data(),
                                            offsets.data(), MPI_BYTE, handle_, &request));
    core::wait_for_base(request);
  }
  return all;
}

std::vector<std::byte> ParentCommunicator::gather(std::span<const std::byte> own,
                                                  std::span<const int> sizes) const {
  if (size + remote_size == 1) return {own.begin(), own.end()};
  if (remote_size == 0) return exchange(own, sizes);
  // An intercommunicator gives the other side's bytes. Its rank 0 then sends them back.
  const auto remote = exchange(own, sizes.subspan(size));
  std::vector<int> echo_sizes(remote_size);
  echo_sizes[0] = std::accumulate(sizes.begin(), sizes.begin() + size, 0);
  auto all = exchange(std::span(remote).first(rank == 0 ? remote.size() : 0), echo_sizes);
  all.insert(all.end(), remote.begin(), remote.end());
  return all;
}

}  // namespace mpix::entry
