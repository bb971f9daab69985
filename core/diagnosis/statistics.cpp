// Reads the counters that endpoints keep anyway, so that the setting costs a message nothing.
#include "core/diagnosis/statistics.hpp"

#include <algorithm>
#include <map>

#include "core/endpoint/endpoint.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"

namespace mpix::core {
namespace {

// Of the endpoints that close before finalize, later ones than these share a line.
constexpr std::size_t most_lines = 256;

struct Counts {
  void add(Endpoint& endpoint) {
    const Traffic traffic = endpoint.peers().traffic();
    for (std::size_t transport = 0; transport < net::all_transports.size(); ++transport) {
      sent.messages[transport] += traffic.messages[transport];
      sent.bytes[transport] += traffic.bytes[transport];
    }
    for (const net::RemotePort& remote : endpoint.ports().remote) remote.port->report(ports);
    deepest_unexpected = std::max(deepest_unexpected, endpoint.matcher().unexpected().deepest());
    handovers += endpoint.lock().handovers();
    ++endpoints;
  }

  std::vector<Figure> figures() const {
    using enum Figure::Kind;
    std::vector<Figure> all;
    for (const net::TransportId transport : net::all_transports) {
      const std::string name(name_of(transport));
      const std::string words = " that the endpoint has sent by the transport " + name;
      all.push_back(
          {name + "_messages", sent.messages[index_of(transport)], events, "Messages" + words});
      all.push_back({name + "_bytes", sent.bytes[index_of(transport)], bytes, "Bytes" + words});
    }
    const auto add = [&](const char* name, std::uint64_t value, const char* help,
                         Figure::Kind kind = events) {
      all.push_back({name, value, kind, help});
    };
    add("qps_opened", ports.queue_pairs_opened, "Queue pairs that the endpoint has opened");
    add("retransmissions", ports.retransmissions, "Packets that the endpoint has sent again");
    add("deepest_unexpected", deepest_unexpected,
        "The most messages that have waited for the endpoint's receives at one time", maximum);
    add("lock_handovers", handovers,
        "Times that the endpoint has passed from one thread to another");
    add("registrations", ports.registrations,
        "Buffers that the endpoint has registered with an adapter");
    add("dropped_packets", ports.dropped_packets,
        "Arrivals that were malformed, or from another job or an unknown sender");
    add("failovers", ports.failovers,
        "Times that the endpoint has moved traffic to another adapter");
    return all;
  }

  std::string describe() const {
    std::string line;
    for (const Figure& figure : figures())
      line += fmt::format("{}{}={}", line.empty() ? "" : " ", figure.name, figure.value);
    return line;
  }

  Traffic sent;
  net::PortReport ports;
  std::size_t deepest_unexpected = 0;
  std::uint64_t handovers = 0;
  std::uint64_t endpoints = 0;
};

struct Ledger {
  std::mutex mutex;
  std::map<net::Address, std::string> lines;  // in the order of creation
  Counts rest;
};

Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

std::string cores_of(int home) {
  std::string list;
  for (const int thread : resources().topology.home(home)) {
    list += fmt::format("{}{}", list.empty() ? "" : ",", thread);
  }
  return list;
}

}  // namespace

std::vector<Figure> figures_of(Endpoint* endpoint) {
  Counts counts;
  if (endpoint != nullptr) counts.add(*endpoint);
  return counts.figures();
}

void record_statistics(Endpoint& endpoint) {
  if (!runtime().settings().statistics) return;
  const std::lock_guard lock(ledger().mutex);
  const bool finalizing = !progress_thread_runs();
  if (ledger().lines.size() >= most_lines && !finalizing) return ledger().rest.add(endpoint);
  Counts counts;
  counts.add(endpoint);
  const auto or_none = [](const std::string& name) { return name.empty() ? "none" : name; };
  const net::Address address = endpoint.card().address;
  ledger().lines[address] =
      fmt::format("endpoint {}: cores={} adapter={} {} provider={} domain={}",
                  static_cast<std::uint32_t>(address) - 1, cores_of(endpoint.home()),
                  or_none(counts.ports.device), counts.describe(), or_none(counts.ports.provider),
                  or_none(counts.ports.domain));
}

void print_statistics() {
  const int process = static_cast<int>(runtime().place().process);
  const std::lock_guard lock(ledger().mutex);
  for (const auto& [address, line] : ledger().lines)
    warn(fmt::format("process {} {}", process, line));
  if (const Counts& rest = ledger().rest; rest.endpoints > 0) {
    warn(fmt::format("process {} and {} more freed endpoints: {}", process, rest.endpoints,
                     rest.describe()));
  }
}

}  // namespace mpix::core
