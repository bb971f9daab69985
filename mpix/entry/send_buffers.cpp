// The buffers for buffered sends: that of the process or rank, and those of communicators.
#include <limits>
#include <utility>

#include "core/messages/plans.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {
namespace {

using core::SendBuffer;

// The process's buffer serves the base's communicators too, so the base gets those calls as well.
bool buffer_is_of_process() { return core::binding.send_buffer == nullptr; }

std::span<std::byte> checked_memory(void* buffer, MPI_Count bytes, bool base_checks) {
#if MPIX_MPI_VERSION >= 41
  // The copies lie on the heap in any case, so this only lifts their bound.
  if (buffer == MPI_BUFFER_AUTOMATIC) bytes = std::numeric_limits<MPI_Count>::max();
#endif
  if (bytes < 0) core::fail(MPI_ERR_ARG, "the size is {}", bytes);
  if (!base_checks && (bytes < MPI_BSEND_OVERHEAD || buffer == nullptr))
    core::fail(MPI_ERR_BUFFER, "the buffer must hold at least MPI_BSEND_OVERHEAD bytes");
  return {static_cast<std::byte*>(buffer), static_cast<std::size_t>(bytes)};
}

template <class Count>
void detach_from(SendBuffer& buffer, void* address, Count* bytes) {
  void*& start = required(static_cast<void**>(address), "buffer_addr");
  Count& size = required(bytes, "size");
  const auto memory = buffer.detach();
  start = memory.data();
  size = std::in_range<Count>(memory.size()) ? static_cast<Count>(memory.size())
                                             : Count{MPI_UNDEFINED};
}

// The base comes second, since bases differ in the class with which they refuse a second buffer.
int attach_own_buffer(Forward base, void* buffer, MPI_Count bytes) {
  SendBuffer& own = core::own_send_buffer();
  own.attach(checked_memory(buffer, bytes, buffer_is_of_process()));
  const int code = buffer_is_of_process() ? base() : MPI_SUCCESS;
  if (code != MPI_SUCCESS) own.detach();
  return code;
}

template <class Count>
int detach_own_buffer(Forward base, void* address, Count* bytes) {
  detach_from(core::own_send_buffer(), address, bytes);
  return buffer_is_of_process() ? base() : MPI_SUCCESS;
}

int flush_own_buffer(Forward base) {
  core::own_send_buffer().flush();
  return buffer_is_of_process() ? base() : MPI_SUCCESS;
}

// With no message to wait for, the request is a completed one on `communicator`.
MPI_Request start_flush(SendBuffer& buffer, Communicator& communicator) {
  const core::Request* started = buffer.start_flush(MPI_REQUEST_NULL);
  return (started != nullptr ? *started : completed_request(communicator)).handle();
}

int start_own_flush(Forward base, MPI_Request* request) {
  MPI_Request& result = required(request, "request");
  if (!buffer_is_of_process()) {
    result = start_flush(core::own_send_buffer(), *core::binding.self);
    return MPI_SUCCESS;
  }
  if (const int code = base(); code != MPI_SUCCESS) return code;
  if (const core::Request* both = core::own_send_buffer().start_flush(result))
    result = both->handle();
  return MPI_SUCCESS;
}

SendBuffer& buffer_of(Communicator& communicator) {
  const core::Endpoint::Guard guard(communicator.endpoint().lock());
  if (!communicator.send_buffer) communicator.send_buffer = std::make_shared<SendBuffer>();
  return *communicator.send_buffer;
}

void attach_buffer(Communicator& communicator, void* buffer, MPI_Count bytes) {
  buffer_of(communicator).attach(checked_memory(buffer, bytes, false));
}

template <class Count>
void detach_buffer(Communicator& communicator, void* address, Count* bytes) {
  detach_from(buffer_of(communicator), address, bytes);
}

void flush_buffer(Communicator& communicator) { buffer_of(communicator).flush(); }

void start_buffer_flush(Communicator& communicator, MPI_Request* request) {
  MPI_Request& result = required(request, "request");
  result = start_flush(buffer_of(communicator), communicator);
}

}  // namespace

MPIX_ENTRY_WITH_LARGE(Buffer_attach, 2, Custom<attach_own_buffer>)
MPIX_ENTRY(Buffer_detach, 2, Custom<detach_own_buffer<int>>)
MPIX_ENTRY(Buffer_detach_c, 2, Custom<detach_own_buffer<MPI_Count>>)
MPIX_ENTRY(Buffer_flush, 0, Custom<flush_own_buffer>)
MPIX_ENTRY(Buffer_iflush, 1, Custom<start_own_flush>)
MPIX_ENTRY_WITH_LARGE(Comm_attach_buffer, 3, OnCommunicator<attach_buffer>)
MPIX_ENTRY(Comm_detach_buffer, 3, OnCommunicator<detach_buffer<int>>)
MPIX_ENTRY(Comm_detach_buffer_c, 3, OnCommunicator<detach_buffer<MPI_Count>>)
MPIX_ENTRY(Comm_flush_buffer, 1, OnCommunicator<flush_buffer>)
MPIX_ENTRY(Comm_iflush_buffer, 2, OnCommunicator<start_buffer_flush>)

}  // namespace mpix::entry
