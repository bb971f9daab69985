// The `mpi` transport: packets travel as messages of the base, on a private communicator.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "net/transport.hpp"

namespace mpix::net::tunnel {

struct Packet;
struct Tray;

// serve() also gives the base a chance to progress, so it is called even if no port is open.
class Tunnel final : public Transport {
 public:
  explicit Tunnel(MPI_Comm communicator);
  ~Tunnel() override;

  std::unique_ptr<Port> open(const PortRequest& request) override;
  bool serve() override;

  // Packets sent less packets received. When its sum over the job is 0, none is in flight.
  std::int64_t balance() const { return balance_.load(); }
  bool idle() const { return outstanding_.load() == 0; }
  // Whether a fetch is under way, to or from this process. The base moves a piece of it in each
  // poll and gives no sign of that, so whoever polls must not back off.
  bool hauling() const { return hauls_.load(std::memory_order_relaxed) != 0; }

 private:
  friend class TunnelLink;
  friend class TunnelPort;

  // A request of the base, with what must outlive it.
  struct Operation {
    std::unique_ptr<Packet> packet;  // null for either side of a fetch
    std::shared_ptr<Tray> tray;
    void* fetch_cookie = nullptr;
  };

  struct Listener {
    MPI_Request request = MPI_REQUEST_NULL;
    std::unique_ptr<Packet> packet;
  };

  bool has_room() const;
  void send(std::unique_ptr<Packet> packet, std::shared_ptr<Tray> tray);
  void fetch(Address from, Address to, const Window& window, std::span<std::byte> into,
             Operation operation);
  void track(MPI_Request request, Operation operation);
  void notify(Address from, Address to, std::uint8_t kind);
  void close(Address address);

  void listen(Listener& listener);
  bool receive();
  void file(const Packet& packet);
  bool add_watcher(Address watched, Address watcher);
  bool complete_operations();

  MPI_Comm communicator_;
  std::atomic<std::int64_t> balance_{0};
  std::atomic<int> outstanding_{0};
  std::atomic<int> hauls_{0};
  std::atomic<std::uint32_t> fetches_{0};
  std::atomic<bool> wanted_{false};

  // One poller at a time files arrivals, which keeps them in order. It owns these.
  std::atomic<bool> polling_{false};
  std::array<Listener, 4> listeners_;
  std::size_t oldest_listener_ = 0;
  bool streaming_ = false;
  std::vector<MPI_Request> requests_;
  std::vector<Operation> operations_;
  std::vector<int> completed_;

  std::mutex mutex_;  // guards what follows; never held in a call of the base
  std::vector<std::pair<MPI_Request, Operation>> started_;
  std::unordered_map<Address, std::shared_ptr<Tray>> trays_;
};

}  // namespace mpix::net::tunnel
