// The tunnel's traffic in the base.
#include "net/tunnel/tunnel.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include "net/base_bytes.hpp"
#include "net/tunnel/tunnel_port.hpp"

namespace mpix::net::tunnel {
namespace {

// Each fetch under way has a tag of its own, above this one.
constexpr int packet_tag = 0;
// The base aborts when it runs out of requests, and each poll tests all of ours. Every process has
// a few even beyond the total, so that those that have stopped cannot hold up the others.
constexpr int most_requests = 1024;
constexpr int most_requests_per_process = 256;
constexpr int least_requests_per_process = 2;
constexpr int requests_per_test = 256;
constexpr int arrivals_per_poll = 64;
constexpr int most_arriving = 8;

// Posted wildcard receives take a fifth less time for a packet than a matched probe. But on MPICH
// 5.0.2 over UCX, one that matches an unexpected message from another node never completes. So they
// are used only on the series that is known to be free of that fault.
constexpr bool may_listen = MPIX_MPICH_VERSION < 40100000;

int rank_of(Address address) { return static_cast<int>(process_of(address)); }

int size_of(MPI_Comm communicator) {
  int size = 0;
  MPIX_BASE(Comm_size)(communicator, &size);
  return size;
}

bool is_fetch(const Frame& operation) { return operation.header.kind >= fetch_send; }

}  // namespace

Tunnel::Tunnel(MPI_Comm communicator)
    : communicator_(communicator), outstanding_with_(size_of(communicator)) {
  int* bound = nullptr;
  int found = 0;
  MPIX_BASE(Comm_get_attr)(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &found);
  tag_bound_ = *bound;
}

Tunnel::~Tunnel() {
  for (Listener& listener : listeners_) {
    if (listener.request == MPI_REQUEST_NULL) continue;
    MPIX_BASE(Cancel)(&listener.request);
    MPIX_BASE(Wait)(&listener.request, MPI_STATUS_IGNORE);
  }
}

std::unique_ptr<Port> Tunnel::open(const PortRequest& request) {
  auto queue = std::make_shared<ReceiveQueue>();
  queue->doorbell = request.doorbell;
  auto port = std::make_unique<TunnelPort>(*this, queue, request.address);
  const std::lock_guard lock(mutex_);
  queues_[request.address] = std::move(queue);
  return port;
}

void Tunnel::close(Address address) {
  std::unique_lock lock(mutex_);
  const auto closed = queues_.extract(address);
  lock.unlock();
  if (!closed) return;
  for (auto& [watcher, packet] : closed.mapped()->watchers) {
    packet->become_reply(gone);
    send(std::move(packet));
  }
}

bool Tunnel::has_room(Address to) const {
  const int own = outstanding_with_[rank_of(to)].load();
  return own < (outstanding_.load() < most_requests ? most_requests_per_process
                                                    : least_requests_per_process);
}

void Tunnel::send(std::unique_ptr<Frame> packet) {
  const FrameHeader& header = packet->header;
  MPIX_BASE(Isend)
  (&header, static_cast<int>(sizeof header + header.bytes), MPI_BYTE, rank_of(header.to),
   packet_tag, communicator_, &packet->request);
  ++balance_;
  track(std::move(packet));
}

bool Tunnel::fetch(std::unique_ptr<Frame> receive, const RemoteKey& rkey,
                   std::span<std::byte> into) {
  FrameHeader& header = receive->header;
  auto request = Frame::make({header.from, header.to, rkey.address, into.size(), 0, pull});
  {
    const std::lock_guard lock(mutex_);
    if (free_tags_.empty()) {
      if (highest_tag_ == tag_bound_) return false;
      free_tags_.reserve(std::bit_ceil(static_cast<std::size_t>(highest_tag_) + 1));
      free_tags_.push_back(++highest_tag_);
    }
    header.tag = request->header.tag = free_tags_.back();
    free_tags_.pop_back();
  }
  const BaseBytes bytes(into.size());
  MPIX_BASE_LARGE(Irecv)
  (into.data(), bytes.count, bytes.type, rank_of(header.to), header.tag, communicator_,
   &receive->request);
  track(std::move(receive));
  send(std::move(request));
  return true;
}

void Tunnel::track(std::unique_ptr<Frame> operation) {
  ++outstanding_;
  ++outstanding_with_[rank_of(operation->header.to)];
  if (is_fetch(*operation)) ++fetches_;
  if (operation->queue) ++operation->queue->outstanding;
  const std::lock_guard lock(mutex_);
  started_.push(std::move(operation));
}

// Needs no memory, since it is what gives memory back.
bool Tunnel::complete_operations() {
  FrameQueue untested;
  untested.splice(operations_);
  {
    const std::lock_guard lock(mutex_);
    untested.splice(started_);
  }
  bool worked = false;
  while (!untested.empty()) {
    MPI_Request requests[requests_per_test];
    int completed[requests_per_test];
    int count = 0;
    for (Frame* each = &untested.front(); each != nullptr && count < requests_per_test;
         each = each->next) {
      requests[count++] = each->request;
    }
    int done = 0;
    MPIX_BASE(Testsome)(count, requests, &done, completed, MPI_STATUSES_IGNORE);
    worked |= done > 0;
    for (const MPI_Request request : std::span(requests, count)) {
      if (request == MPI_REQUEST_NULL) {
        finish(untested.pop());
      } else {
        operations_.push(untested.pop());
      }
    }
  }
  return worked;
}

void Tunnel::finish(std::unique_ptr<Frame> operation) {
  const std::shared_ptr<ReceiveQueue> queue = std::move(operation->queue);
  --outstanding_with_[rank_of(operation->header.to)];
  if (is_fetch(*operation)) --fetches_;
  if (operation->header.kind == fetch_receive) {
    const std::lock_guard lock(mutex_);
    free_tags_.push_back(operation->header.tag);
    queue->add(std::move(operation));
  }
  if (queue) --queue->outstanding;
  --outstanding_;
}

bool Tunnel::serve() {
  if (!served_since_tick_.load(std::memory_order_relaxed))
    served_since_tick_.store(true, std::memory_order_relaxed);
  return poll();
}

// While a waiting thread serves the tunnel, faster ticks would only take that thread's core.
Tick Tunnel::tick() {
  const bool unattended = !served_since_tick_.exchange(false, std::memory_order_relaxed);
  const bool worked = poll();
  return {worked && unattended, unattended && polling() == Polling::continuous};
}

bool Tunnel::poll() {
  if (polling_.load(std::memory_order_relaxed) ||
      polling_.exchange(true, std::memory_order_acquire)) {
    return false;
  }
  const auto release = [](std::atomic<bool>* flag) {
    flag->store(false, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> poller(&polling_);
  const bool worked = !idle() && complete_operations();
  return receive() || worked;
}

void Tunnel::listen(Listener& listener) {
  MPIX_BASE(Irecv)
  (&listener.packet->header, sizeof(FrameHeader) + Frame::max_payload, MPI_BYTE, MPI_ANY_SOURCE,
   packet_tag, communicator_, &listener.request);
}

void Tunnel::start_listening() {
  for (Listener& listener : listeners_)
    listener.packet = Frame::make({.bytes = Frame::max_payload});
  for (Listener& listener : listeners_) listen(listener);
  listening_ = true;
}

std::unique_ptr<Frame> Tunnel::take_from_listener() {
  Listener& listener = listeners_[oldest_listener_];
  int arrived = 0;
  MPIX_BASE(Test)(&listener.request, &arrived, MPI_STATUS_IGNORE);
  if (arrived == 0) return nullptr;
  auto packet = Frame::make(listener.packet->header);
  std::memcpy(packet->payload(), listener.packet->payload(), packet->header.bytes);
  listen(listener);
  oldest_listener_ = (oldest_listener_ + 1) % listeners_.size();
  return packet;
}

bool Tunnel::start_receive() {
  if (matched_ == MPI_MESSAGE_NULL) {
    int found = 0;
    MPI_Status status;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPIX_BASE(Improbe)(MPI_ANY_SOURCE, packet_tag, communicator_, &found, &message, &status);
    if (found == 0) return false;
    matched_ = message;
    MPIX_BASE(Get_count)(&status, MPI_BYTE, &matched_bytes_);
  }
  auto packet =
      Frame::make({.bytes = static_cast<std::uint32_t>(matched_bytes_ - sizeof(FrameHeader))});
  MPI_Message message = std::exchange(matched_, MPI_MESSAGE_NULL);
  MPIX_BASE(Imrecv)(&packet->header, matched_bytes_, MPI_BYTE, &message, &packet->request);
  arriving_.push(std::move(packet));
  ++arriving_count_;
  return true;
}

std::unique_ptr<Frame> Tunnel::take_probed() {
  if (arriving_.empty() && !start_receive()) return nullptr;
  int arrived = 0;
  do {
    MPIX_BASE(Test)(&arriving_.front().request, &arrived, MPI_STATUS_IGNORE);
  } while (arrived == 0 && arriving_count_ < most_arriving && start_receive());
  if (arrived == 0) return nullptr;
  --arriving_count_;
  const std::uint32_t kind = arriving_.front().header.kind;
  if (kind != question && kind != answer) wanted_.store(true, std::memory_order_relaxed);
  return arriving_.pop();
}

bool Tunnel::receive() {
  // Wildcard receives slow the base's matching, so there are none until the tunnel carries
  // messages.
  if (may_listen && !listening_ && wanted_.load(std::memory_order_relaxed) && arriving_.empty() &&
      matched_ == MPI_MESSAGE_NULL) {
    start_listening();
  }
  int count = 0;
  while (count < arrivals_per_poll) {
    if (!unfiled_) unfiled_ = listening_ ? take_from_listener() : take_probed();
    if (!unfiled_) break;
    file(unfiled_);
    // Looking for a second packet costs a system call, which a lone one should not wait for.
    if (count++ == 0 && !std::exchange(streaming_, true)) return true;
  }
  streaming_ = count > 0;
  return count > 0;
}

// Takes the packet. If it throws, it has done nothing.
void Tunnel::file(std::unique_ptr<Frame>& packet) {
  switch (packet->header.kind) {
    case pull: serve_pull(std::move(packet)); break;
    case question: presence_.answer_question(packet); break;
    case answer: presence_.take_answer(packet->header); break;
    default: file_for_endpoint(packet);
  }
  packet.reset();
  --balance_;
}

void Tunnel::serve_pull(std::unique_ptr<Frame> packet) {
  const FrameHeader asked = packet->header;
  packet->become_reply(fetch_send);
  const BaseBytes bytes(asked.second);
  MPIX_BASE_LARGE(Isend)
  (reinterpret_cast<const void*>(asked.first), bytes.count, bytes.type, rank_of(asked.from),
   asked.tag, communicator_, &packet->request);
  track(std::move(packet));
}

void Tunnel::file_for_endpoint(std::unique_ptr<Frame>& packet) {
  const FrameHeader& header = packet->header;
  std::unique_lock lock(mutex_);
  if (const auto found = queues_.find(header.to); found != queues_.end()) {
    ReceiveQueue& queue = *found->second;
    const Address from = header.from;
    if (header.kind == watch) {
      queue.watchers[from] = std::move(packet);
    } else if (header.kind == unwatch) {
      queue.watchers.erase(from);
    } else {
      queue.add(std::move(packet));
    }
    return;
  }
  // An endpoint that has been freed takes nothing, and its process answers for it.
  lock.unlock();
  if (header.kind != watch) return consume(std::move(packet));
  packet->become_reply(gone);
  send(std::move(packet));
}

}  // namespace mpix::net::tunnel
