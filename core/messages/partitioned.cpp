// The rounds of partitioned requests.
#include "core/messages/partitioned.hpp"

#include "core/runtime.hpp"

namespace mpix::core {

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
    : Partitioned(communicator, buffer, partitions, to), sends_(partitions), marked_(partitions) {
  notice_ = {runtime().new_contexts(), partition_bytes(), partitions};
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
  for (auto& marked : marked_) marked = false;
  unready_ = partitions_;
  return launch(communicator_, round());
}

Task PartitionedSend::round() {
  co_await until([this] { return unready_.load() == 0; }, WakeSource::event(this));
  for (Pending& send : sends_) co_await send;
}

void PartitionedSend::ready(int partition) {
  check_partition(partition);
  if (marked_[partition].exchange(true))
    fail(MPI_ERR_ARG, "partition {} is ready already", partition);
  const std::size_t items = buffer_.count / partitions_;
  const Buffer part = buffer_.slice(static_cast<std::ptrdiff_t>(partition * items), items);
  Endpoint& endpoint = communicator_.endpoint();
  try {
    sends_[partition] = Pending(try_send(
        communicator_, part, {partner_.rank, partition, ContextKind::user, notice_.context}));
  } catch (...) {
    marked_[partition] = false;
    throw;
  }
  // Under the lock, since the endpoint may go as soon as the round is over.
  const Endpoint::Guard guard(endpoint.lock());
  if (--unready_ == 0) endpoint.scheduler().wake(WakeSource::event(this));
}

PartitionedReceive::PartitionedReceive(Communicator& communicator, const Buffer& buffer,
                                       int partitions, Partner from)
    : Partitioned(communicator, buffer, partitions, from), missing_(partitions) {
  if (from.rank != MPI_PROC_NULL)
    matcher_ = PartitionedMatcher::enter(communicator, partner_, claim_);
}

void PartitionedReceive::on_free() {
  if (matcher_) matcher_->withdraw(claim_);
}

Request& PartitionedReceive::start() {
  for (auto& missing : missing_) missing = partition_bytes();
  return launch(communicator_, Request::Kind::collective,
                [&](Outcome& outcome) { return round(outcome); });
}

void PartitionedReceive::note_arrival(std::size_t offset, std::size_t bytes) {
  const std::size_t each = partition_bytes();
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t here = std::min(end - offset, each - offset % each);
    missing_[offset / each] -= here;
    offset += here;
  }
}

// With `copy`, the sender's partitions land there first.
Task PartitionedReceive::receive_partition(int partition, std::byte* copy) {
  const std::size_t each = claim_.send->partition_bytes;
  const std::size_t offset = std::min(partition * each, buffer_.bytes());
  const std::size_t bytes = std::min(each, buffer_.bytes() - offset);
  const std::size_t items = copy == nullptr && each > 0 ? each / buffer_.type->size() : 0;
  const Buffer into = copy != nullptr
                          ? bytes_at(copy + partition * each, each)
                          : buffer_.slice(static_cast<std::ptrdiff_t>(partition * items), items);
  Pending receive(start_receive(
      communicator_, into, {partner_.rank, partition, ContextKind::user, claim_.send->context}));
  co_await receive;
  if (copy != nullptr) unpack({into.origin, bytes}, buffer_, offset);
  note_arrival(offset, bytes);
}

Task PartitionedReceive::round(Outcome& outcome) {
  if (!matcher_) {
    outcome = from_nobody;
    co_return;
  }
  co_await matcher_->await_send(claim_);
  const std::size_t each = claim_.send->partition_bytes;
  const std::size_t sent = each * claim_.send->partitions;
  // Partitions that do not fall on whole items of ours, or do not fit, need a copy.
  const bool direct = sent == 0 || (sent <= buffer_.bytes() && each % buffer_.type->size() == 0);
  std::vector<std::byte> copy(direct ? 0 : sent);
  // A task for each, so that a partition counts as arrived whatever the order.
  std::vector<Pending> receives;
  receives.reserve(claim_.send->partitions);
  std::exception_ptr error;
  try {
    for (int i = 0; i < claim_.send->partitions; ++i)
      receives.emplace_back(
          launch(communicator_, receive_partition(i, direct ? nullptr : copy.data())));
  } catch (...) {
    error = std::current_exception();
  }
  for (Pending& receive : receives) co_await receive;
  if (error) std::rethrow_exception(error);

  outcome = {partner_.rank, partner_.tag, std::min(sent, buffer_.bytes())};
  if (sent > buffer_.bytes()) {
    fail(MPI_ERR_TRUNCATE, "the partitioned send has {} bytes, but the receive holds {}", sent,
         buffer_.bytes());
  }
}

bool PartitionedReceive::arrived(int partition) const {
  check_partition(partition);
  return missing_[partition] == 0 || active->complete();
}

}  // namespace mpix::core
