// Makes, completes and releases an endpoint's requests.
#pragma once

#include <vector>

#include "core/endpoint/client.hpp"
#include "core/endpoint/request.hpp"

namespace mpix::core {

// Called under the endpoint's lock. A request holds its client until it is released.
class RequestPool {
 public:
  explicit RequestPool(Endpoint& endpoint) : endpoint_(endpoint) {}
  ~RequestPool() { return_request_chunks(chunks_); }
  RequestPool(const RequestPool&) = delete;
  RequestPool& operator=(const RequestPool&) = delete;

  [[gnu::always_inline]] Request& create(Request::Kind kind, Client& client, Request::State state) {
    if (!has_spare()) [[unlikely]]
      borrow_chunk();
    return take_spare(kind, client, state);
  }
  // The same in two steps, for code that must neither allocate nor throw.
  bool has_spare() const { return unused_ != nullptr; }
  [[gnu::always_inline]] Request& take_spare(Request::Kind kind, Client& client,
                                             Request::State state) {
    auto& request = static_cast<Request&>(*unused_);
    unused_ = request.next;
    request.kind = kind;
    request.detached = false;
    request.client = &client;
    request.outcome = {};
    request.state.store(state, std::memory_order_relaxed);
    Clients::hold(client);
    return request;
  }

  // A pending request holds its region's datatype.
  void set_region(Request& request, const Region& region) const {
    request.region = region;
    if (region.layout != nullptr) [[unlikely]]
      region.layout->retain(holder_);
  }
  void clear_region(Request& request) const {
    if (request.region.layout != nullptr) [[unlikely]]
      std::exchange(request.region.layout, nullptr)->release(holder_);
  }

  void complete(Request& request) {
    if (request.wakes_task) [[unlikely]]
      wake_task(request);
    clear_region(request);
    if (request.detached) [[unlikely]]
      return release(request);
    request.state.store(Request::State::complete, std::memory_order_release);
  }
  // For a pending request whose handle nobody will get.
  void discard(Request& request) {
    request.detached = true;
    complete(request);
  }

  // Gives the request the error that make() returns, or MPI_ERR_NO_MEM if that throws.
  template <class Make>
  void set_error(Request& request, Make make) noexcept {
    try {
      if (request.extras.get() != &extras_without_memory()) request.extend().error = make();
    } catch (const std::bad_alloc&) {
      if (request.extras) {
        request.extras->error = out_of_memory();
      } else {
        request.extras.reset(&extras_without_memory());
      }
    }
  }

  void release(Request& request) {
    if (request.extras || !Clients::is_shared(*request.client)) [[unlikely]]
      return release_slowly(request);
    release_plainly(request);
  }
  // For a request without extras, whose client has other references.
  void release_plainly(Request& request) {
    Clients::release_shared(*request.client);
    give_back(request);
  }

  std::vector<Request*> in_use() const;

 private:
  void borrow_chunk();
  void wake_task(Request& request);
  void release_slowly(Request& request);
  void give_back(Request& request) {
    request.state.store(Request::State::unused, std::memory_order_relaxed);
    request.next = unused_;
    unused_ = &request;
  }

  KeyedItem* unused_ = nullptr;
  Datatype::Holder holder_ = Datatype::new_holder();
  Endpoint& endpoint_;
  std::vector<Request*> chunks_;
};

}  // namespace mpix::core
