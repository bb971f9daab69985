// Lends chunks of the request table.
#include "core/endpoint/request.hpp"

#include <mutex>

namespace mpix::core {

std::atomic<Request*> request_chunks[handle_indexes / requests_in_chunk];

namespace {

struct Lender {
  std::mutex mutex;
  std::vector<Request*> returned;
  std::uint32_t next = 1;  // chunk 0 would hold the null handle
};

Lender& lender() {
  static auto* const instance = new Lender;
  return *instance;
}

Request* lend_chunk() {
  const std::lock_guard lock(lender().mutex);
  if (!lender().returned.empty()) {
    Request* chunk = lender().returned.back();
    lender().returned.pop_back();
    return chunk;
  }
  const std::uint32_t number = lender().next;
  if (number == std::size(request_chunks)) {
    fail(MPI_ERR_OTHER, "this process has {} requests alive: complete some", handle_indexes);
  }
  auto* chunk = new Request[requests_in_chunk];
  for (std::uint32_t i = 0; i < requests_in_chunk; ++i)
    chunk[i].index = number * requests_in_chunk + i;
  request_chunks[lender().next++].store(chunk, std::memory_order_release);
  return chunk;
}

}  // namespace

RequestExtras& Request::extend() {
  if (!extras) extras = std::make_unique<RequestExtras>();
  return *extras;
}

RequestPool::~RequestPool() {
  const std::lock_guard lock(lender().mutex);
  lender().returned.insert(lender().returned.end(), chunks_.begin(), chunks_.end());
}

void RequestPool::borrow_chunk() {
  if (chunks_.size() == chunks_.capacity()) chunks_.reserve(2 * chunks_.size() + 1);
  Request* chunk = chunks_.emplace_back(lend_chunk());
  for (std::uint32_t i = requests_in_chunk; i-- > 0;) {
    chunk[i].endpoint = &owner_;
    give_back(chunk[i]);
  }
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
