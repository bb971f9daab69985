// Multiplies out what the transport's own policy gives one endpoint, and holds it against limits.
#include "mpix/tools/info/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <climits>

#include "core/progress/quota.hpp"
#include "net/verbs/transport.hpp"

namespace mpix::info {
namespace {

using namespace net::verbs;
using net::EndpointCap;

std::uint64_t saturated_product(std::uint64_t one, std::uint64_t other) {
  std::uint64_t product = 0;
  return __builtin_mul_overflow(one, other, &product) ? UINT64_MAX : product;
}

class Planner {
 public:
  Planner(const Job& job, const core::Settings& settings, const Limits& limits)
      : job_(job), settings_(settings), limits_(limits) {
    plan_.job = job;
    plan_.options = settings.verbs;
    plan_.limits = limits;
    const std::uint64_t ranks = saturated_product(node_endpoints(), job.nodes);
    if (ranks > INT_MAX) {
      throw std::invalid_argument(
          fmt::format("the job has more ranks than MPI's limit of {}", INT_MAX));
    }
    plan_.ranks = static_cast<std::int64_t>(ranks);
  }

  Plan run() {
    plan_.endpoint.endpoints = 1;
    count_peers();
    const bool allowed = settings_.transports.has(net::TransportId::verbs);
    if (!allowed ||
        !is_needed(settings_.transports, std::int64_t{job_.nodes} * job_.processes_per_node,
                   job_.processes_per_node)) {
      plan_.notes.emplace_back(allowed
                                   ? "No peer needs verbs, so no queue is opened."
                                   : "MPIX_TRANSPORTS leaves out verbs, so no queue is opened.");
      multiply();
      check_endpoint_limit({});
      return plan_;
    }
    try {
      sizes_ = size_queues(settings_.verbs, limits_);
    } catch (const net::Failure& failure) {
      plan_.problems.push_back(
          fmt::format("With a max_cqe of {}, {}. Use another adapter, or leave verbs out of "
                      "MPIX_TRANSPORTS.",
                      limits_.max_cqe, failure.what()));
      // The figures are then those of the smallest CQ that works.
      limits_.max_cqe = Options::least_cq_size;
      sizes_ = size_queues(settings_.verbs, limits_);
    }
    count_queues();
    multiply();
    check_device();
    check_memlock();
    note_cq();
    if (plan_.problems.empty()) {
      check_endpoint_limit(cap_endpoints(settings_.verbs, limits_, job_.processes_per_node));
    }
    return plan_;
  }

 private:
  std::int64_t node_endpoints() const {
    return std::int64_t{job_.processes_per_node} * job_.endpoints_per_process;
  }

  // Asks the router about a peer of each kind. An endpoint is a peer of its own too.
  void count_peers() {
    const auto card = [&](int process, int node) {
      return net::Card{
          make_address(net::Process{process}, 1), net::Process{node}, settings_.transports, {}};
    };
    const auto add = [&](std::int64_t peers, const net::Card& peer, const char* whom) {
      const auto path = net::route(card(0, 0), peer);
      if (path == net::TransportId::verbs) plan_.verbs_peers += peers;
      if (path || peers == 0) return;
      plan_.problems.push_back(
          fmt::format("Nothing in MPIX_TRANSPORTS reaches {}. Add verbs.", whom));
    };
    add(job_.endpoints_per_process, card(0, 0), "the process's own endpoints");
    add(node_endpoints() - job_.endpoints_per_process, card(1, 0), "the node's other processes");
    add(plan_.ranks - node_endpoints(), card(2, 2), "other nodes");
  }

  bool uses_xrc() const { return sizes_.connections == Connections::xrc; }

  // What an endpoint would connect to: each peer, or for XRC each adapter of their processes.
  std::int64_t destinations() const {
    if (!uses_xrc()) return plan_.verbs_peers;
    return plan_.verbs_peers / job_.endpoints_per_process *
           std::min(job_.rails, job_.endpoints_per_process);
  }

