// Each object of the real provider gets a copy of its table of calls, with checks in front.
#include "tests/ofi/strict.hpp"

#include <gtest/gtest.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "tests/verbs/shortage.hpp"

namespace mpix::net::ofi::strict {
namespace {

constexpr int real_bits = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr int all_bits = real_bits | FI_MR_LOCAL | FI_MR_ENDPOINT;

struct Registered {
  const char* start = nullptr;
  std::size_t bytes = 0;
  std::uint64_t access = 0;
  fid* endpoint = nullptr;
  bool enabled = false;
};
std::map<const void*, Registered> regions;  // by descriptor, which is the fid
Info real_info;

// There is one real table for each kind of object, so `kind` tells apart those of one type.
template <class Table, int kind = 0>
Table real;
template <int kind = 0, class Table>
Table& patch(Table*& table) {
  static Table own;
  own = real<Table, kind> = *table;
  table = &own;
  return own;
}

void check_use(fid_ep* endpoint, const void* buffer, std::size_t bytes, const void* descriptor,
               std::uint64_t access, void* context) {
  std::memset(context, 0xa5, sizeof(fi_context2));
  const auto found = regions.find(descriptor);
  ASSERT_NE(found, regions.end());
  const Registered& region = found->second;
  const char* const start = static_cast<const char*>(buffer);
  EXPECT_TRUE(region.enabled && region.endpoint == &endpoint->fid && (region.access & access) != 0);
  EXPECT_TRUE(start >= region.start && start + bytes <= region.start + region.bytes);
}

int register_memory(fid* domain, const void* buffer, std::size_t bytes, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** made,
                    void* context) {
  const verbs::Shortage::Exposure own_allocations(false);
  if (const int error =
          real<fi_ops_mr>.reg(domain, buffer, bytes, access, offset, key, flags, made, context)) {
    return error;
  }
  (*made)->mem_desc = *made;
  regions[*made] = {static_cast<const char*>(buffer), bytes, access};
  fi_ops& calls = patch<1>((*made)->fid.ops);
  calls.bind = [](fid* region, fid* endpoint, std::uint64_t) {
    regions.at(region).endpoint = endpoint;
    return 0;
  };
  calls.control = [](fid* region, int command, void*) {
    regions.at(region).enabled = command == FI_ENABLE && regions.at(region).endpoint != nullptr;
    return 0;
  };
  calls.close = [](fid* region) {
    regions.erase(region);
    return real<fi_ops, 1>.close(region);
  };
  return 0;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context) {
  // The TCP provider opens its connections through this call too.
  if (info->ep_attr->type != FI_EP_RDM)
    return real<fi_ops_domain>.endpoint(domain, info, made, context);
  if (const int error = real<fi_ops_domain>.endpoint(domain, real_info.get(), made, context))
    return error;
  patch<2>((*made)->fid.ops).close = [](fid* endpoint) {
    for (const auto& [descriptor, region] : regions) EXPECT_NE(region.endpoint, endpoint);
    return real<fi_ops, 2>.close(endpoint);
  };
  fi_ops_msg& messages = patch((*made)->msg);
  messages.recv = [](fid_ep* on, void* into, std::size_t bytes, void* descriptor, fi_addr_t from,
                     void* scratch) {
    check_use(on, into, bytes, descriptor, FI_RECV, scratch);
    return real<fi_ops_msg>.recv(on, into, bytes, nullptr, from, scratch);
  };
  messages.send = [](fid_ep* on, const void* from, std::size_t bytes, void* descriptor,
                     fi_addr_t to, void* scratch) -> ssize_t {
    check_use(on, from, bytes, descriptor, FI_SEND, scratch);
    if (send_error != 0) return -send_error;
    return real<fi_ops_msg>.send(on, from, bytes, nullptr, to, scratch);
  };
  fi_ops_rma& rma = patch((*made)->rma);
  rma.read = [](fid_ep* on, void* into, std::size_t bytes, void* descriptor, fi_addr_t peer,
                std::uint64_t address, std::uint64_t key, void* scratch) {
    check_use(on, into, bytes, descriptor, FI_READ, scratch);
    return real<fi_ops_rma>.read(on, into, bytes, nullptr, peer, address, key, scratch);
  };
  rma.writemsg = [](fid_ep* on, const fi_msg_rma* write, std::uint64_t flags) {
    check_use(on, write->msg_iov->iov_base, write->msg_iov->iov_len, *write->desc, FI_WRITE,
              write->context);
    return real<fi_ops_rma>.writemsg(on, write, flags);
  };
  return 0;
}

int open_cq(fid_domain* domain, fi_cq_attr* attributes, fid_cq** made, void* context) {
  if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  if (const int error = real<fi_ops_domain>.cq_open(domain, attributes, made, context))
    return error;
  patch((*made)->ops).read = [](fid_cq* cq, void* buffer, std::size_t most) {
    const ssize_t count = real<fi_ops_cq>.read(cq, buffer, most);
    auto* const entries = static_cast<fi_cq_msg_entry*>(buffer);
    if (count > 0) std::reverse(entries, entries + count);
    return count;
  };
  return 0;
}

int open_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** made, void* context) {
  if (const int error = load_library().open_fabric(real_info->fabric_attr, made, context))
    return error;
  patch((*made)->ops).domain = [](fid_fabric* fabric, fi_info*, fid_domain** domain, void* own) {
    if (const int error = real<fi_ops_fabric>.domain(fabric, real_info.get(), domain, own))
      return error;
    fi_ops_domain& calls = patch((*domain)->ops);
    calls.endpoint = open_endpoint;
    calls.cq_open = open_cq;
    patch((*domain)->mr).reg = register_memory;
    return 0;
  };
  return 0;
}

void rename(char*& name, const char* to) {
  std::free(name);
  name = strdup(to);
}

int get_info(std::uint32_t version, const char* /*node*/, const char* /*service*/,
             std::uint64_t /*flags*/, const fi_info* hints, fi_info** offers) {
  if ((hints->mode & FI_CONTEXT2) == 0 || (hints->domain_attr->mr_mode & all_bits) != all_bits)
    return -FI_ENODATA;
  const Library& system = load_library();
  fi_info* first = nullptr;
  if (const int error = system.get_info(version, "127.0.0.1", nullptr, FI_SOURCE, hints, &first))
    return error;
  const Info list = system.own(first);
  const auto is_tcp = [](std::string_view name) { return name == "net" || name == "tcp"; };
  while (first != nullptr && !is_tcp(first->fabric_attr->prov_name)) first = first->next;
  if (first == nullptr || (hints->caps & FI_RMA) == 0) return -FI_ENODATA;
  real_info = system.own(system.copy_info(first));
  real_info->domain_attr->mr_mode = real_bits;
  real_info->tx_attr->op_flags = 0;
  for (const char* device : {"cxi0", "cxi1"}) {
    fi_info& offer = *(*offers = system.copy_info(real_info.get()));
    rename(offer.fabric_attr->prov_name, "cxi");
    rename(offer.domain_attr->name, device);
    offer.mode = FI_CONTEXT2;
    offer.domain_attr->mr_mode = all_bits;
    offer.domain_attr->ep_cnt = 16;
    offer.tx_attr->inject_size = 64;
    offer.ep_attr->max_msg_size = 100'000;
    offers = &offer.next;
  }
  return 0;
}

}  // namespace

const Library& library() {
  static const Library made = [] {
    Library own = load_library();
    own.get_info = get_info;
    own.open_fabric = open_fabric;
    return own;
  }();
  return made;
}

int live_regions() { return static_cast<int>(regions.size()); }

}  // namespace mpix::net::ofi::strict
