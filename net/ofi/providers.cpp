// Asks libfabric what it offers, ranks that, and weighs the best against the base's own path.
#include "net/ofi/providers.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "net/ofi/descriptors.hpp"

namespace mpix::net::ofi {
namespace {

namespace fs = std::filesystem;

// With an older version, EFA leaves its device's RDMA unused.
constexpr std::uint32_t wanted_api = FI_VERSION(1, 18);
constexpr std::uint32_t least_api = FI_VERSION(1, 9);

// In order of preference.
enum class Family : std::uint8_t {
  native,  // drives a fast network directly
  tcp,
  other,  // layered or experimental: larger or slower than the base's path
};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view provider_of(const fi_info& info) { return info.fabric_attr->prov_name; }

Family family_of(const fi_info& info) {
  if (is_one_of(provider_of(info), {"cxi", "efa", "opx", "psm2", "gni"})) return Family::native;
  return is_one_of(provider_of(info), {"net", "tcp"}) ? Family::tcp : Family::other;
}

bool uses_sockets(const fi_info& info) {
  const std::string_view name = provider_of(info);
  return is_one_of(name.substr(0, name.find(';')), {"net", "tcp", "sockets"});
}

bool is_loopback(const fi_info& info) {
  if (info.src_addr == nullptr) return false;
  if (info.addr_format == FI_SOCKADDR_IN6)
    return IN6_IS_ADDR_LOOPBACK(&static_cast<const sockaddr_in6*>(info.src_addr)->sin6_addr);
  return info.addr_format == FI_SOCKADDR_IN &&
         ntohl(static_cast<const sockaddr_in*>(info.src_addr)->sin_addr.s_addr) >> 24 == 127;
}

// Every bit that is set here is one that `Domain` honours. libfabric applies FI_PROVIDER itself.
Info make_hints(const Library& library, bool with_rma) {
  Info hints = library.own(library.copy_info(nullptr));
  hints->caps = FI_MSG | (with_rma ? FI_RMA : 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->tx_attr->op_flags = with_rma ? FI_DELIVERY_COMPLETE : 0;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.threading = FI_THREAD_DOMAIN;
  domain.control_progress = domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  return hints;
}

// The best first. Among equals, libfabric's own order holds.
std::vector<Info> ranked_offers(const Library& library, const Job& job) {
  const std::uint32_t api = std::min(library.version(), wanted_api);
  if (api < least_api) throw Failure("libfabric is older than 1.9");
  std::vector<Info> offers;
  for (const bool with_rma : {true, false}) {
    fi_info* first = nullptr;
    if (library.get_info(api, nullptr, nullptr, 0, make_hints(library, with_rma).get(), &first) !=
        0)
      continue;
    const Info list = library.own(first);
    for (fi_info* each = first; each != nullptr; each = each->next) {
      // Providers that name their endpoints by strings reach only the node.
      if (each->addr_format == FI_ADDR_STR) continue;
      // Only writes ask for delivery, each for itself.
      each->tx_attr->op_flags = 0;
      offers.emplace_back(list, each);
    }
  }
  const bool one_node = job.place.processes == job.place.node_processes;
  std::ranges::stable_sort(offers, {}, [&](const Info& info) {
    // A bridge is usually a container's network, which ends at the node.
    std::error_code ignored;
    const bool is_bridge =
        fs::exists(fs::path(job.sysfs) / "net" / info->domain_attr->name / "bridge", ignored);
    const bool misses_the_job = uses_sockets(*info) && is_loopback(*info) != one_node;
    return std::tuple(family_of(*info), misses_the_job, is_bridge, (info->caps & FI_RMA) == 0,
                      info->addr_format == FI_SOCKADDR_IN6);
  });
  return offers;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), {}};
}

// A device of a network that the base may drive faster than TCP, or nothing.
std::string fast_device(const fs::path& sysfs) {
  for (const fs::path& device : entries_of(sysfs / "infiniband")) {
    for (const fs::path& port : entries_of(device / "ports")) {
      std::string state;
      std::getline(std::ifstream(port / "state"), state);
      if (state.ends_with("ACTIVE")) return device.filename();
    }
  }
  for (const char* network : {"cxi", "gni", "bxi"}) {
    const std::vector<fs::path> devices = entries_of(sysfs / network);
    if (!devices.empty()) return devices.front().filename();
  }
  return {};
}

Provider adopt(const Library& library, const Job& job, const std::vector<Info>& offers) {
  const fi_info& best = *offers.front();
  const bool is_native = family_of(best) == Family::native;
  Provider provider;
  provider.library = &library;
  provider.verdict.provider = provider_of(best);
  provider.uses_sockets = uses_sockets(best);
  for (const Info& offer : std::span(offers).first(is_native ? offers.size() : 1)) {
    std::vector<std::string>& names = provider.verdict.domains;
    if (provider_of(*offer) != provider_of(best) || offer->caps != best.caps ||
        std::ranges::find(names, offer->domain_attr->name) != names.end()) {
      continue;
    }
    const fi_device_attr* const device = offer->nic != nullptr ? offer->nic->device_attr : nullptr;
    names.emplace_back(offer->domain_attr->name);
    provider.devices.emplace_back(device != nullptr && device->name != nullptr ? device->name
                                                                               : names.back());
    provider.domains.push_back(offer);
  }
  const std::size_t each = best.domain_attr->ep_cnt;
  if (provider.uses_sockets) {
    provider.cap = cap_by_descriptors(job);
  } else if (is_native && each > 0 && each < INT32_MAX / provider.domains.size()) {
    provider.cap = {static_cast<int>(each * provider.domains.size()) / job.place.node_processes,
                    fmt::format("{}'s ep_cnt of {} for each device, shared by {} processes",
                                provider_of(best), each, job.place.node_processes)};
  }
  return provider;
}

// Why the base's path may be the better one, or nothing.
std::string objection_to(const Provider& provider, const Job& job) {
  const Family family = family_of(*provider.domains.front());
  if (family == Family::other) return "it is not known to be as fast as the base";
  if (family == Family::native) return {};
  if (const std::string device = fast_device(job.sysfs); !device.empty())
    return fmt::format("the base may have a faster path through {}", device);
  // The tunnel has no such limit, so an endpoint for each core must not stop being possible.
  const int share =
      static_cast<int>(std::thread::hardware_concurrency()) / job.place.node_processes;
  if (provider.cap.endpoints >= std::max(8, std::min<int>(share, std::ssize(job.cores)))) return {};
  return fmt::format("only {} endpoints fit {}", provider.cap.endpoints, provider.cap.reason);
}

}  // namespace

Provider choose_provider(const Job& job) {
  const char* const setting = std::getenv("FI_PROVIDER");
  const std::string filter = setting != nullptr ? setting : "";
  const bool is_asked_for =
      (!filter.empty() && filter.front() != '^') || !job.allowed.has(TransportId::mpi);
  Provider none;
  try {
    const Library& library = job.library != nullptr ? *job.library : load_library();
    const std::vector<Info> offers = ranked_offers(library, job);
    if (offers.empty()) {
      throw Failure(fmt::format("libfabric has no provider of reliable, ordered messages{}",
                                filter.empty() ? "" : " with FI_PROVIDER=" + filter));
    }
    Provider provider = adopt(library, job, offers);
    const std::string objection = is_asked_for ? "" : objection_to(provider, job);
    if (objection.empty()) return provider;
    none.verdict.reason =
        fmt::format("{} is not used, since {}; name it in FI_PROVIDER to use it all the same",
                    provider.verdict.provider, objection);
  } catch (const Failure& failure) {
    none.verdict = {{}, {}, failure.what(), is_asked_for};
  }
  return none;
}

Verdict survey(const Job& job) { return choose_provider(job).verdict; }

}  // namespace mpix::net::ofi
