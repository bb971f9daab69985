// Creates and destroys the fake device's contexts, domains, regions and handles: in a lawful order,
// and within its limits.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "tests/verbs/fake/model.hpp"

using namespace fake;
using Lock = std::lock_guard<std::mutex>;

bool fake::charge(std::uint64_t bytes) {
  Census& census = world().census;
  errno = ENOMEM;
  if (bytes > world().design.memlock - census.pinned) return false;
  census.pinned += bytes;
  census.most_pinned = std::max(census.most_pinned, census.pinned);
  return true;
}

void fake::check_path(const ibv_ah_attr& path, ibv_context* context) {
  require(path.port_num == 1, "a path names the port");
  require(own(context).device->infiniband ? path.dlid != 0 : path.is_global != 0,
          "a path has a LID on InfiniBand, and a GID on RoCE");
  require(path.is_global == 0 || path.grh.hop_limit > 1, "the hop limit is above 1");
  world().census.last_path = path;
}

void fake::unbind(Window& window) {
  if (window.binding.mr == nullptr) return;
  --static_cast<Region*>(std::exchange(window.binding.mr, nullptr))->children;
  --world().census.remote_regions;
}

namespace {

constexpr std::uint64_t page = 4096;

ibv_mw* alloc_mw(ibv_pd* domain, ibv_mw_type type) {
  const auto lock = enter_kernel("ibv_alloc_mw");
  if (refuses("ibv_alloc_mw")) return nullptr;
  auto* const window = make<Window>(own(domain));
  const std::uint32_t number = world().next_number++;
  static_cast<ibv_mw&>(*window) = {domain->context, domain, number << 8, 0, type};
  world().windows[number] = window;
  return window;
}

int dealloc_mw(ibv_mw* handle) {
  const auto lock = enter_kernel("ibv_dealloc_mw");
  auto* const window = static_cast<Window*>(handle);
  unbind(*window);
  world().windows.erase(window->rkey >> 8);
  return destroy(window, own(window->pd));
}

ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* request) {
  const auto lock = enter_kernel("ibv_open_xrcd");
  require(request->fd == -1 && request->oflags == O_CREAT, "an XRC domain without a file is new");
  auto* const domain = make<XrcDomain>(own(context));
  domain->context = context;
  return domain;
}

int close_xrcd(ibv_xrcd* domain) {
  const auto lock = enter_kernel("ibv_close_xrcd");
  return destroy(static_cast<XrcDomain*>(domain), own(domain->context));
}

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr*) {
  const Lock lock(world().mutex);
  if (refuses("ibv_alloc_td")) return nullptr;
  auto* const thread = make<ThreadDomain>(own(context));
  thread->context = context;
  ++world().census.thread_domains;
  return thread;
}

int dealloc_td(ibv_td* thread) {
  const Lock lock(world().mutex);
  --world().census.thread_domains;
  return destroy(static_cast<ThreadDomain*>(thread), own(thread->context));
}

ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* request) {
  const Lock lock(world().mutex);
  if (refuses("ibv_alloc_parent_domain")) return nullptr;
  auto* const domain = make<Domain>(own(request->pd));
  domain->context = context;
  domain->protection = &own(request->pd);
  domain->thread = static_cast<ThreadDomain*>(request->td);
  ++domain->thread->children;
  return domain;
}

Parent library;
constexpr int descriptor_flags = EFD_CLOEXEC | EFD_SEMAPHORE;

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
  const Lock lock(world().mutex);
  auto* const made = make<Context>(library);
  made->device = static_cast<Device*>(device);
  made->sz = sizeof(verbs_context);
  if (world().design.thread_domains != 0) {
    made->alloc_td = alloc_td;
    made->dealloc_td = dealloc_td;
    made->alloc_parent_domain = alloc_parent_domain;
  }
  if (world().design.xrc != 0) {
    made->open_xrcd = open_xrcd;
    made->close_xrcd = close_xrcd;
  }
  if (world().design.memory_windows != 0) {
    made->context.ops.alloc_mw = alloc_mw;
    made->context.ops.dealloc_mw = dealloc_mw;
  }
  install_queues(*made);
  world().contexts.insert(made);
  made->context.device = device;
  made->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  made->context.async_fd = eventfd(0, descriptor_flags);
  install_data_path(made->context.ops);
  return &made->context;
}

int ibv_close_device(ibv_context* context) {
  const Lock lock(world().mutex);
  close(context->async_fd);
  world().contexts.erase(&own(context));
  return destroy(&own(context), library);
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Lock lock(world().mutex);
  if (refuses("ibv_alloc_pd")) return nullptr;
  auto* const domain = make<Domain>(own(context));
  domain->context = context;
  return domain;
}

int ibv_dealloc_pd(ibv_pd* handle) {
  const Lock lock(world().mutex);
  Domain& domain = own(handle);
  if (domain.thread == nullptr) return destroy(&domain, own(domain.context));
  --domain.thread->children;
  return destroy(&domain, *domain.protection);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t length, std::uint64_t,
                         unsigned access) {
  const auto lock = enter_kernel("ibv_reg_mr");
  const bool relaxed = (access & IBV_ACCESS_RELAXED_ORDERING) != 0;
  require((access & IBV_ACCESS_REMOTE_WRITE) == 0 || !relaxed, "remote writes stay in order");
  require((access & IBV_ACCESS_REMOTE_ATOMIC) == 0, "the adapter's atomics are not used");
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const std::uint64_t bytes = ((start + length - 1) / page - start / page + 1) * page;
  if (refuses("ibv_reg_mr") || !charge(bytes)) return nullptr;
  auto* const region = make<Region>(own(domain));
  const std::uint32_t key = world().next_number++ << 8;
  *region = {{domain->context, domain, address, length, 0, key, key}, {}, access, bytes};
  Census& census = world().census;
  ++census.registrations;
  census.relaxed_registrations += relaxed ? 1 : 0;
  census.registered_bytes += length;
  census.bytes_read_at_last_registration = census.bytes_read;
  world().regions[key] = region;
  world().census.remote_regions += (access & IBV_ACCESS_REMOTE_READ) != 0 ? 1 : 0;
  return region;
}

int ibv_dereg_mr(ibv_mr* handle) {
  const auto lock = enter_kernel("ibv_dereg_mr");
  auto* const region = static_cast<Region*>(handle);
  world().regions.erase(region->lkey);
  world().census.remote_regions -= (region->access & IBV_ACCESS_REMOTE_READ) != 0 ? 1 : 0;
  return destroy(region, own(region->pd));
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* path) {
  const auto lock = enter_kernel("ibv_create_ah");
  if (refuses("ibv_create_ah")) return nullptr;
  check_path(*path, domain->context);
  errno = ETIMEDOUT;
  if (!resolves(*path, *own(domain->context).device)) return nullptr;
  auto* const handle = make<Handle>(own(domain));
  *handle = {{domain->context, domain, 0}, *path};
  return handle;
}

int ibv_destroy_ah(ibv_ah* handle) {
  const auto lock = enter_kernel("ibv_destroy_ah");
  return destroy(static_cast<Handle*>(handle), own(handle->pd));
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const Lock lock(world().mutex);
  auto* const channel = make<Channel>(own(context));
  channel->context = context;
  channel->fd = eventfd(0, descriptor_flags);
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const Lock lock(world().mutex);
  close(channel->fd);
  return destroy(static_cast<Channel*>(channel), own(channel->context));
}
