// Lends chunks of the request table.
#include "core/endpoint/request.hpp"

#include <bit>
#include <mutex>
#include <vector>

namespace mpix::core {

std::atomic<Request*> request_chunks[abi::handle_indexes / requests_in_chunk];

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

}  // namespace

Request* borrow_request_chunk() {
  const std::lock_guard lock(lender().mutex);
  if (!lender().returned.empty()) {
    Request* chunk = lender().returned.back();
    lender().returned.pop_back();
    return chunk;
  }
  const std::uint32_t number = lender().next;
  if (number == std::size(request_chunks)) {
    fail(MPI_ERR_OTHER, "this process has {} requests alive: complete some", abi::handle_indexes);
  }
  lender().returned.reserve(std::bit_ceil(number));  // a destructor returns chunks
  auto* chunk = new Request[requests_in_chunk];
  for (std::uint32_t i = 0; i < requests_in_chunk; ++i)
    chunk[i].index = number * requests_in_chunk + i;
  request_chunks[lender().next++].store(chunk, std::memory_order_release);
  return chunk;
}

RequestExtras& extras_without_memory() {
  static union Immortal {
    ~Immortal() {}
    RequestExtras extras;
  } shared{{out_of_memory(), nullptr}};
  return shared.extras;
}

RequestExtras& Request::extend() {
  if (!extras) extras.reset(new RequestExtras);
  return *extras;
}

void return_request_chunks(std::span<Request* const> chunks) {
  const std::lock_guard lock(lender().mutex);
  lender().returned.insert(lender().returned.end(), chunks.begin(), chunks.end());
}

}  // namespace mpix::core