  void count_queues() {
    connections_ = std::min<std::int64_t>(destinations(), sizes_.rc_peers);
    plan_.rc_peers = connections_ == 0 ? 0 : connections_ * plan_.verbs_peers / destinations();
    // Each sending XRC QP has a receiving one in another process, so a node holds as many of each.
    plan_.endpoint.qps = queue_pairs(sizes_, destinations()) + (uses_xrc() ? connections_ : 0);
    plan_.endpoint.cqs = 1;
    plan_.endpoint.srqs = sizes_.shared_receives > 0 ? 1 : 0;
    plan_.endpoint.cq_entries = sizes_.cq_entries;
    plan_.endpoint.pinned_bytes = endpoint_bytes(limits_);
    if (uses_xrc() && connections_ > 0) {
      plan_.notes.push_back(
          fmt::format("An endpoint sends on {} XRC QPs. As many that receive are counted with it.",
                      connections_));
    }
    if (job_.rails == 1) return;
    ++plan_.endpoint.qps;
    ++plan_.endpoint.cqs;
    plan_.endpoint.cq_entries += size_standby(settings_.verbs, limits_).cq_entries;
  }

  std::uint64_t endpoint_bytes(const Limits& limits) const {
    return pinned_bytes(size_queues(settings_.verbs, limits), destinations()) +
           standby_bytes(settings_.verbs, limits);
  }

  void multiply() {
    plan_.process = plan_.endpoint.times(job_.endpoints_per_process);
    plan_.node = plan_.endpoint.times(node_endpoints());
    plan_.adapter = plan_.endpoint.times((node_endpoints() + job_.rails - 1) / job_.rails);
  }

  std::string cure_for_qps() const {
    const std::uint64_t each = limits_.max_qp / plan_.adapter.endpoints;
    const std::uint64_t ud_qps = plan_.endpoint.cqs;  // one on each rail
    if (each < ud_qps) {
      return fmt::format(
          "Even UD takes {} for each endpoint: use fewer endpoints or more adapters.",
          ud_qps == 1 ? "one" : "two");
    }
    const std::uint64_t peers = (each - ud_qps) / settings_.verbs.qps_per_peer;
    std::string cure =
        fmt::format("Set MPIX_VERBS_MODE=ud ({} QPs)", ud_qps * plan_.adapter.endpoints);
    if (peers > 0)
      cure += fmt::format(", or MPIX_VERBS_MODE=auto with MPIX_VERBS_RC_LIMIT={} or less", peers);
    if (sizes_.qps_per_peer > 1) cure += ", or lower MPIX_VERBS_QPS_PER_PEER";
    return cure + "; or use more adapters.";
  }

  void check_device() {
    const auto exceeds = [&](std::uint64_t needed, int limit) {
      return limit != no_limit && needed > static_cast<std::uint64_t>(limit);
    };
    const auto complain = [&](std::uint64_t needed, const char* what, const char* name, int limit,
                              const std::string& cure) {
      plan_.problems.push_back(
          fmt::format("An adapter needs {} {}, but {} is {}. {}", needed, what, name, limit, cure));
    };
    const Resources& needs = plan_.adapter;
    if (exceeds(needs.qps, limits_.max_qp)) {
      complain(needs.qps, "QPs", "max_qp", limits_.max_qp, cure_for_qps());
    }
    if (exceeds(needs.cqs, limits_.max_cq)) {
      complain(needs.cqs, "CQs", "max_cq", limits_.max_cq, "Use fewer endpoints or more adapters.");
    }
    if (exceeds(needs.srqs, limits_.max_srq)) {
      complain(needs.srqs, "SRQs", "max_srq", limits_.max_srq, "Set MPIX_VERBS_MODE=ud.");
    }
  }

