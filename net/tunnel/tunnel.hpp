// The `mpi` transport: packets travel as messages of the base, on a private communicator.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "net/tunnel/frame.hpp"
#include "net/tunnel/presence.hpp"

namespace mpix::net::tunnel {

// serve() also gives the base a chance to progress, so it is called even if no port is open.
class Tunnel final : public Transport {
 public:
  explicit Tunnel(MPI_Comm communicator);
  ~Tunnel() override;

  std::unique_ptr<Port> open(const PortRequest& request) override;
  Presence* presence() override { return &presence_; }
  bool serve() override;
  Tick tick() override;
  // The base moves one piece of a fetch in each poll, and gives no sign that it has.
  Polling polling() const override {
    return fetches_.load(std::memory_order_relaxed) != 0 ? Polling::continuous : Polling::periodic;
  }
  std::int64_t balance() const override { return balance_.load(); }
  bool idle() const override { return outstanding_.load() == 0; }

 private:
  friend class TunnelLink;
  friend class TunnelPort;
  friend class TunnelPresence;

  // A wildcard receive. With a null request, its packet has arrived and has yet to be copied out.
  struct Listener {
    MPI_Request request = MPI_REQUEST_NULL;
    std::unique_ptr<Frame> packet;
  };

  bool poll();
  bool has_room(Address to) const;
  void send(std::unique_ptr<Frame> packet);
  // False if no tag is free. The packet has the kind `fetch_receive`.
  bool fetch(std::unique_ptr<Frame> receive, const RemoteKey& rkey, std::span<std::byte> into);
  // Ends the life of a packet that has arrived, and gives its sender the credit that it asks for.
  void consume(std::unique_ptr<Frame> packet) {
    if (packet->header.credit == 0) return;
    packet->become_reply(credit, packet->header.credit);
    send(std::move(packet));
  }
  void close(Address address);

  void track(std::unique_ptr<Frame> operation);
  bool complete_operations();
  void finish(std::unique_ptr<Frame> operation);

  void listen(Listener& listener);
  std::unique_ptr<Frame> take_from_listener();
  bool start_receive();
  std::unique_ptr<Frame> take_probed();
  void start_listening();
  bool receive();
  void file(std::unique_ptr<Frame>& packet);
  void serve_pull(std::unique_ptr<Frame> packet);
  void file_for_endpoint(std::unique_ptr<Frame>& packet);

  MPI_Comm communicator_;
  int tag_bound_ = 0;
  std::atomic<std::int64_t> balance_{0};
  std::atomic<int> outstanding_{0};                 // requests of the base, but for arrivals
  std::vector<std::atomic<int>> outstanding_with_;  // the same, for each process
  std::atomic<int> fetches_{0};
  std::atomic<bool> wanted_{false};  // it carries messages, and not only questions
  std::atomic<bool> served_since_tick_{false};
  TunnelPresence presence_{*this};

  // One poller at a time files arrivals, which keeps them in order. It owns these.
  std::atomic<bool> polling_{false};
  std::array<Listener, 4> listeners_;
  std::size_t oldest_listener_ = 0;
  bool listening_ = false;
  MPI_Message matched_ = MPI_MESSAGE_NULL;  // waits for memory
  int matched_bytes_ = 0;
  FrameQueue arriving_;
  int arriving_count_ = 0;
  std::unique_ptr<Frame> unfiled_;  // has arrived, and waits for memory
  bool streaming_ = false;
  FrameQueue operations_;

  std::mutex mutex_;  // guards what follows; never held in a call of the base
  FrameQueue started_;
  std::unordered_map<Address, std::shared_ptr<ReceiveQueue>> queues_;
  int highest_tag_ = 0;
  std::vector<int> free_tags_;  // has room for all up to the highest
};

}  // namespace mpix::net::tunnel
