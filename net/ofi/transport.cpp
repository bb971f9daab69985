// Gives each endpoint a port on the provider's nearest device.
#include "net/ofi/transport.hpp"

#include <fmt/core.h>

#include "net/nearest_device.hpp"
#include "net/ofi/endpoint_port.hpp"

namespace mpix::net::ofi {
namespace {

class FabricTransport final : public Transport {
 public:
  explicit FabricTransport(Job job)
      : job_(std::move(job)),
        nearest_({job_.place.node_processes, job_.place.index_in_node, job_.cores}) {}

  std::unique_ptr<Port> open(const PortRequest& request) override {
    const Provider& chosen = provider();
    if (chosen.verdict.is_failure) throw Failure(chosen.verdict.reason);
    if (chosen.domains.empty()) return nullptr;
    auto port =
        std::make_unique<EndpointPort>(Surroundings{job_, chosen, alarms_, descriptors_},
                                       nearest_.among(chosen.devices, request.home), request);
    was_opened_ = true;
    if (!port->can_sleep()) polling_ = Polling::periodic;
    return port;
  }

  void check_reach(const Card& own, const Card& peer) override {
    // A peer whose port did not open has a better reason to tell.
    if (!address_of(peer).exists() || address_of(peer).dialect == address_of(own).dialect) return;
    throw Failure(fmt::format(
        "process {} has the provider {}, but process {} has another, or another kind of address",
        static_cast<int>(process_of(own.address)), provider().verdict.provider,
        static_cast<int>(process_of(peer.address))));
  }

  int descriptor() const override { return alarms_.descriptor(); }
  // A port without a descriptor always needs a poll, so there is nothing to serve for it.
  bool serve() override { return alarms_.any() && alarms_.serve(); }
  Tick tick() override { return {was_opened_ && alarms_.serve()}; }
  Polling polling() const override { return polling_.load(std::memory_order_relaxed); }

  // No limit if not even one endpoint fits: opening it or reaching a peer then names the cause.
  EndpointCap endpoint_cap() const override {
    return provider().cap.endpoints > 0 ? provider().cap : EndpointCap{};
  }

 private:
  const Provider& provider() const {
    std::call_once(chosen_, [&] { provider_ = choose_provider(job_); });
    return provider_;
  }

  Job job_;
  mutable std::once_flag chosen_;
  mutable Provider provider_;
  NearestDevice nearest_;
  Alarms alarms_;
  DescriptorBudget descriptors_;
  std::atomic<bool> was_opened_{false};
  std::atomic<Polling> polling_{Polling::none};
};

}  // namespace

std::unique_ptr<Transport> make_transport(Job job) {
  return std::make_unique<FabricTransport>(std::move(job));
}

}  // namespace mpix::net::ofi
