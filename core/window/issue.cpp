// Checks where an operation falls in its target's window, and carries it out or sends it.
#include "core/messages/tasks.hpp"
#include "core/window/window.hpp"
#include "threads/bulk_copy.hpp"

namespace mpix::core {
namespace {

using namespace rma;

// No accumulate holds its target's lock for more bytes than this at a time.
constexpr std::size_t most_under_lock = 64 * 1024;
constexpr std::size_t staged_bytes = 4096;

// From the first byte of the target's data to its last, counted from the window's base.
std::optional<ByteRange> hull_of(const OneSidedOperation& operation, std::int64_t origin) {
  const Datatype& type = *operation.target.type;
  std::int64_t reach = 0;
  std::int64_t first = 0;
  if (__builtin_mul_overflow(operation.target.count - 1, type.extent(), &reach) ||
      __builtin_add_overflow(origin, type.true_lower_bound() + std::min<std::int64_t>(reach, 0),
                             &first)) {
    return {};
  }
  return ByteRange{static_cast<std::uint64_t>(first),
                   static_cast<std::uint64_t>(std::abs(reach)) + type.true_extent()};
}

std::optional<ByteRange> find_outside(const OneSidedOperation& operation, const Exposure& target) {
  for (Segmenter segmenter(operation); !segmenter.done();) {
    const Access access(Verb::check, operation.update,
                        segmenter.next(Segmenter::most_room).segments, nullptr);
    if (const auto outside = access.find_outside(target)) return outside;
  }
  return {};
}

void accumulate_directly(const OneSidedOperation& operation, const Exposure& target) {
  const Update& update = operation.update;
  const bool has_operand = update.action() != Action::no_op;
  const bool in_place = operation.operand.contiguous() && operation.result.contiguous();
  std::array<std::byte, staged_bytes> operands;
  std::array<std::byte, staged_bytes> results;
  for (Segmenter segmenter(operation); !segmenter.done();) {
    const auto batch = segmenter.next(in_place ? most_under_lock + sizeof(Segment) : staged_bytes);
    const std::byte* operand = nullptr;
    if (has_operand)
      operand = in_place ? operation.operand.data() + batch.position : operands.data();
    std::byte* result = nullptr;
    if (fetches(operation.verb))
      result = in_place ? operation.result.data() + batch.position : results.data();

    if (!in_place)
      pack(operation.operand, batch.position,
           std::span(operands).first(update.operand_bytes(batch.bytes)));
    Access(operation.verb, update, batch.segments, operand).apply(target, result);
    if (!in_place && result != nullptr)
      unpack({result, batch.bytes}, operation.result, batch.position);
  }
}

void move(const Buffer& from, const Buffer& into, std::size_t bytes) {
  if (!from.contiguous() || !into.contiguous()) return copy(from, into, 0, bytes);
  threads::bulk_copy(into.data(), from.data(), bytes);
}

void carry_out(const OneSidedOperation& operation, const Exposure& target) {
  if (is_atomic(operation.verb)) return accumulate_directly(operation, target);
  const Buffer memory{target.at(operation.offset), operation.target.count, operation.target.type};
  operation.verb == Verb::put ? move(operation.operand, memory, operation.bytes)
                              : move(memory, operation.result, operation.bytes);
}

}  // namespace

Error Window::range_error(int rank, ByteRange range) const {
  if (table_->flavor() == Flavor::dynamic) {
    return {MPI_ERR_RMA_RANGE,
            fmt::format("rank {} has not attached all of the {} bytes at displacement {:#x}", rank,
                        range.bytes, range.offset)};
  }
  return {MPI_ERR_RMA_RANGE,
          fmt::format("{} bytes from byte {} lie outside the window of rank {}, whose size is {}",
                      range.bytes, static_cast<std::int64_t>(range.offset), rank,
                      table_->shape(rank).size)};
}

void Window::locate(OneSidedOperation& operation, const Exposure* target) const {
  const Shape& shape = table_->shape(operation.rank);
  std::int64_t origin = 0;
  const bool overflows = __builtin_mul_overflow(operation.displacement, shape.unit, &origin);
  operation.offset = origin;
  const auto hull = overflows ? std::nullopt : hull_of(operation, origin);
  if (table_->flavor() == Flavor::dynamic && hull) {
    if (target == nullptr || target->covers(*hull)) return;
    if (const auto outside = find_outside(operation, *target))
      throw range_error(operation.rank, *outside);
    return;
  }
  if (hull && hull->lies_within(shape.size)) return;
  // The base may count empty blocks among a type's true bounds.
  Exposure bounds;
  bounds.size = shape.size;
  const auto outside =
      hull ? find_outside(operation, bounds) : ByteRange{operation.offset, operation.bytes};
  if (!outside) return;
  fail(MPI_ERR_RMA_RANGE, "at displacement {} in units of {}, {}", operation.displacement,
       shape.unit, std::string(range_error(operation.rank, *outside).what()));
}

bool Window::send_small(Verb verb, const Update& update, const void* operand, void* result,
                        int rank, std::int64_t displacement, std::size_t bytes) {
  if (static_cast<unsigned>(rank) >= static_cast<unsigned>(communicator_.peer_count()) ||
      table_->direct(rank) != nullptr)
    return false;
  const Shape& shape = table_->shape(rank);
  ByteRange range{0, bytes};
  if (__builtin_mul_overflow(displacement, shape.unit, &range.offset) ||
      !range.lies_within(shape.size) || bytes == 0)
    return false;
  const Endpoint::Guard guard(communicator_.endpoint().lock());
  return (epochs_.state() == Epochs::State::fence ||
          origin_.grant(rank).load(std::memory_order_relaxed) >= Grant::shared) &&
         origin_.send_block(rank, verb, update, range,
                            bytes_at(operand, update.operand_bytes(bytes)),
                            bytes_at(result, bytes));
}

Request* Window::issue(OneSidedOperation operation, bool wants_request) {
  const Exposure* target = table_->direct(operation.rank);
  if (epochs_.open_target(operation.rank) == nullptr) epochs_.admit(operation.rank);
  if (operation.bytes != 0) locate(operation, target);
  if (target != nullptr || operation.bytes == 0) {
    if (operation.bytes != 0) carry_out(operation, *target);
    note_store();
    return wants_request ? &completed_request(communicator_) : nullptr;
  }
  Request* request =
      wants_request ? &task_request(communicator_, Request::Kind::one_sided) : nullptr;
  try {
    origin_.issue(operation, request);
  } catch (...) {
    if (request == nullptr) throw;
    const Endpoint::Guard guard(communicator_.endpoint().lock());
    communicator_.endpoint().requests().release(*request);
    throw;
  }
  return request;
}

}  // namespace mpix::core
