// Sends accesses and questions, and takes their answers.
#include "core/window/origin.hpp"

#include "core/constructors/agreement.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/window/window.hpp"

namespace mpix::core::rma {
namespace {

using namespace std::chrono_literals;
using Reason = WindowWait::Reason;

// A target holds its answers until they can leave, so an origin asks for only this much at a time.
constexpr std::size_t most_fetching_bytes = 256 * 1024;
constexpr std::size_t weight_of(std::size_t fetched) { return fetched + 128; }
// A target that is in an MPI call answers much sooner than this.
constexpr auto reminder_period = 10us;

}  // namespace

Origin::~Origin() {
  for (auto& entry : targets_) {
    for (const Fetch& fetch : entry.second.fetches) fetch.result.type->release();
  }
}

Origin::Target& Origin::look_up(int rank) {
  return *(recent_ = &targets_.try_emplace(rank, rank, communicator_.peer(rank)).first->second);
}

Origin::Target& Origin::find_target(int rank) {
  const Endpoint::Guard guard(endpoint_.lock());
  return target(rank);
}

void Origin::mark_busy(Target& target) {
  if (target.busy) return;
  busy_.push_back(&target);
  target.busy = true;
  any_busy_.store(true, std::memory_order_relaxed);
}

bool Origin::try_send(Target& target, const Outgoing& packet) {
  const Fetch* fetch = packet.fetch;
  mark_busy(target);
  if (fetch != nullptr && fetching_bytes_ > most_fetching_bytes) return false;
  Header header = packet.header;
  header.source = communicator_.rank();
  header.segments = static_cast<std::uint8_t>(packet.segments.size());
  const std::size_t data = packet.operand_bytes;
  const auto fill = [&](std::span<std::byte> payload) {
    if (data >= threads::least_bulk_bytes && target.peer.local != nullptr) {
      target.peer.stage(packet.operand, packet.position, payload.first(data));
    } else if (data != 0) {
      packet.operand.read(packet.position, payload.first(data));
    }
    copy_bytes(payload.data() + data, std::as_bytes(packet.segments).data(),
               packet.segments.size_bytes());
  };
  // The entry is made first, since nothing may fail once the packet has left.
  if (fetch != nullptr) target.fetches.emplace_back(*fetch).question = target.asked + 1;
  try {
    target.blocked = !target.peer.emit(envelope_of(communicator_.context(), packet.kind, header),
                                       data + packet.segments.size_bytes(), fill);
  } catch (const std::bad_alloc&) {
    if (fetch != nullptr) target.fetches.pop_back();
    throw;
  }
  const bool question = is_question(packet.kind, header.flag != 0);
  if (question || target.blocked) endpoint_.listeners().note_question();
  if (target.blocked) {
    if (fetch != nullptr) target.fetches.pop_back();
    return false;
  }
  if (fetch != nullptr) {
    fetch->result.type->retain();
    fetching_bytes_ += weight_of(fetch->bytes);
  }
  ++target.traffic;
  target.unconfirmed = !question;
  target.asked += question ? 1 : 0;
  return true;
}

bool Origin::send_block(int rank, Verb verb, const Update& update, ByteRange range,
                        const Buffer& operand, const Buffer& result) {
  Target& target = this->target(rank);
  const Segment segment{range.offset, 0, static_cast<std::uint32_t>(range.bytes), 1};
  const Fetch fetch{0, result, 0, range.bytes};
  // The first write since a completion asks for its own answer, as a flush often follows it.
  const bool asks = !target.unconfirmed && !target.owes();
  return target.peer.local != nullptr &&
         try_send(target, {kind_of(verb),
                           {.flag = asks, .action = update.action(), .number = update.number()},
                           {&segment, 1},
                           operand,
                           0,
                           operand.count,
                           fetches(verb) ? &fetch : nullptr});
}

void Origin::send_batches(Target& target, const OneSidedOperation& operation, Request* request) {
  const Update& update = operation.update;
  const bool checks = operation.verb == Verb::check;
  const bool fetching = fetches(operation.verb);
  std::size_t room = target.peer.link->max_payload();
  if (fetching)
    room = target.peer.local != nullptr ? Access::most_fetched_on_node : Access::most_fetched;
  // A long run is cut between cache lines.
  room = checks ? Segmenter::most_room
                : ((room - sizeof(Segment)) & -threads::cache_line) + sizeof(Segment);
  Outgoing packet{kind_of(operation.verb),
                  {.action = update.action(), .number = update.number()},
                  {},
                  operation.operand};
  for (Segmenter segmenter(operation); !segmenter.done();) {
    const Segmenter::Batch batch = segmenter.next(room);
    const Fetch fetch{0, operation.result, batch.position, batch.bytes, request, segmenter.done()};
    packet.segments = batch.segments;
    packet.position = batch.position;
    packet.operand_bytes = checks ? 0 : update.operand_bytes(batch.bytes);
    packet.fetch = fetching ? &fetch : nullptr;
    persist(target, [&] { return try_send(target, packet); });
  }
  if (fetching || request == nullptr) return;
  const Endpoint::Guard guard(endpoint_.lock());
  endpoint_.requests().complete(*request);
}

void Origin::issue(const OneSidedOperation& operation, Request* request) {
  Target& target = find_target(operation.rank);
  if (target.peer.link == nullptr) throw target.peer.loss();
  if (window_.table().flavor() != Flavor::dynamic) {
    if (target.peer.local == nullptr && issue_by_rdma(target, operation, request)) return;
  } else if (operation.update.action() != Action::no_op) {
    // Only its target knows what a dynamic window has attached. An operation that may take several
    // packets is checked there first, so that a bad one changes nothing.
    Segmenter trial(operation);
    trial.next(Access::most_fetched);
    if (!trial.done()) {
      OneSidedOperation check = operation;
      check.verb = Verb::check;
      send_batches(target, check, nullptr);
      complete(operation.rank, true);
    }
  }
  try {
    send_batches(target, operation, request);
  } catch (...) {
    // What was asked for must not arrive in a buffer that the user thinks is free again.
    std::ignore = local_error_of([&] { complete(operation.rank, false); });
    throw;
  }
}

void Origin::lock(int rank, bool exclusive) {
  Target& target = find_target(rank);
  Mark mark;
  persist(target, [&] {
    mark.question = target.asked + 1;
    if (!try_send(target, {Kind::lock, {.flag = exclusive}})) return false;
    target.lock_question = mark.question;
    return true;
  });
  await(target, mark, Reason::lock);
  const Endpoint::Guard guard(endpoint_.lock());
  target.holder.reset();
  if (target.peer.lost()) throw target.peer.loss();
}

void Origin::start_unlock(int rank) {
  if (uses_rdma()) complete(rank, true);
  Target& target = find_target(rank);
  persist(target, [&] { return try_send(target, {Kind::unlock}); });
}

Origin::Mark Origin::begin_completion(Target& target, bool at_target) {
  Mark mark;
  persist(target, [&] {
    if (at_target && target.unflushed &&
        start_transfer(target, Transfer::Type::flush, 0, {}, nullptr) == net::Started::retry)
      return false;
    if (at_target && target.unconfirmed && !try_send(target, {Kind::flush})) return false;
    mark = target.mark(at_target);
    return true;
  });
  return mark;
}

void Origin::await(Target& target, Mark mark, Reason reason) {
  const WindowWait wait(window_, reason, target.rank);
  wait_until(endpoint_, [&] {
    return target.answered.load(std::memory_order_acquire) >= mark.question &&
           target.transfers_ended.load(std::memory_order_acquire) >= mark.transfer;
  });
}

void Origin::end_completion(Target& target, Mark mark, bool at_target) {
  for (;; mark = begin_completion(target, at_target)) {
    await(target, mark, Reason::answer);
    const Endpoint::Guard guard(endpoint_.lock());
    if (target.repeats != mark.repeats) continue;
    if (target.error) throw Error(*std::exchange(target.error, std::nullopt));
    return;
  }
}

void Origin::complete(int rank, bool at_target) {
  Target& target = find_target(rank);
  end_completion(target, begin_completion(target, at_target), at_target);
}

void Origin::complete_busy(bool at_target) {
  std::vector<std::pair<Target*, Mark>> awaited;
  {
    const Endpoint::Guard guard(endpoint_.lock());
    awaited.reserve(busy_.size());
    for (Target* target : busy_) awaited.emplace_back(target, target->mark(at_target));
  }
  LocalError error;
  for (auto& entry : awaited)
    keep_first(error, [&] { entry.second = begin_completion(*entry.first, at_target); });
  for (auto& entry : awaited)
    keep_first(error, [&] { end_completion(*entry.first, entry.second, at_target); });
  const Endpoint::Guard guard(endpoint_.lock());
  std::erase_if(busy_, [](Target* target) {
    target->busy = target->owes() || target->unconfirmed || target->unflushed ||
                   !target->transfers.empty() || target->error;
    return !target->busy;
  });
  any_busy_.store(!busy_.empty(), std::memory_order_release);
  if (error) throw Error(*error);
}

void Origin::handle(Kind kind, Header header, const Packet& packet) {
  if ((recent_ == nullptr || recent_->rank != header.source) && !targets_.contains(header.source))
    return;
  Target& target = this->target(header.source);
  if (kind == Kind::answer) return take_answer(target, packet.payload, nullptr);
  if (kind == Kind::key) {
    target.key = packet.payload_as<net::WindowKey>().value_or(net::WindowKey{});
    return;
  }
  if (kind == Kind::queued) {
    target.holder = packet.payload_as<Holder>();
    return;
  }
  const Error error =
      window_.range_error(target.rank, packet.payload_as<ByteRange>().value_or(ByteRange{}));
  mark_busy(target);
  if (header.flag != 0) return take_answer(target, {}, &error);
  if (!target.error) target.error = error;
}

void Origin::take_answer(Target& target, std::span<const std::byte> data, const Error* error) {
  const std::uint64_t question = target.answered.load(std::memory_order_relaxed) + 1;
  if (question > target.asked) return;
  Request* request = nullptr;
  if (!target.fetches.empty() && target.fetches.front().question == question) {
    const Fetch& fetch = target.fetches.front();
    if (data.size() == fetch.bytes) Region(fetch.result).write(fetch.position, data);
    request = fetch.request;
    if (request != nullptr && error != nullptr)
      endpoint_.requests().set_error(*request, [&] { return *error; });
    if (request != nullptr && fetch.last) endpoint_.requests().complete(*request);
    fetch.result.type->release();
    fetching_bytes_ -= weight_of(fetch.bytes);
    target.fetches.pop_front();
  }
  if (error != nullptr && request == nullptr && !target.error) target.error = *error;
  ++target.traffic;
  target.answered.store(question, std::memory_order_release);
}

void Origin::lose(const Peer& peer) {
  for (Target* target : busy_) {
    if (&target->peer != &peer) continue;
    const Error error = peer.loss();
    while (target->answered.load(std::memory_order_relaxed) != target->asked)
      take_answer(*target, {}, &error);
    while (!target->transfers.empty() && target->transfers.front().failed)
      end_transfer(target->transfers.front(), &error);
    if ((target->unconfirmed || target->unflushed) && !target->error) target->error = error;
    target->unconfirmed = target->unflushed = target->blocked = false;
  }
}

// A target that has been silent for a whole period is probably not in an MPI call.
bool Origin::remind() {
  if (busy_.empty()) return false;
  bool owed = failed_transfers_ > 0 && !repeat_failed_transfers();
  const auto now = threads::Clock::now();
  if (now < next_reminder_) return true;
  next_reminder_ = now + reminder_period;
  for (Target* target : busy_) {
    if (!target->owes() || target->peer.contact->node != endpoint_.card().node) continue;
    const bool silent =
        std::exchange(target->traffic_at_reminder, target->traffic) == target->traffic;
    if (silent && !target->summoned) summon_progress(target->peer.contact->address);
    target->summoned = silent;
    owed |= !silent;
  }
  return owed;
}

}  // namespace mpix::core::rma