  // A higher limit brings larger queues, so each candidate is planned afresh.
  std::string cure_for_memlock(std::int64_t rc_peers) const {
    for (Limits raised = limits_; raised.memlock < UINT64_MAX / 4;) {
      raised.memlock = std::bit_ceil(raised.memlock + 1);
      if (size_queues(settings_.verbs, raised).rc_peers >= rc_peers &&
          cap_endpoints(
              settings_.verbs,
              Limits{.mtu = raised.mtu, .memlock = raised.memlock, .adapters = raised.adapters}, 1)
                  .endpoints >= job_.endpoints_per_process &&
          endpoint_bytes(raised) <= raised.memlock / job_.endpoints_per_process) {
        return fmt::format("Raise memlock to {} (ulimit -l {})", size_text(raised.memlock),
                           raised.memlock / 1024);
      }
    }
    return "Lift the memlock limit (ulimit -l unlimited)";
  }

  bool promises_connections() const { return settings_.verbs.mode >= Mode::rc; }

  // Those of an endpoint, if memlock were no concern.
  std::int64_t most_connections() const {
    Limits unlimited = limits_;
    unlimited.memlock = unlimited_memlock;
    return std::min<std::int64_t>(destinations(), size_queues(settings_.verbs, unlimited).rc_peers);
  }

  void check_memlock() {
    if (plan_.process.pinned_bytes > limits_.memlock) {
      plan_.problems.push_back(fmt::format(
          "A process pins {}, but memlock is {}. {}, or use fewer endpoints in each process.",
          size_text(plan_.process.pinned_bytes), size_text(limits_.memlock),
          cure_for_memlock(promises_connections() ? most_connections() : 0)));
      return;
    }
    const std::int64_t wanted = most_connections();
    if (connections_ >= wanted) return;
    const bool promised = promises_connections();
    (promised ? plan_.problems : plan_.notes)
        .push_back(
            fmt::format("A memlock of {} leaves room for RC to {} peers, not {}; the others stay "
                        "on UD. {}{}.",
                        size_text(limits_.memlock), connections_, wanted, cure_for_memlock(wanted),
                        promised ? ", or set MPIX_VERBS_MODE=auto" : ""));
  }

  void note_cq() {
    Limits unlimited = limits_;
    unlimited.max_cqe = no_limit;
    const int wanted = size_queues(settings_.verbs, unlimited).cq_entries;
    if (wanted <= sizes_.cq_entries || !plan_.problems.empty()) return;
    plan_.notes.push_back(
        fmt::format("Each CQ shrinks from {} entries to the max_cqe of {}, and its queues to fit.",
                    wanted, sizes_.cq_entries));
  }

  // The planned node is taken to have a hardware thread for each endpoint.
  void check_endpoint_limit(const EndpointCap& verbs) {
    const int threads = static_cast<int>(std::min<std::int64_t>(node_endpoints(), INT_MAX / 4));
    const EndpointCap limit =
        core::endpoint_limit(settings_, threads, job_.processes_per_node, verbs);
    if (job_.endpoints_per_process <= limit.endpoints) return;
    plan_.problems.push_back(
        fmt::format("MPIX_ENDPOINTS would be {}: {}. Raise that, or set MPIX_MAX_ENDPOINTS={}.",
                    limit.endpoints, limit.reason, job_.endpoints_per_process));
  }

  const Job& job_;
  const core::Settings& settings_;
  Limits limits_;
  QueueSizes sizes_;
  std::int64_t connections_ = 0;  // of each endpoint
  Plan plan_;
};

}  // namespace

Resources Resources::times(std::uint64_t count) const {
  Resources all = *this;
  for (std::uint64_t* each :
       {&all.endpoints, &all.qps, &all.cqs, &all.srqs, &all.cq_entries, &all.pinned_bytes}) {
    *each = saturated_product(*each, count);
  }
  return all;
}

Plan make_plan(const Job& job, const core::Settings& settings, const Limits& limits) {
  return Planner(job, settings, limits).run();
}

std::string size_text(std::uint64_t bytes) {
  if (bytes == unlimited_memlock) return "unlimited";
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (amount < 1024) return fmt::format("{:.4g} {}", amount, unit);
    amount /= 1024;
  }
  return fmt::format("{:.1f} TiB", amount);
}

}  // namespace mpix::info
