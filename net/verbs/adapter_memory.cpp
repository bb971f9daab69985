// An adapter's registrations and memory windows.
#include "net/allocations.hpp"
#include "net/verbs/adapter.hpp"

namespace mpix::net::verbs {
namespace {

struct WindowRegistration final : Registration {
  // Windows are open on an endpoint's home rail only.
  WindowKey key() const override {
    return {reinterpret_cast<std::uintptr_t>(region->addr), region->rkey, 1};
  }

  std::shared_ptr<ibv_pd> domain;
  Owned<ibv_mr> region;
};

}  // namespace

Owned<ibv_mr> Adapter::pin(std::span<const std::byte> memory, unsigned access) const {
  // This form of the call leaves out optional flags that the kernel does not know.
  return Owned<ibv_mr>(ibv_reg_mr_iova2(domain(), const_cast<std::byte*>(memory.data()),
                                        memory.size(),
                                        reinterpret_cast<std::uintptr_t>(memory.data()), access));
}

// Without relaxed ordering, since a flush relies on a read that does not pass earlier writes.
std::unique_ptr<Registration> Adapter::register_window(std::span<std::byte> memory) const {
  auto window = std::make_unique<WindowRegistration>();
  window->domain = domain_;
  window->region =
      pin(memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
  if (!window->region) return nullptr;
  return window;
}

ibv_mr* Adapter::lasting_region(std::span<const std::byte> buffer,
                                std::atomic<std::uint64_t>& registrations) const try {
  // Under an ordinary limit it would take the memory that later endpoints are promised.
  if (!limits_.has_ample_memlock()) return nullptr;
  const auto pin_block = [&](std::span<std::byte> block) {
    ++registrations;
    return std::shared_ptr<ibv_mr>(pin(block, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING |
                                                  (has_memory_windows_ ? IBV_ACCESS_MW_BIND : 0)));
  };
  return static_cast<ibv_mr*>(attachment_of(buffer, this, pin_block));
} catch (const std::bad_alloc&) {
  return nullptr;
}

Owned<ibv_mw> Adapter::take_memory_window() {
  {
    const std::lock_guard lock(mutex_);
    if (!memory_windows_.empty()) {
      Owned<ibv_mw> window = std::move(memory_windows_.back());
      memory_windows_.pop_back();
      return window;
    }
  }
  return Owned<ibv_mw>(ibv_alloc_mw(domain(), IBV_MW_TYPE_2));
}

void Adapter::give_memory_window(Owned<ibv_mw> window) try {
  const std::lock_guard lock(mutex_);
  memory_windows_.push_back(std::move(window));
} catch (const std::bad_alloc&) {
  return;  // it is destroyed instead
}

}  // namespace mpix::net::verbs
