// An operation in progress, and the table that turns handles into requests.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "core/endpoint/outcome.hpp"
#include "core/endpoint/posted.hpp"
#include "core/endpoint/region.hpp"
#include "core/endpoint/unexpected.hpp"
#include "core/handle_table.hpp"

namespace mpix::core {

class Client;
class Endpoint;
struct Request;

// What a persistent request starts.
class Persistent {
 public:
  virtual ~Persistent() = default;
  // Called without the endpoint's lock. The request that it returns stands for this round.
  virtual Request& start() = 0;
  // Likewise, when the user frees the request.
  virtual void on_free() {}

  Request* active = nullptr;
};

// What only some requests need.
struct RequestExtras {
  std::optional<Error> error;
  std::unique_ptr<Persistent> persistent;
  UnexpectedMessage* message = nullptr;  // of a matched probe
};

// Holds MPI_ERR_NO_MEM for all requests that have failed without memory for extras of their own.
RequestExtras& extras_without_memory();
struct DeleteExtras {
  void operator()(RequestExtras* extras) const {
    if (extras != &extras_without_memory()) delete extras;
  }
};

// Changed only under its endpoint's lock; any thread may read the state.
struct alignas(64) Request : PostedReceive {
  enum class State : std::uint8_t { unused, pending, complete };
  enum class Kind : std::uint8_t {
    send,
    receive,
    collective,  // a Task, which may be neither freed nor cancelled
    compound,    // a Task made of sends and receives
    one_sided,   // its window completes it
    persistent,
    message,  // an MPI_Message: MPICH gives those the same null handle as requests
  };

  bool complete() const { return state.load(std::memory_order_acquire) == State::complete; }
  MPI_Request handle() const { return abi::Request::make(index); }
  RequestExtras& extend();
  // For a send that the Sender has taken: the number of its transfer, or 0 if it does not wait for
  // its receiver. That shares the place of a receive's order.
  std::uint64_t transfer() const { return order; }
  void set_transfer(std::uint64_t number) { order = number; }
  bool is_rendezvous() const { return transfer() != 0; }

  std::atomic<State> state{State::unused};
  Kind kind = Kind::send;
  bool detached = false;    // nobody will wait: it is released when it completes
  bool wakes_task = false;  // a task is parked until it completes
  std::uint32_t index = 0;
  Client* client = nullptr;  // its communicator
  Region region;
  Outcome outcome;
  Endpoint* endpoint = nullptr;
  std::unique_ptr<RequestExtras, DeleteExtras> extras;
};
static_assert(sizeof(Request) == 128);

// One table serves the process. Its chunks are lent to endpoints and never freed, so a stale
// handle leads to an unused request or to a successor, but never to unmapped memory.
inline constexpr std::uint32_t requests_in_chunk = 128;
[[gnu::visibility("hidden")]] extern std::atomic<Request*>
    request_chunks[abi::handle_indexes / requests_in_chunk];

// Null if the handle is not in our range, or has never been issued.
inline Request* request_slot(MPI_Request handle) {
  const std::uint32_t index = abi::Request::index_of(handle);
  if (index >= abi::handle_indexes) return nullptr;
  Request* chunk = request_chunks[index / requests_in_chunk].load(std::memory_order_acquire);
  return chunk != nullptr ? chunk + index % requests_in_chunk : nullptr;
}

// Null also if it is stale.
inline Request* find_request(MPI_Request handle) {
  Request* request = request_slot(handle);
  return request != nullptr &&
                 request->state.load(std::memory_order_relaxed) != Request::State::unused
             ? request
             : nullptr;
}

// The chunk's requests are unused. Throws when the process has run out of handles.
Request* borrow_request_chunk();
void return_request_chunks(std::span<Request* const> chunks);

}  // namespace mpix::core
