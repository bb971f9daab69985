// Finds the adapters, chooses their addresses, and reads their events.
#include "net/verbs/adapter.hpp"

#include <endian.h>
#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "net/log.hpp"
#include "net/transport.hpp"

namespace mpix::net::verbs {
namespace {

constexpr int most_reads = 16;
constexpr int partition_bits = 0x7fff;  // the top bit of a P_Key is the kind of membership

bool is_ipv4(const std::uint8_t* gid) {
  constexpr std::array<std::uint8_t, 12> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(prefix.begin(), prefix.end(), gid);
}

// Higher is better. Link-local addresses cross no router.
int merit(const ibv_gid_entry& entry) {
  const std::uint8_t* const gid = entry.gid.raw;
  const bool link_local =
      is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe && gid[1] == 0x80;
  return (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 4 : 0) + (link_local ? 0 : 2) +
         (is_ipv4(gid) ? 1 : 0);
}

std::string describe(const Location& location) {
  const char* const family = is_ipv4(location.gid.data()) ? "IPv4" : "IPv6";
  std::uint64_t subnet = 0;
  std::memcpy(&subnet, location.gid.data(), sizeof subnet);
  switch (location.fabric) {
    case Fabric::infiniband: return fmt::format("InfiniBand subnet {:#x}", be64toh(subnet));
    case Fabric::routed_infiniband: return "InfiniBand with global routing";
    case Fabric::roce_v1: return "RoCE v1";
    case Fabric::roce_v2: return fmt::format("RoCE v2 over {}", family);
    default: return "no fabric";
  }
}

void make_nonblocking(int descriptor) {
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

bool names(const std::string& entry, const std::string& device, int port) {
  return entry == device || entry == fmt::format("{}:{}", device, port);
}

// Adds the device's active ports that the options allow. One that cannot be used leaves its reason.
void add_ports(ibv_device* device, const Options& options, std::uint64_t memlock,
               std::vector<std::unique_ptr<Adapter>>& adapters, std::string& problem) {
  const std::string name = ibv_get_device_name(device);
  // iWARP and others have no UD. A device that this user may not open is as good as absent.
  if (device->transport_type != IBV_TRANSPORT_IB) return;
  const std::shared_ptr<ibv_context> context = Owned<ibv_context>(ibv_open_device(device));
  ibv_device_attr attributes{};
  if (!context || ibv_query_device(context.get(), &attributes) != 0) return;
  for (int port = 1; port <= attributes.phys_port_cnt; ++port) {
    const auto names_port = [&](const std::string& entry) { return names(entry, name, port); };
    ibv_port_attr state{};
    if ((!options.devices.empty() && std::ranges::none_of(options.devices, names_port)) ||
        ibv_query_port(context.get(), port, &state) != 0 || state.state != IBV_PORT_ACTIVE) {
      continue;
    }
    try {
      adapters.push_back(std::make_unique<Adapter>(context, port, options, memlock));
    } catch (const Failure& failure) {
      problem = failure.what();
    }
  }
}

}  // namespace

Adapter::Adapter(std::shared_ptr<ibv_context> context, int port, const Options& options,
                 std::uint64_t memlock)
    : context_(std::move(context)),
      device_(ibv_get_device_name(context_->device)),
      port_(port),
      options_(options) {
  limits_.memlock = memlock;
  ibv_device_attr device{};
  ibv_port_attr state{};
  if (const int error = ibv_query_device(context_.get(), &device)) fail("ibv_query_device", error);
  if (const int error = ibv_query_port(context_.get(), port, &state)) fail("ibv_query_port", error);
  limits_ = {device.max_qp,    device.max_cq,     device.max_srq,          device.max_cqe,
             device.max_qp_wr, device.max_srq_wr, 128 << state.active_mtu, memlock};
  max_message_bytes_ = state.max_msg_sz;
  own_read_depth_ = std::min(device.max_qp_init_rd_atom, most_reads);
  location_.read_depth = std::min(device.max_qp_rd_atom, most_reads);
  location_.lid = state.lid;
  location_.mtu = limits_.mtu;
  choose_gid(state);
  choose_partition(state);

  domain_.reset(ibv_alloc_pd(context_.get()));
  if (!domain_) fail("ibv_alloc_pd", errno, "max_pd", device.max_pd);
  channel_.reset(ibv_create_comp_channel(context_.get()));
  if (!channel_) fail("ibv_create_comp_channel", errno);
  make_nonblocking(channel_->fd);
  make_nonblocking(context_->async_fd);
}

void Adapter::choose_gid(const ibv_port_attr& port) {
  const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  const int first = options_.gid_index.value_or(0);
  const int end = ethernet && !options_.gid_index ? std::min(port.gid_tbl_len, 256) : first + 1;
  std::optional<ibv_gid_entry> best;
  for (int index = first; index < end; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context_.get(), port_, index, &entry, 0) == 0 &&
        (!best || merit(entry) > merit(*best))) {
      best = entry;
      gid_index_ = index;
    }
  }
  if (!best) {
    throw Failure(
        options_.gid_index
            ? fmt::format("{} has no GID at index {} (MPIX_VERBS_GID_INDEX)", name(), first)
            : fmt::format("{} has no GID: give its network link an address", name()));
  }
  std::copy_n(best->gid.raw, location_.gid.size(), location_.gid.begin());
  if (ethernet) {
    location_.fabric = best->gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::roce_v2 : Fabric::roce_v1;
  } else {
    const bool routed = options_.gid_index || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
    location_.fabric = routed ? Fabric::routed_infiniband : Fabric::infiniband;
  }
}

