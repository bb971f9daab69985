// The rounds of partitioned requests.
#include "core/messages/partitioned.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace mpix::core {
namespace {

// The standard lets a partition wait until all are ready. A message of its own would cost a small
// one more than the copy does.
bool travels_as_one(const PartitionedNotice& send) {
  constexpr std::size_t least_bytes_alone = 2048;
  return send.partitions > 0 && send.partition_bytes < least_bytes_alone;
}

}  // namespace

Partitioned::Partitioned(Communicator& communicator, const Buffer& buffer, int partitions,
                         Partner partner)
    : communicator_(communicator), buffer_(buffer), partitions_(partitions), partner_(partner) {
  partner_.kind = ContextKind::partitioned;
  buffer_.type->retain();
}

void Partitioned::check_partition(int partition) const {
  if (active == nullptr) fail(MPI_ERR_REQUEST, "the partitioned request has not been started");
  if (partition < 0 || partition >= partitions_) {
    fail(MPI_ERR_ARG, "the partition is {}, but the request has {}", partition, partitions_);
  }
}

PartitionedSend::PartitionedSend(Communicator& communicator, const Buffer& buffer, int partitions,
                                 Partner to)
    : Partitioned(communicator, buffer, partitions, to), marks_(partitions) {
  notice_ = {runtime().new_contexts(), partition_bytes(), partitions};
  as_one_ = travels_as_one(notice_);
  if (!as_one_) sends_.resize(partitions);
  notify(PartitionedNotice::Stage::initialised);
}

void PartitionedSend::notify(PartitionedNotice::Stage stage) {
  PartitionedNotice next = notice_;
  next.stage = stage;
  // From a task's own copy: this request may be freed before the notice has found room.
  const auto send = [](Communicator& communicator, PartitionedNotice notice, Partner to) -> Task {
    co_await Pending(try_send(communicator, bytes_at(&notice, sizeof notice), to));
  };
  Request& request = launch(communicator_, send(communicator_, next, partner_));
  request.complete() ? finish(request) : detach(request);
  notice_.stage = stage;
}

void PartitionedSend::on_free() {
  if (notice_.stage == PartitionedNotice::Stage::initialised)
    notify(PartitionedNotice::Stage::freed);
}

Request& PartitionedSend::start() {
  if (notice_.stage == PartitionedNotice::Stage::initialised)
    notify(PartitionedNotice::Stage::started);
  unready_.store(partitions_, std::memory_order_relaxed);
  Request& request = as_one_ ? task_request(communicator_, Request::Kind::collective)
                             : launch(communicator_, round());
  ++round_;
  return request;
}

Task PartitionedSend::round() {
  co_await until([this] { return unready_.load() == 0; }, WakeSource::event(this));
  for (Pending& send : sends_) co_await send;
}

// All is under the lock, since the endpoint may go as soon as the round is over.
void PartitionedSend::ready(int partition) {
  check_partition(partition);
  Endpoint& endpoint = communicator_.endpoint();
  Pending leftover;  // of a round that failed; it must end outside the lock
  const Endpoint::Guard guard(endpoint.lock());
  if (marks_[partition] == round_) fail(MPI_ERR_ARG, "partition {} is ready already", partition);
  const int unready = unready_.load(std::memory_order_relaxed) - 1;
  if (!as_one_) leftover = std::exchange(sends_[partition], send_partition(partition));
  const std::uint8_t mark = std::exchange(marks_[partition], round_);
  unready_.store(unready, std::memory_order_release);
  if (unready != 0) return;
  if (!as_one_) return endpoint.scheduler().wake(WakeSource::event(this));
  try {
    send_all();
  } catch (...) {
    marks_[partition] = mark;
    unready_ = 1;
    throw;
  }
}

Pending PartitionedSend::send_partition(int partition) {
  const std::size_t items = buffer_.count / partitions_;
  const Region part = buffer_.slice(static_cast<std::ptrdiff_t>(partition * items), items);
  const Partner to{partner_.rank, partition, ContextKind::user, notice_.context};
  if (send_at_once(communicator_, part, to)) return {};
  return Pending(start_pending_send(communicator_, part, to, false));
}

void PartitionedSend::send_all() {
  Endpoint& endpoint = communicator_.endpoint();
  const Partner to{partner_.rank, partner_.tag, ContextKind::user, notice_.context};
  if (send_at_once(communicator_, buffer_, to)) {
    endpoint.requests().complete(*active);
  } else {
    send_with(*active, buffer_, to, false);
  }
  endpoint.doorbell().ring();
}

