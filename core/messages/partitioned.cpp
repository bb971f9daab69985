// The rounds of partitioned requests.
#include "core/messages/partitioned.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace mpix::core {
namespace {

// The tags of the message that opens a round of small partitions.
constexpr int whole_tag = 0;
constexpr int split_tag = 1;

// A message of its own would cost a small partition more than its copy does.
bool has_small_partitions(const PartitionedNotice& send) {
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
  sends_.reserve(partitions);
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
  // What a failed round has left must end outside the lock.
  opening_ = {};
  sends_.clear();
  as_one_ = has_small_partitions(notice_);
  if (!as_one_) sends_.resize(partitions_);
  unready_.store(partitions_, std::memory_order_relaxed);
  Request& request = launch(communicator_, round());
  ++round_;
  return request;
}

Task PartitionedSend::round() {
  if (as_one_) {
    co_await until([this] { return unready_.load() < partitions_; }, WakeSource::event(this));
    split();
  }
  co_await until([this] { return unready_.load() == 0; }, WakeSource::event(this));
  co_await opening_;
  for (Pending& send : sends_) co_await send;
}

void PartitionedSend::split() {
  const Endpoint::Guard guard(communicator_.endpoint().lock());
  if (unready_.load(std::memory_order_relaxed) == 0) return;
  opening_ = send({}, split_tag);
  sends_.resize(partitions_);
  as_one_ = false;
  for (int partition = 0; partition < partitions_; ++partition) {
    if (marks_[partition] == round_) sends_[partition] = send_partition(partition);
  }
}

// All is under the lock, since the endpoint may go as soon as the round is over.
void PartitionedSend::ready(int partition) {
  check_partition(partition);
  Endpoint& endpoint = communicator_.endpoint();
  const Endpoint::Guard guard(endpoint.lock());
  if (marks_[partition] == round_) fail(MPI_ERR_ARG, "partition {} is ready already", partition);
  const int unready = unready_.load(std::memory_order_relaxed) - 1;
  const bool wakes = unready == 0 || (as_one_ && unready + 1 == partitions_);
  if (!as_one_) {
    sends_[partition] = send_partition(partition);
  } else if (unready == 0) {
    opening_ = send(buffer_, whole_tag);
  }
  marks_[partition] = round_;
  const auto event = WakeSource::event(this);
  unready_.store(unready, std::memory_order_release);
  if (wakes) endpoint.scheduler().wake(event);
}

// Under the lock.
Pending PartitionedSend::send(const Region& from, int tag) {
  const Partner to{partner_.rank, tag, ContextKind::user, notice_.context};
  if (send_at_once(communicator_, from, to)) return {};
  return Pending(start_pending_send(communicator_, from, to, false));
}

Pending PartitionedSend::send_partition(int partition) {
  const std::size_t items = buffer_.count / partitions_;
  return send(buffer_.slice(static_cast<std::ptrdiff_t>(partition * items), items), partition);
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
  all_arrived_ = false;
  return launch(communicator_, Request::Kind::collective,
                [&](Outcome& outcome) { return round(outcome); });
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
  if (!matched_) co_await matcher_->await_send(claim_);
  matched_ = true;
  const std::size_t each = claim_.send->partition_bytes;
  const std::size_t sent = each * claim_.send->partitions;
  outcome = {partner_.rank, partner_.tag, std::min(sent, buffer_.bytes())};
  if (has_small_partitions(*claim_.send)) {
    const Partner from{partner_.rank, MPI_ANY_TAG, ContextKind::user, claim_.send->context};
    Pending opening(start_receive(communicator_, buffer_, from));
    const Outcome opened = co_await opening;
    if (opened.tag != split_tag) co_return;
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