void Adapter::choose_partition(const ibv_port_attr& port) {
  for (int index = 0; index < port.pkey_tbl_len; ++index) {
    __be16 raw = 0;
    if (ibv_query_pkey(context_.get(), port_, index, &raw) != 0) continue;
    const int key = be16toh(raw);
    const int wanted = options_.partition_key.value_or(key) & partition_bits;
    // Two limited members cannot talk, so a full membership of the same partition wins.
    const bool better =
        location_.partition_key == 0 || key == (location_.partition_key | (partition_bits + 1));
    if (wanted != 0 && (key & partition_bits) == wanted && better) {
      location_.partition_key = key;
      partition_index_ = index;
    }
  }
  if (location_.partition_key != 0) return;
  throw Failure(options_.partition_key
                    ? fmt::format("{} is not in partition {:#x} (MPIX_VERBS_PKEY)", name(),
                                  *options_.partition_key)
                    : fmt::format("{} is in no partition", name()));
}

std::string Adapter::name() const { return fmt::format("{}:{}", device_, port_); }

int Adapter::read_depth_to(const Location& peer) const {
  return std::min<int>(own_read_depth_, peer.read_depth);
}

ibv_qp_attr Adapter::initial_attributes() const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.pkey_index = partition_index_;
  attributes.port_num = port_;
  return attributes;
}

ibv_ah_attr Adapter::path_to(const Location& peer) const {
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = options_.service_level;
  path.port_num = port_;
  if (location_.fabric != Fabric::infiniband) {
    path.is_global = 1;
    std::ranges::copy(peer.gid, path.grh.dgid.raw);
    path.grh.sgid_index = gid_index_;
    path.grh.hop_limit = 64;
    path.grh.traffic_class = options_.traffic_class.value_or(0);
  }
  return path;
}

ibv_ah* Adapter::handle_for(const Location& peer) {
  const std::lock_guard lock(handles_mutex_);
  Owned<ibv_ah>& handle = handles_[{peer.lid, peer.gid}];
  // On RoCE the kernel asks the network for the peer's MAC address, and that packet can be lost.
  for (int attempt = 1; !handle; ++attempt) {
    ibv_ah_attr path = path_to(peer);
    handle.reset(ibv_create_ah(domain_.get(), &path));
    if (!handle && (errno != ETIMEDOUT || attempt == 4)) fail("ibv_create_ah", errno);
  }
  return handle.get();
}

Owned<ibv_mr> Adapter::pin(const void* memory, std::size_t bytes, unsigned access) const {
  // The parentheses keep out a macro that picks a newer call for flags that are no constant.
  return Owned<ibv_mr>(
      (ibv_reg_mr)(domain_.get(), const_cast<void*>(memory), bytes, static_cast<int>(access)));
}

