// Opens an adapter, chooses its address, and reads its events.
#include "net/verbs/adapter.hpp"

#include <endian.h>
#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <system_error>

#include "net/allocations.hpp"
#include "net/log.hpp"
#include "net/transport.hpp"

namespace mpix::net::verbs {
namespace {

constexpr int most_reads = 16;
constexpr std::uint32_t mellanox = 0x02c9;
// DSCP 26 with ECN: the class that sites most often make lossless.
constexpr int usual_lossless_class = 106;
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
  prefers_extended_cq_ = device.vendor_id == mellanox;
  has_memory_windows_ = (device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0;
  own_read_depth_ = std::min(device.max_qp_init_rd_atom, most_reads);
  location_.read_depth = std::min(device.max_qp_rd_atom, most_reads);
  location_.lid = state.lid;
  location_.mtu = limits_.mtu;
  choose_gid(state);
  choose_partition(state);
  choose_traffic_class();

  ibv_pd* const domain = ibv_alloc_pd(context_.get());
  if (domain == nullptr) fail("ibv_alloc_pd", errno, "max_pd", device.max_pd);
  domain_.reset(domain, [context = context_](ibv_pd* last) { ibv_dealloc_pd(last); });
  if (options.mode == Mode::xrc) open_xrc_domain(device);
  channel_.reset(ibv_create_comp_channel(context_.get()));
  if (!channel_) fail("ibv_create_comp_channel", errno);
  make_nonblocking(channel_->fd);
  make_nonblocking(context_->async_fd);
}

Adapter::~Adapter() { detach_all(this); }

// The domain has no file, so it is this process's alone.
void Adapter::open_xrc_domain(const ibv_device_attr& device) {
  if ((device.device_cap_flags & IBV_DEVICE_XRC) == 0)
    throw Failure(fmt::format("{} has no XRC, which MPIX_VERBS_MODE=xrc needs", name()));
  ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  xrc_domain_.reset(ibv_open_xrcd(context_.get(), &request));
  if (!xrc_domain_) fail("ibv_open_xrcd", errno);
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
    // Two limited members cannot talk, so the first full membership wins.
    const bool better = location_.partition_key == 0 ||
                        (location_.partition_key <= partition_bits && key > partition_bits);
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

// Some drivers let the administrator give a port's class, as "Global tclass=N".
void Adapter::choose_traffic_class() {
  if (location_.fabric == Fabric::roce_v2) {
    std::ifstream file(fmt::format("{}/tc/{}/traffic_class", context_->device->ibdev_path, port_));
    std::string label;
    std::getline(file, label, '=');
    const bool given = label == "Global tclass" && file >> traffic_class_;
    if (!given || traffic_class_ < 0 || traffic_class_ > 255) traffic_class_ = usual_lossless_class;
  }
  traffic_class_ = options_.traffic_class.value_or(traffic_class_);
}

std::string Adapter::name() const { return fmt::format("{}:{}", device_, port_); }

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

// A QP's failure also shows in its completions.
void Adapter::read_device_events(std::span<const std::unique_ptr<Adapter>> adapters) {
  ibv_async_event event{};
  while (ibv_get_async_event(context_.get(), &event) == 0) {
    const ibv_event_type type = event.event_type;
    if (type == IBV_EVENT_CQ_ERR) {
      Alarm& alarm = *static_cast<Alarm*>(event.element.cq->cq_context);
      alarm.cq_failed = true;
      alarm.armed = false;
      alarm.doorbell->ring();
    }
    ibv_ack_async_event(&event);
    if (type != IBV_EVENT_PORT_ERR && type != IBV_EVENT_PORT_ACTIVE &&
        type != IBV_EVENT_LID_CHANGE && type != IBV_EVENT_GID_CHANGE &&
        type != IBV_EVENT_DEVICE_FATAL) {
      continue;
    }
    for (const auto& adapter : adapters) {
      if (adapter->context_ == context_) adapter->refresh_state(type == IBV_EVENT_DEVICE_FATAL);
    }
    if (type == IBV_EVENT_DEVICE_FATAL && adapters.size() == 1)
      warn(fmt::format("{} reports a fatal error", device_));
  }
}

// A port that has come back with another address is of no use, since cards hold the old one.
void Adapter::refresh_state(bool fatal) {
  const std::lock_guard lock(state_mutex_);
  dead_ |= fatal;
  ibv_port_attr state{};
  ibv_gid_entry entry{};
  const bool up = !dead_ && ibv_query_port(context_.get(), port_, &state) == 0 &&
                  state.state == IBV_PORT_ACTIVE && state.lid == location_.lid &&
                  ibv_query_gid_ex(context_.get(), port_, gid_index_, &entry, 0) == 0 &&
                  std::ranges::equal(entry.gid.raw, location_.gid);
  if (up_.exchange(up) == up) return;
  if (up) warned_of_outage_ = false;
  ++changes_;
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

}  // namespace mpix::net::verbs