PartitionedReceive::PartitionedReceive(Communicator& communicator, const Buffer& buffer,
                                       int partitions, Partner from)
    : Partitioned(communicator, buffer, partitions, from) {
  if (from.rank != MPI_PROC_NULL)
    matcher_ = PartitionedMatcher::enter(communicator, partner_, claim_);
}

void PartitionedReceive::on_free() {
  if (matcher_) matcher_->withdraw(claim_);
}

Request& PartitionedReceive::start() {
  if (as_one_) return receive_all(Request::Kind::collective);
  all_arrived_ = false;
  return launch(communicator_, Request::Kind::collective,
                [&](Outcome& outcome) { return round(outcome); });
}

Request& PartitionedReceive::receive_all(Request::Kind kind) {
  const Endpoint::Guard guard(communicator_.endpoint().lock());
  Request& receive =
      post_receive(communicator_, buffer_,
                   {partner_.rank, partner_.tag, ContextKind::user, claim_.send->context});
  receive.kind = kind;
  return receive;
}

// With `copy`, the sender's partitions land there.
Task PartitionedReceive::receive_partitions(std::byte* copy) {
  threads::BiasedLock& lock = communicator_.endpoint().lock();
  const std::size_t each = claim_.send->partition_bytes;
  const std::size_t items = copy == nullptr && each > 0 ? each / buffer_.type->size() : 0;
  std::vector<Pending> receives;
  receives.reserve(claim_.send->partitions);
  {
    const Endpoint::Guard guard(lock);
    for (int i = 0; i < claim_.send->partitions; ++i) {
      const Buffer into = copy != nullptr
                              ? bytes_at(copy + i * each, each)
                              : buffer_.slice(static_cast<std::ptrdiff_t>(i * items), items);
      receives.emplace_back(post_receive(
          communicator_, into, {partner_.rank, i, ContextKind::user, claim_.send->context}));
    }
    if (copy == nullptr) posted_ = receives;
  }
  // Parrived looks at the requests, so none is released before all are complete.
  for (const Pending& receive : receives) {
    const auto is_complete = [&] { return receive.complete(); };
    co_await until(is_complete, WakeSource::completion(receive.request()));
  }
  {
    const Endpoint::Guard guard(lock);
    posted_ = {};
    all_arrived_ = copy == nullptr;
  }
  for (Pending& receive : receives) co_await receive;
}

Task PartitionedReceive::round(Outcome& outcome) {
  if (!matcher_) {
    outcome = from_nobody;
    co_return;
  }
  co_await matcher_->await_send(claim_);
  const std::size_t each = claim_.send->partition_bytes;
  const std::size_t sent = each * claim_.send->partitions;
  outcome = {partner_.rank, partner_.tag, std::min(sent, buffer_.bytes())};
  if (travels_as_one(*claim_.send)) {
    as_one_ = true;
    co_await Pending(receive_all(Request::Kind::receive));
    co_return;
  }
  // Partitions that do not fall on whole items of ours, or do not fit, need a copy.
  const bool direct = sent == 0 || (sent <= buffer_.bytes() && each % buffer_.type->size() == 0);
  std::vector<std::byte> copy(direct ? 0 : sent);
  co_await receive_partitions(direct ? nullptr : copy.data());
  if (!direct) unpack(std::span(copy).first(outcome.bytes), buffer_, 0);
  if (sent > buffer_.bytes()) {
    fail(MPI_ERR_TRUNCATE, "the partitioned send has {} bytes, but the receive holds {}", sent,
         buffer_.bytes());
  }
}

bool PartitionedReceive::arrived(int partition) const {
  check_partition(partition);
  const std::size_t own = partition_bytes();
  if (own == 0 || active->complete()) return true;
  const Endpoint::Guard guard(communicator_.endpoint().lock());
  if (posted_.empty()) return all_arrived_;
  // What the sender's partitions do not cover is there only when the round ends.
  const std::size_t each = claim_.send->partition_bytes;
  const std::size_t last = ((partition + 1) * own - 1) / each;
  return last < posted_.size() &&
         std::all_of(&posted_[partition * own / each], &posted_[last] + 1,
                     [](const Pending& receive) { return receive.complete(); });
}

}  // namespace mpix::core
