// The rare steps in a request's life.
#include "core/endpoint/request_pool.hpp"

#include "core/endpoint/endpoint.hpp"

namespace mpix::core {

void RequestPool::borrow_chunk() {
  if (chunks_.size() == chunks_.capacity()) chunks_.reserve(2 * chunks_.size() + 1);
  Request* chunk = chunks_.emplace_back(borrow_request_chunk());
  for (std::uint32_t i = requests_in_chunk; i-- > 0;) {
    chunk[i].endpoint = &endpoint_;
    give_back(chunk[i]);
  }
}

void RequestPool::wake_task(Request& request) {
  endpoint_.scheduler().wake(WakeSource::completion(request));
}

void RequestPool::release_slowly(Request& request) {
  if (request.extras && request.extras->message != nullptr)
    endpoint_.matcher().recycle(*request.extras->message);
  request.extras.reset();
  give_back(request);
  endpoint_.clients().release(*request.client);
}

std::vector<Request*> RequestPool::in_use() const {
  std::vector<Request*> used;
  for (Request* chunk : chunks_) {
    for (Request& request : std::span(chunk, requests_in_chunk)) {
      if (request.state != Request::State::unused) used.push_back(&request);
    }
  }
  return used;
}

}  // namespace mpix::core
