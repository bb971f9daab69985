// The fake device's description and failures, and the calls that ask about it.
#include <dlfcn.h>
#include <endian.h>
#include <sys/resource.h>

#include <bit>
#include <cstring>
#include <sstream>

#include "tests/verbs/fake/model.hpp"

namespace fake {
namespace {

void install(World& state, const Design& design) {
  state.design = design;
  state.census = {};
  state.uses = 0;
  state.random.seed(design.seed);
  state.delayed.reset();
  state.devices.clear();
  state.watcher = nullptr;
  for (int i = 0; i < design.devices + design.efa; ++i) {
    Device& device = state.devices.emplace_back();
    const bool efa = i == design.devices;
    const std::string name = (efa ? "efa" : design.prefix) + std::to_string(i);
    name.copy(device.name, sizeof device.name - 1);
    (design.sysfs + "/infiniband/" + name).copy(device.ibdev_path, sizeof device.ibdev_path - 1);
    device.transport_type = efa ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
    device.lane_speed = efa ? 128 : i == 0 ? design.lane_speed : design.second_lane_speed;
    device.index = i;
    device.infiniband = i >= design.devices - design.infiniband;
    device.mtu = i == 0 ? design.mtu : design.second_mtu;
    device.read_depth = i == 0 ? 16 : design.second_read_depth;
  }
}

Design design_from_environment() {
  Design design;
  rlimit limit{};
  prlimit(0, RLIMIT_MEMLOCK, nullptr, &limit);
  int any_memlock = 0;
  const std::map<std::string, int*> numbers{{"devices", &design.devices},
                                            {"infiniband", &design.infiniband},
                                            {"max_qp", &design.max_qp},
                                            {"max_cq", &design.max_cq},
                                            {"max_cqe", &design.max_cqe},
                                            {"loss", &design.loss},
                                            {"nth", &design.nth},
                                            {"any_memlock", &any_memlock},
                                            {"islands", &design.islands},
                                            {"host", &design.host},
                                            {"efa", &design.efa},
                                            {"flap", &design.flap},
                                            {"second_lane_speed", &design.second_lane_speed}};
  const char* const description = std::getenv("FAKE_VERBS");
  std::istringstream words(description != nullptr ? description : "");
  for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;) {
    if (name == "fail") {
      design.fail = value;
    } else if (name == "profile") {
      design.imitate(value);
    } else {
      require(numbers.contains(name), "FAKE_VERBS has only known names");
      *numbers.at(name) = std::stoi(value);
    }
  }
  if (any_memlock == 0 && std::getenv("FAKE_UNLIMITED_MEMLOCK") == nullptr)
    design.memlock = limit.rlim_cur;
  return design;
}

const Device& device_of(ibv_context* context) { return *static_cast<Device*>(context->device); }

// As on mlx5: link-local first, each in both versions of RoCE. The last place is empty.
constexpr int roce_gids = 5;

}  // namespace

void Design::imitate(const std::string& profile) {
  thread_domains = 0;
  if (profile == "mlx5-ib" || profile == "mlx5-roce") {
    prefix = "mlx5_";
    vendor = 0x02c9;
    infiniband = profile == "mlx5-ib" ? devices : 0;
    thread_domains = xrc = memory_windows = extended_cqs = 1;
    max_inline = 828;
    max_message = 1 << 30;
  } else if (profile == "bnxt_re") {
    prefix = profile;
    max_inline = 96;
    rounds_inline = 1;
  } else if (profile == "irdma") {
    prefix = profile;
    max_inline = 101;
    srqs = 0;
  } else {
    require(profile == "hfi1", "the profile is known");
    prefix = "hfi1_";
    infiniband = devices;
    max_inline = 0;
    lane_speed = second_lane_speed = 32;
  }
}

World& world() {
  static World* const state = [] {
    auto* const made = new World;
    install(*made, design_from_environment());
    return made;
  }();
  return *state;
}

void require(bool kept, const char* rule) {
  if (kept) return;
  std::fprintf(stderr, "fake device: broken rule: %s\n", rule);
  std::abort();
}

void Unlocked::enter() {
  require(!in_use.exchange(true), "one thread at a time uses a thread domain or a CQ");
}

std::unique_lock<std::mutex> enter_kernel(const char* call) {
  std::unique_lock lock(world().mutex);
  ++world().census.system_calls;
  if (const auto watcher = world().watcher) {
    lock.unlock();
    watcher(call);
    lock.lock();
  }
  return lock;
}

bool refuses(const char* call) {
  if (world().design.fail != call || ++world().uses < world().design.nth) return false;
  errno = ENOMEM;
  return true;
}

ibv_gid gid_of(const Device& device, int index) {
  ibv_gid gid{};
  const bool ipv4 = !device.infiniband && index >= 2;
  gid.raw[ipv4 ? 10 : 0] = ipv4 ? 0xff : 0xfe;
  gid.raw[ipv4 ? 11 : 1] = ipv4 ? 0xff : 0x80;
  gid.raw[12] = 10;
  gid.raw[14] = world().design.host;
  gid.raw[15] = 1 + device.index;
  return gid;
}

std::uint16_t lid_of(const Device& device) {
  return device.infiniband ? 7 + device.index + 16 * world().design.host : 0;
}