void Adapter::fail(std::string_view call, int error, std::string_view limit, int value) const {
  std::string message =
      fmt::format("{}: {} failed: {}", name(), call, std::generic_category().message(error));
  if (!limit.empty()) message += fmt::format("; the device's {} is {}", limit, value);
  if (limits_.memlock != unlimited_memlock &&
      (error == ENOMEM || error == EPERM || error == EAGAIN)) {
    message += fmt::format("; the memlock limit (ulimit -l) is {} KiB", limits_.memlock / 1024);
  }
  throw Failure(message);
}

// Destroying a CQ waits until its events are acknowledged, so its alarm lives until then.
void Adapter::read_completion_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
    Alarm& alarm = *static_cast<Alarm*>(context);
    alarm.armed = false;
    alarm.doorbell->ring();
    ibv_ack_cq_events(queue, 1);
  }
}

// A QP's failure also shows in its completions, and a port's in the timeout.
void Adapter::read_device_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(context_.get(), &event) == 0) {
    if (event.event_type == IBV_EVENT_CQ_ERR) {
      Alarm& alarm = *static_cast<Alarm*>(event.element.cq->cq_context);
      alarm.cq_failed = true;
      alarm.armed = false;
      alarm.doorbell->ring();
    } else if (event.event_type == IBV_EVENT_DEVICE_FATAL) {
      warn(fmt::format("{} reports a fatal error", device_));
    }
    ibv_ack_async_event(&event);
  }
}

std::string fabric_mismatch(const Location& own, const Location& peer) {
  const bool same_family = is_ipv4(own.gid.data()) == is_ipv4(peer.gid.data());
  const bool same_subnet = std::equal(own.gid.begin(), own.gid.begin() + 8, peer.gid.begin());
  if (own.fabric != peer.fabric || (own.fabric == Fabric::roce_v2 && !same_family) ||
      (own.fabric == Fabric::infiniband && !same_subnet)) {
    return fmt::format(
        "one is on {} and the other on {}; see MPIX_VERBS_DEVICES and MPIX_VERBS_GID_INDEX",
        describe(own), describe(peer));
  }
  if (((own.partition_key ^ peer.partition_key) & partition_bits) != 0 ||
      (own.partition_key | peer.partition_key) <= partition_bits) {
    return fmt::format("their P_Keys {:#x} and {:#x} do not admit each other; see MPIX_VERBS_PKEY",
                       own.partition_key, peer.partition_key);
  }
  return {};
}

std::vector<std::unique_ptr<Adapter>> find_adapters(const Options& options, std::uint64_t memlock) {
  int count = 0;
  const Owned<ibv_device*> devices(ibv_get_device_list(&count));
  if (!devices || count == 0) return {};
  std::vector<std::unique_ptr<Adapter>> adapters;
  std::string problem;
  for (int i = 0; i < count; ++i) add_ports(devices.get()[i], options, memlock, adapters, problem);
  if (!problem.empty() && (adapters.empty() || !options.devices.empty())) throw Failure(problem);

  for (const std::string& entry : options.devices) {
    if (std::ranges::none_of(adapters, [&](const auto& adapter) {
          return entry == adapter->device() || entry == adapter->name();
        })) {
      throw Failure(
          fmt::format("MPIX_VERBS_DEVICES names {}, which is no active RDMA port here", entry));
    }
  }
  if (adapters.empty()) return {};

  // Every node must come to the same fabric. Ethernet beside InfiniBand is usually for management.
  std::ranges::sort(adapters, {}, [](const auto& adapter) {
    return std::pair(adapter->location().fabric >= Fabric::roce_v1, adapter->name());
  });
  const Adapter& first = *adapters.front();
  for (auto other = adapters.begin() + 1; other != adapters.end();) {
    const std::string mismatch = fabric_mismatch(first.location(), (*other)->location());
    if (!mismatch.empty() && !options.devices.empty()) {
      throw Failure(
          fmt::format("{} and {} share no fabric: {}", first.name(), (*other)->name(), mismatch));
    }
    other = mismatch.empty() ? other + 1 : adapters.erase(other);
  }
  return adapters;
}

}  // namespace mpix::net::verbs
