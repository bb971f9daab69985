// Maps and registers buffers, and posts receives.
#include "net/verbs/receives.hpp"

#include <algorithm>

namespace mpix::net::verbs {

// Relaxed ordering is safe, since nothing is read before its completion has been polled.
Buffers::Buffers(const Adapter& adapter, std::size_t bytes) {
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) adapter.fail("mmap", errno);
  memory_ = Mapping(static_cast<std::byte*>(memory), Unmap{bytes});
  // After a fork, an older kernel would leave the device writing to the child's pages.
  madvise(memory, bytes, MADV_DONTFORK);
  region_ = adapter.pin({data(), bytes}, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING);
  if (!region_) adapter.fail("ibv_reg_mr", errno);
}

void Receives::lay_out(std::uint64_t id, std::byte* memory, std::uint32_t key, int count,
                       std::uint32_t each) {
  requests_.resize(count);
  buffers_.resize(count);
  batch_ = std::clamp(count / 8, 1, 16);
  for (int i = 0; i < count; ++i, memory += each) {
    buffers_[i] = {reinterpret_cast<std::uintptr_t>(memory), each, key};
    requests_[i] = {id | i, nullptr, &buffers_[i], 1};
  }
  take_all();
}

void Receives::take_all() {
  taken_ = nullptr;
  for (ibv_recv_wr& request : requests_) request.next = std::exchange(taken_, &request);
}

int Receives::post() {
  taken_count_ = 0;
  ibv_recv_wr* const first = std::exchange(taken_, nullptr);
  ibv_recv_wr* refused = nullptr;
  if (first == nullptr) return 0;
  return srq_ != nullptr ? ibv_post_srq_recv(srq_, first, &refused)
                         : ibv_post_recv(qp_, first, &refused);
}

}  // namespace mpix::net::verbs