bool leads_to(const ibv_ah_attr& path, const Device& device) {
  const ibv_gid gid = gid_of(device, path.grh.sgid_index);
  return (!device.infiniband || path.dlid == lid_of(device)) &&
         (path.is_global == 0 || std::memcmp(&gid, &path.grh.dgid, sizeof gid) == 0);
}

bool reaches(const Device& from, const Device& to) {
  return from.up && to.up && (world().design.islands == 0 || &from == &to);
}

// Other processes' devices are unknown here, and count as silent but present.
bool resolves(const ibv_ah_attr& path, const Device& from) {
  for (const Device& device : world().devices) {
    if (!from.infiniband && leads_to(path, device)) return reaches(from, device);
  }
  return true;
}

void build(const Design& design) {
  const std::lock_guard lock(world().mutex);
  require(world().census.objects == 0, "every object is destroyed in the end");
  install(world(), design);
}

Census census() {
  const std::lock_guard lock(world().mutex);
  Census now = world().census;
  for (const auto& [number, qp] : world().qps)
    now.running_rc_qps += qp->qp_type == IBV_QPT_RC && qp->state != IBV_QPS_ERR ? 1 : 0;
  return now;
}

void set_loss(int percent) {
  const std::lock_guard lock(world().mutex);
  world().design.loss = percent;
}

void watch_system_calls(std::function<void(const std::string&)> watcher) {
  const std::lock_guard lock(world().mutex);
  world().watcher = std::move(watcher);
}

void fail_from_now(const std::string& call) {
  const std::lock_guard lock(world().mutex);
  world().design.fail = call;
  world().design.nth = 1;
}

}  // namespace fake

using namespace fake;

// With this variable a test gets the queues of a cluster, whatever this machine allows. A sanitizer
// calls it before its own memory is there.
__attribute__((no_sanitize("address", "thread", "undefined"))) int getrlimit(
    __rlimit_resource_t resource, rlimit* limit) noexcept {
  if (resource != RLIMIT_MEMLOCK || std::getenv("FAKE_UNLIMITED_MEMLOCK") == nullptr)
    return prlimit(0, static_cast<__rlimit_resource>(resource), nullptr, limit);
  *limit = {RLIM_INFINITY, RLIM_INFINITY};
  return 0;
}

ibv_device** ibv_get_device_list(int* count) {
  auto** const list = new ibv_device* [world().devices.size() + 1] {};
  // These two would pass the devices to calls of the real libibverbs.
  Dl_info caller{};
  const std::string_view name =
      dladdr(__builtin_return_address(0), &caller) != 0 ? caller.dli_fname : "";
  const bool is_hidden = name.find("/libfabric") != std::string_view::npos ||
                         name.find("/librdmacm") != std::string_view::npos;
  int found = 0;
  for (Device& device : world().devices) {
    if (!is_hidden) list[found++] = &device;
  }
  if (count != nullptr) *count = found;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  const Design& design = world().design;
  *attributes = {};
  attributes->max_qp = design.max_qp;
  attributes->max_cq = design.max_cq;
  attributes->max_cqe = design.max_cqe;
  attributes->max_pd = 4096;
  attributes->max_srq = design.srqs != 0 ? 4096 : 0;
  attributes->vendor_id = device_of(context).index == design.devices ? 0x1d0f : design.vendor;
  if (design.xrc != 0) attributes->device_cap_flags |= IBV_DEVICE_XRC;
  if (design.memory_windows != 0) attributes->device_cap_flags |= IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  attributes->max_qp_wr = attributes->max_srq_wr = 32768;
  attributes->max_qp_rd_atom = attributes->max_qp_init_rd_atom = device_of(context).read_depth;
  attributes->phys_port_cnt = 1;
  return 0;
}

int(ibv_query_port)(ibv_context* context, std::uint8_t, _compat_ibv_port_attr* result) {
  const Device& device = device_of(context);
  auto& port = *reinterpret_cast<ibv_port_attr*>(result);
  const std::lock_guard lock(world().mutex);
  port.state = device.up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  port.active_width = 2;
  port.active_speed = device.lane_speed;
  port.active_mtu = static_cast<ibv_mtu>(std::countr_zero(device.mtu / 128U));
  port.max_msg_sz = world().design.max_message;
  port.gid_tbl_len = device.infiniband ? 1 : roce_gids;
  port.pkey_tbl_len = device.infiniband ? 3 : 1;
  port.lid = lid_of(device);
  port.link_layer = device.infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port, std::uint32_t index,
                      ibv_gid_entry* entry, std::uint32_t, std::size_t) {
  const Device& device = device_of(context);
  if (index >= (device.infiniband ? 1 : roce_gids - 1)) return ENODATA;
  const auto roce = index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
  *entry = {gid_of(device, static_cast<int>(index)), index, port,
            device.infiniband ? IBV_GID_TYPE_IB : roce, 0};
  return 0;
}

// The default partition, then a limited and a full membership of another.
int ibv_query_pkey(ibv_context*, std::uint8_t, int index, __be16* key) {
  const int first = world().design.limited_default_partition != 0 ? 0x7fff : 0xffff;
  *key = htobe16(index == 0 ? first : index == 1 ? 0x0042 : 0x8042);
  return 0;
}
