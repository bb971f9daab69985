// Surveys the ports, and then strikes off those that are slower than others or on another fabric.
#include "net/verbs/discovery.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <system_error>

namespace mpix::net::verbs {
namespace {

constexpr std::uint32_t amazon = 0x1d0f;
constexpr double slingshot_rate = 200;

// In Gb/s. Both fields are codes of one bit each.
double rate_of(const ibv_port_attr& port) {
  constexpr std::array lanes{1, 4, 8, 12, 2};
  constexpr std::array lane_rates{2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0};
  const std::size_t width = std::countr_zero(port.active_width);
  const std::size_t speed = std::countr_zero(port.active_speed);
  return width < lanes.size() && speed < lane_rates.size() ? lanes[width] * lane_rates[speed] : 0;
}

bool names(const std::string& entry, const std::string& port) {
  return entry == port || entry == port.substr(0, port.rfind(':'));
}

class Survey {
 public:
  Survey(const Options& options, std::uint64_t memlock) : options_(options), memlock_(memlock) {}

  void add_device(ibv_device* device) {
    const std::string name = ibv_get_device_name(device);
    const std::shared_ptr<ibv_context> context = Owned<ibv_context>(ibv_open_device(device));
    ibv_device_attr attributes{};
    if (!context || ibv_query_device(context.get(), &attributes) != 0) {
      return pass_over(name, "it cannot be opened: " + std::generic_category().message(errno));
    }
    // Slingshot's adapters are no verbs devices, and have a class of their own in sysfs.
    std::error_code ignored;
    const auto classes = std::filesystem::path(device->ibdev_path).parent_path().parent_path();
    if (std::filesystem::exists(classes / "cxi" / "cxi0", ignored))
      note_other_network("Slingshot", slingshot_rate);
    for (int port = 1; port <= attributes.phys_port_cnt; ++port)
      add_port(context, attributes, port);
  }

  Discovery conclude() {
    if (is_chosen()) {
      check_names();
    } else {
      keep_fastest();
    }
    keep_one_fabric();
    if (is_chosen() && !found_.problem.empty()) {
      strike([](const Candidate&) { return "another port in MPIX_VERBS_DEVICES cannot be used"; });
    }
    for (Candidate& candidate : candidates_) {
      candidate.adapter->set_adapter_count(static_cast<int>(candidates_.size()));
      found_.adapters.push_back(std::move(candidate.adapter));
    }
    if (!found_.adapters.empty()) found_.problem.clear();
    return std::move(found_);
  }

 private:
  struct Candidate {
    std::unique_ptr<Adapter> adapter;
    double rate = 0;
  };

  bool is_chosen() const { return !options_.devices.empty(); }

  void pass_over(const std::string& name, const std::string& reason) {
    found_.unused.push_back({name, reason});
  }
  void refuse(const std::string& name, const std::string& reason) {
    pass_over(name, reason);
    if (found_.problem.empty()) found_.problem = fmt::format("{} is not used: {}", name, reason);
  }
  void note_other_network(const char* name, double rate) {
    if (rate <= other_rate_) return;
    other_network_ = name;
    other_rate_ = rate;
  }

  void add_port(const std::shared_ptr<ibv_context>& context, const ibv_device_attr& device,
                int port) {
    const std::string name = fmt::format("{}:{}", ibv_get_device_name(context->device), port);
    ibv_port_attr state{};
    if (ibv_query_port(context.get(), port, &state) != 0 || state.state != IBV_PORT_ACTIVE)
      return pass_over(name, "it is down");
    if (context->device->transport_type != IBV_TRANSPORT_IB) {
      if (device.vendor_id == amazon) note_other_network("EFA", rate_of(state));
      return pass_over(name, "it is neither InfiniBand nor RoCE");
    }
    const auto names_port = [&](const std::string& entry) { return names(entry, name); };
    if (is_chosen() && std::ranges::none_of(options_.devices, names_port))
      return pass_over(name, "it is not in MPIX_VERBS_DEVICES");
    if (!is_chosen() && is_omni_path(name, device)) {
      note_other_network("Omni-Path", rate_of(state));
      return refuse(name,
                    "on Omni-Path each verbs send is a system call, which the base's own path "
                    "avoids; name it in MPIX_VERBS_DEVICES to use it all the same");
    }
    try {
      candidates_.push_back(
          {std::make_unique<Adapter>(context, port, options_, memlock_), rate_of(state)});
    } catch (const Failure& failure) {
      pass_over(name, failure.what());
      if (found_.problem.empty()) found_.problem = failure.what();
    }
  }

  // udev may have renamed it.
  static bool is_omni_path(const std::string& name, const ibv_device_attr& device) {
    return name.starts_with("hfi1") || name.starts_with("opa") || device.vendor_part_id == 0x24f0;
  }

  // Strikes off the candidates for which there is a reason.
  template <class Reason>
  void strike(Reason reason_against) {
    std::erase_if(candidates_, [&](const Candidate& candidate) {
      const std::string reason = reason_against(candidate);
      if (!reason.empty()) refuse(candidate.adapter->name(), reason);
      return !reason.empty();
    });
  }

  void check_names() {
    for (const std::string& entry : options_.devices) {
      const auto is_named = [&](const Candidate& each) {
        return names(entry, each.adapter->name());
      };
      if (!found_.problem.empty() || std::ranges::any_of(candidates_, is_named)) continue;
      found_.problem =
          fmt::format("MPIX_VERBS_DEVICES names {}, which is no active RDMA port here", entry);
    }
  }

  // Slower ports are for storage or management, and often on a fabric of their own.
  void keep_fastest() {
    std::string fastest = fmt::format("the node's {} network", other_network_);
    double best = other_rate_;
    for (const Candidate& candidate : candidates_) {
      if (candidate.rate <= best) continue;
      best = candidate.rate;
      fastest = candidate.adapter->name();
    }
    strike([&](const Candidate& candidate) {
      if (candidate.rate >= best) return std::string();
      return fmt::format(
          "at {} Gb/s it is slower than {} at {} Gb/s; name it in MPIX_VERBS_DEVICES to use it all "
          "the same",
          candidate.rate, fastest, best);
    });
  }

  // Every node must come to the same fabric, so the order is fixed.
  void keep_one_fabric() {
    if (candidates_.empty()) return;
    std::ranges::sort(candidates_, {}, [](const Candidate& each) {
      return std::pair(each.adapter->location().fabric >= Fabric::roce_v1, each.adapter->name());
    });
    const Adapter& first = *candidates_.front().adapter;
    strike([&](const Candidate& candidate) {
      const std::string why = fabric_mismatch(first.location(), candidate.adapter->location());
      return why.empty() ? why : fmt::format("{} and it share no fabric: {}", first.name(), why);
    });
  }

  const Options& options_;
  std::uint64_t memlock_;
  std::vector<Candidate> candidates_;
  const char* other_network_ = "";  // the fastest that only the base can use
  double other_rate_ = 0;
  Discovery found_;
};

}  // namespace

Discovery discover_adapters(const Options& options, std::uint64_t memlock) {
  int count = 0;
  const Owned<ibv_device*> devices(ibv_get_device_list(&count));
  if (!devices || count == 0) return {};
  Survey survey(options, memlock);
  for (int i = 0; i < count; ++i) survey.add_device(devices.get()[i]);
  return survey.conclude();
}

}  // namespace mpix::net::verbs
