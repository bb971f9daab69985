// Gives each endpoint a port on the adapter nearest to it, and waits for the adapters' events.
#include "net/verbs/transport.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "net/log.hpp"
#include "net/verbs/discovery.hpp"
#include "net/verbs/endpoint_port.hpp"

namespace mpix::net::verbs {
namespace {

class AdapterTransport final : public Transport {
 public:
  AdapterTransport(Options options, Neighbourhood neighbourhood, std::uint64_t memlock)
      : options_(std::move(options)),
        node_processes_(neighbourhood.processes),
        nearest_(std::move(neighbourhood)) {
    try {
      Discovery found = discover_adapters(options_, memlock);
      adapters_ = std::move(found.adapters);
      problem_ = std::move(found.problem);
      if (!adapters_.empty()) prepare();
    } catch (const Failure& failure) {
      problem_ = failure.what();
    }
  }
  ~AdapterTransport() override {
    if (events_ >= 0) close(events_);
  }

  bool found_nothing() const { return adapters_.empty() && problem_.empty(); }

  std::unique_ptr<Port> open(const PortRequest& request) override {
    if (!problem_.empty()) throw Failure(problem_);
    Adapter& adapter = *adapter_for(request.home, nullptr);
    if (options_.cq_size.value_or(0) > adapter.limits().max_cqe && !warned_of_cq_.exchange(true)) {
      warn(fmt::format("MPIX_VERBS_CQ_SIZE is {}, but {} allows {} entries (max_cqe); using those",
                       *options_.cq_size, adapter.name(), adapter.limits().max_cqe));
    }
    return std::make_unique<EndpointPort>(adapter, adapter_for(request.home, &adapter), options_,
                                          request, Keys{queue_key_, next_key_++});
  }

  void check_reach(const net::Card& own, const net::Card& peer) override {
    // A peer whose port did not open has a better reason to tell.
    if (!address_of(peer).home().exists()) return;
    const std::string mismatch =
        fabric_mismatch(address_of(own).home().location, address_of(peer).home().location);
    if (mismatch.empty()) return;
    throw Failure(fmt::format("the adapters of processes {} and {} share no fabric: {}",
                              static_cast<int>(process_of(own.address)),
                              static_cast<int>(process_of(peer.address)), mismatch));
  }

  bool is_usable() const override { return problem_.empty(); }
  int descriptor() const override { return events_; }

  bool serve() override {
    std::array<epoll_event, 8> events{};
    const int count = events_ < 0 ? 0 : epoll_wait(events_, events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      Adapter& adapter = *adapters_[events[i].data.u32 / 2];
      if (events[i].data.u32 % 2 == 0) {
        adapter.read_completion_events();
      } else {
        adapter.read_device_events(adapters_);
      }
    }
    return count > 0;
  }

  std::vector<AdapterReport> adapters() const override {
    std::vector<AdapterReport> reports;
    reports.reserve(adapters_.size());
    for (const auto& adapter : adapters_) reports.push_back({adapter->name(), adapter->limits()});
    return reports;
  }

  EndpointCap endpoint_cap() const override { return cap_.endpoints > 0 ? cap_ : EndpointCap{}; }

 private:
  void prepare() {
    // Random, so that another job's packets match neither. A Q_Key's top bit is the system's.
    std::random_device random;
    queue_key_ = random() >> 1;
    next_key_ = random();

    events_ = epoll_create1(EPOLL_CLOEXEC);
    std::uint32_t source = 0;
    for (const auto& adapter : adapters_) {
      if (events_ < 0) adapter->fail("epoll_create1", errno);
      for (const int descriptor : {adapter->channel()->fd, adapter->context()->async_fd}) {
        epoll_event event{EPOLLIN, {.u32 = source++}};
        // Two ports of a device share its descriptor for events.
        if (epoll_ctl(events_, EPOLL_CTL_ADD, descriptor, &event) != 0 && errno != EEXIST) {
          adapter->fail("epoll_ctl", errno);
        }
      }
    }
    // All of a process's endpoints may be nearest to the same adapter, so each must hold them.
    for (const auto& adapter : adapters_) {
      EndpointCap cap = cap_endpoints(options_, adapter->limits(), node_processes_);
      if (cap.endpoints < cap_.endpoints) cap_ = std::move(cap);
    }
  }

  // The nearest but for `taken`, among those that are up if any is. Null if there is no other.
  Adapter* adapter_for(int home, const Adapter* taken) {
    std::vector<Adapter*> choices;
    for (const auto& adapter : adapters_) {
      if (adapter.get() != taken) choices.push_back(adapter.get());
    }
    std::vector<Adapter*> up;
    std::ranges::copy_if(choices, std::back_inserter(up), &Adapter::up);
    if (!up.empty()) choices = std::move(up);
    if (choices.empty()) return nullptr;
    std::vector<std::string> devices(choices.size());
    std::ranges::transform(choices, devices.begin(), &Adapter::device);
    return choices[nearest_.among(devices, home)];
  }

  Options options_;
  int node_processes_;
  NearestDevice nearest_;
  std::vector<std::unique_ptr<Adapter>> adapters_;
  std::string problem_;
  EndpointCap cap_;
  int events_ = -1;
  std::uint32_t queue_key_ = 0;
  std::atomic<std::uint32_t> next_key_{0};
  std::atomic<bool> warned_of_cq_{false};
};

}  // namespace

bool is_needed(TransportSet allowed, std::int64_t processes, int node_processes) {
  const bool shm = allowed.has(TransportId::shm);
  // Shared memory can fail at creation, and then something must take its place.
  return processes > node_processes || (!shm && !allowed.has(TransportId::thread)) ||
         (node_processes > 1 && !(shm && allowed.has(TransportId::mpi)));
}

std::uint64_t memlock_limit() {
  rlimit limit{};
  const bool unlimited = getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY;
  return unlimited ? unlimited_memlock : limit.rlim_cur;
}

std::unique_ptr<Transport> Transport::create(const Options& options, Neighbourhood neighbourhood,
                                             std::uint64_t memlock) {
  auto transport = std::make_unique<AdapterTransport>(options, std::move(neighbourhood), memlock);
  if (transport->found_nothing()) return nullptr;
  return transport;
}

}  // namespace mpix::net::verbs
