// Cuts operations into RDMA requests.
#include "net/verbs/operations.hpp"

#include <algorithm>
#include <cstring>

namespace mpix::net::verbs {
namespace {

using Kind = Operation::Kind;
using Large = Operation::Large;

constexpr std::size_t least_stripe = 32 * 1024;

// A flush reads one byte, and drops it.
std::size_t size_of(const Operation& operation) {
  return operation.kind == Kind::flush ? 1 : operation.local.size();
}

bool is_posted(const Operation& operation) {
  return operation.failed || operation.posted == size_of(operation);
}

// Writes and flushes keep to the first QP, since nothing orders two QPs.
SendQueue* queue_for(const Operation& operation, Connection& connection) {
  if (connection.failed()) return nullptr;
  if (operation.kind != Kind::write) return connection.for_read(operation.large != nullptr);
  SendQueue& first = connection.first();
  return connection.queues().next_buffer(first) != nullptr ? &first : nullptr;
}

void post(Operation& operation, SendQueue& queue, const RdmaContext& context,
          const std::byte* local, std::size_t bytes, std::uint32_t lkey, std::uint32_t rkey,
          std::size_t tag) {
  const bool writes = operation.kind == Kind::write;
  ibv_sge buffer{reinterpret_cast<std::uintptr_t>(local), static_cast<std::uint32_t>(bytes), lkey};
  ibv_send_wr request{};
  request.sg_list = &buffer;
  request.num_sge = 1;
  request.opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
  request.send_flags = writes && bytes <= queue.inline_bytes ? IBV_SEND_INLINE : 0;
  request.wr.rdma = {operation.remote.address + operation.posted, rkey};
  request.qp_type.xrc.remote_srqn = context.srq_number;
  operation.posted += bytes;
  ++operation.in_flight;
  context.connection.queues().post_tracked(queue, request, operation, tag);
}

void post_small(Operation& operation, const RdmaContext& context) {
  Queues& queues = context.connection.queues();
  operation.slot_bytes = queues.sizes().slot_bytes / granule_bytes * granule_bytes;
  while (!is_posted(operation)) {
    SendQueue* const queue = queue_for(operation, context.connection);
    if (queue == nullptr) return;
    std::byte* const slot = queues.next_buffer(*queue);
    const std::size_t bytes = std::min(operation.slot_bytes, size_of(operation) - operation.posted);
    if (operation.kind == Kind::write) std::memcpy(slot, &operation.local[operation.posted], bytes);
    post(operation, *queue, context, slot, bytes, queues.local_key(),
         static_cast<std::uint32_t>(operation.remote.key), operation.posted);
  }
}

// What opens the operation's next byte at the peer. Its end is zero if nothing does yet.
Large::Grant next_grant(const Operation& operation) {
  if (operation.kind != Kind::fetch)
    return {operation.local.size(), static_cast<std::uint32_t>(operation.remote.key)};
  const Large& large = *operation.large;
  for (std::size_t i = large.grants_released; i < large.grants_taken; ++i) {
    const Large::Grant& grant = large.grants[i % large.grants.size()];
    if (grant.end > operation.posted) return grant;
  }
  return {};
}

void post_large(Operation& operation, const RdmaContext& context) {
  Large& large = *operation.large;
  Connection& connection = context.connection;
  const Adapter& adapter = connection.queues().adapter();
  const std::size_t piece = piece_bytes(operation.local.size(), adapter.limits());
  const std::size_t stripe =
      connection.stripes() == 1 ? SIZE_MAX : std::max(least_stripe, piece / connection.stripes());
  while (!is_posted(operation)) {
    const Pieces::Piece* const own = large.pieces->at(operation.posted);
    const Large::Grant grant = next_grant(operation);
    auto* const start = std::ranges::find(large.starts, Large::unused);
    if (own == nullptr || grant.end == 0 || start == large.starts.end()) return;
    SendQueue* const queue = queue_for(operation, connection);
    if (queue == nullptr) return;
    const std::size_t bytes = std::min<std::size_t>(
        {std::min(own->end, grant.end) - operation.posted, stripe, adapter.max_message_bytes()});
    *start = operation.posted;
    post(operation, *queue, context, &operation.local[operation.posted], bytes, own->region->lkey,
         grant.rkey, start - large.starts.begin());
  }
}

// The sender withdraws its last pieces without being told.
void release_grants(Operation& fetch, std::size_t done, const RdmaContext& context) {
  Large& large = *fetch.large;
  const auto grant = [&](std::size_t count) { return large.grants[count % large.grants.size()]; };
  while (large.grants_released < large.grants_taken && grant(large.grants_released).end <= done) {
    if (grant(large.grants_taken - 1).end < fetch.local.size())
      context.controls.send_control(Control::release, fetch.remote.key, done);
    ++large.grants_released;
  }
}

// True when it has ended, and holds nothing.
bool step_large(Operation& operation, const RdmaContext& context) {
  Large& large = *operation.large;
  const bool is_fetch = operation.kind == Kind::fetch;
  if (is_fetch && !large.asked) {
    context.controls.send_control(Control::ask, operation.remote.key, operation.local.size());
    large.asked = true;
  }
  if (!large.pieces) {
    large.pieces.emplace(context.connection.queues(), operation.local,
                         operation.kind == Kind::write ? Pieces::Use::source : Pieces::Use::target,
                         context.registrations);
  }
  if (!is_posted(operation)) {
    const std::size_t done = std::min(operation.posted, std::ranges::min(large.starts));
    if (is_fetch) release_grants(operation, done, context);
    large.pieces->release_to(done);
    large.pieces->advance();
    operation.failed = large.pieces->failed();
    post_large(operation, context);
  }
  if (!is_posted(operation) || operation.in_flight > 0) return false;
  if (is_fetch && operation.failed && !large.gave_up) {
    context.controls.send_control(Control::release, operation.remote.key, 0);
    large.gave_up = true;
  }
  return large.pieces->close();
}

}  // namespace

void Operation::completed(const SendSlot& slot) {
  --in_flight;
  if (kind != Kind::write) --slot.queue->reads;
  if (large) {
    large->starts[slot.tag] = Large::unused;
  } else if (kind == Kind::read) {
    std::memcpy(&local[slot.tag], slot.buffer, std::min(slot_bytes, local.size() - slot.tag));
  }
}

Operation& Operations::add(Kind kind, const RemoteKey& remote, std::span<std::byte> local,
                           void* cookie, bool large) {
  if (lists_.spare.empty()) lists_.spare.emplace_back();
  Operation& operation = lists_.spare.front() = {};
  if (large) operation.large = std::make_unique<Large>();
  operation.kind = kind;
  operation.cookie = cookie;
  operation.local = local;
  operation.remote = remote;
  operation.writes_before = writes_;
  if (kind == Kind::write) ++writes_;
  std::list<Operation>& list = kind == Kind::fetch ? fetches_ : accesses_;
  list.splice(list.end(), lists_.spare, lists_.spare.begin());
  return operation;
}

void Operations::hasten(Operation& operation, const RdmaContext& context) {
  const auto holds_flush_back = [](const Operation& each) {
    return each.kind == Kind::write && !is_posted(each);
  };
  if (operation.kind != Kind::flush || std::ranges::none_of(accesses_, holds_flush_back))
    post_small(operation, context);
}

void Operations::take_grant(std::uint64_t number, std::size_t end,
                            std::span<const std::byte> rkey) {
  for (Operation& fetch : fetches_) {
    Large& large = *fetch.large;
    if (!large.asked) return;
    if (fetch.remote.key != number) continue;
    if (end == 0 || rkey.size() != sizeof(std::uint32_t) ||
        large.grants_taken - large.grants_released == large.grants.size()) {
      fetch.failed = true;
      return;
    }
    Large::Grant& grant = large.grants[large.grants_taken++ % large.grants.size()];
    grant.end = end;
    std::memcpy(&grant.rkey, rkey.data(), rkey.size());
    return;
  }
}

bool Operations::has_requests() const {
  const auto in_flight = [](const Operation& each) { return each.in_flight > 0; };
  return std::ranges::any_of(fetches_, in_flight) || std::ranges::any_of(accesses_, in_flight);
}

void Operations::advance(std::list<Operation>& list, const RdmaContext& context) {
  // The others pin nothing yet. A sender that sleeps is slow to grant, so it is asked far ahead.
  const int most_large =
      context.connection.queues().adapter().limits().has_ample_memlock() ? 16 : 3;
  int large = 0;
  bool write_unposted = false;
  bool write_unended = false;
  for (auto next = list.begin(); next != list.end();) {
    const auto place = next++;
    Operation& operation = *place;
    const bool is_flush = operation.kind == Kind::flush;
    bool ended = false;
    if (!operation.large) {
      if (!is_flush || !write_unposted) post_small(operation, context);
      ended = is_posted(operation) && operation.in_flight == 0 && !(is_flush && write_unended);
    } else if (large < most_large) {
      ended = step_large(operation, context);
      large += ended ? 0 : 1;
    } else if (operation.kind == Kind::fetch) {
      return;
    }
    if (ended) {
      if (is_flush) flushed_writes_ = std::max(flushed_writes_, operation.writes_before);
      lists_.ended.splice(lists_.ended.end(), list, place);
    } else if (operation.kind == Kind::write) {
      write_unposted |= !is_posted(operation);
      write_unended = true;
    }
  }
}

void Operations::advance(const RdmaContext& context) {
  advance(accesses_, context);
  advance(fetches_, context);
}

bool Operations::wind_up() {
  bool done = true;
  for (std::list<Operation>* list : {&fetches_, &accesses_}) {
    for (Operation& operation : *list) {
      if (operation.large && operation.large->pieces) done &= operation.large->pieces->close();
    }
  }
  return done;
}

void Operations::fail_all() {
  for (std::list<Operation>* list : {&fetches_, &accesses_}) {
    for (Operation& operation : *list) operation.failed = true;
    lists_.ended.splice(lists_.ended.end(), *list);
  }
}

}  // namespace mpix::net::verbs
