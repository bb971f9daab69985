// Gathers the list from closed endpoints and from those that are still open.
#include "core/diagnosis/leftovers.hpp"

#include "core/diagnosis/inventory.hpp"
#include "core/progress/registry.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"

namespace mpix::core {
namespace {

// A job that frees endpoints with messages over and over must not run out of memory for it.
constexpr std::size_t most_lines_of_closed = 1000;

struct Closed {
  std::mutex mutex;
  Lines lines;
  std::size_t unlisted = 0;
};

Closed& closed() {
  static auto* const instance = new Closed;
  return *instance;
}

// Whether the program should have completed it. What a collective sends is part of its request.
bool is_users(const Request* request) {
  if (request->detached || request->kind == Request::Kind::persistent) return false;
  const bool has_key =
      request->kind == Request::Kind::send
          ? !request->complete()
          : request->kind == Request::Kind::receive && request->outcome.source != MPI_PROC_NULL;
  return !has_key || request->key.context == communicator_of(*request).context();
}

Lines leftovers_of(Endpoint& endpoint) {
  Lines lines{describe(endpoint) + ":"};
  std::vector<Request*> requests = endpoint.requests().in_use();
  std::erase_if(requests, std::not_fn(is_users));
  list_requests(requests, "  unfinished: ", lines);
  list_unmatched(endpoint, "  unreceived: ", lines);
  return lines.size() > 1 ? lines : Lines{};
}

}  // namespace

void note_leftovers(Endpoint& endpoint) {
  if (!endpoint.clients().retired()) return;
  const Lines lines = leftovers_of(endpoint);
  const std::lock_guard lock(closed().mutex);
  if (closed().lines.size() < most_lines_of_closed) {
    closed().lines.insert(closed().lines.end(), lines.begin(), lines.end());
  } else if (!lines.empty()) {
    ++closed().unlisted;
  }
}

bool settle_endpoints() {
  const threads::Helping helping;
  bool worked = transports().serve();
  for (const auto& endpoint : all_endpoints()) {
    while (endpoint->visit()) worked = true;
  }
  return worked;
}

void report_leftovers() {
  Lines lines;
  {
    const std::lock_guard lock(closed().mutex);
    lines = closed().lines;
    if (closed().unlisted > 0)
      lines.push_back(fmt::format("{} more freed endpoints", closed().unlisted));
  }
  for (const auto& endpoint : all_endpoints()) {
    const Endpoint::Guard guard(endpoint->lock());
    const Lines own = leftovers_of(*endpoint);
    lines.insert(lines.end(), own.begin(), own.end());
  }
  if (lines.empty()) return;
  warn_with_lines(
      fmt::format("process {} finalizes with unreceived messages or unfinished requests "
                  "(MPIX_CHECK)",
                  static_cast<int>(runtime().place().process)),
      lines);
}

}  // namespace mpix::core
