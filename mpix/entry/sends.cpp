// Sends in every mode and form, and the buffer of buffered ones.
#include <limits>

#include "core/messages/plans.hpp"
#include "core/messages/quick.hpp"
#include "mpix/entry/message_checks.hpp"

namespace mpix::entry {
namespace {

using core::checked_buffer;
using core::SendMode;

template <SendMode mode>
void send(const void* buffer, MPI_Count count, MPI_Datatype type, int rank, int tag,
          Communicator& communicator) {
  const core::Region from = checked_buffer(buffer, count, type);
  const core::Partner to = destination(communicator, rank, tag);
  if constexpr (mode == SendMode::buffered) {
    core::own_send_buffer().send(communicator, from, to);
  } else {
    core::send(communicator, from, to, mode == SendMode::synchronous);
  }
}

template <SendMode mode, bool persistent = false>
void request_send(const void* buffer, MPI_Count count, MPI_Datatype type, int rank, int tag,
                  Communicator& communicator, MPI_Request* request) {
  const core::Half half{checked_buffer(buffer, count, type), destination(communicator, rank, tag)};
  MPI_Request& result = required(request, "request");
  if constexpr (persistent) {
    result = plan_message(communicator, half, core::start_send_in<mode>).handle();
  } else {
    result = core::start_send_in<mode>(communicator, half.region, half.partner).handle();
  }
}

template <bool tiny>
struct QuickSend {
  [[gnu::always_inline]] static bool run(auto... arguments) {
    return core::quick::send<tiny>(arguments...);
  }
};
template <auto body>
using WithQuickSends =
    BaseFirst<MessageOfBase,
              Shortcut<QuickSend<true>, Shortcut<QuickSend<false>, OnCommunicator<body>>>>;

// The process's buffer serves the base's communicators too, so the base gets it as well. It comes
// second, since bases differ in the class with which they refuse a second buffer.
int attach_buffer(Forward base, void* buffer, MPI_Count bytes) {
  const bool for_process = core::binding.send_buffer == nullptr;
#if MPI_VERSION > 4 || MPI_SUBVERSION >= 1
  // The copies lie on the heap in any case, so this only lifts their bound.
  if (buffer == MPI_BUFFER_AUTOMATIC) bytes = std::numeric_limits<MPI_Count>::max();
#endif
  if (bytes < 0) core::fail(MPI_ERR_ARG, "the size is {}", bytes);
  if (!for_process && (bytes < MPI_BSEND_OVERHEAD || buffer == nullptr)) {
    core::fail(MPI_ERR_BUFFER, "the buffer must hold at least MPI_BSEND_OVERHEAD bytes");
  }
  core::SendBuffer& own = core::own_send_buffer();
  own.attach({static_cast<std::byte*>(buffer), static_cast<std::size_t>(bytes)});
  const int code = for_process ? base() : MPI_SUCCESS;
  if (code != MPI_SUCCESS) own.detach();
  return code;
}

template <class Count>
int detach_buffer(Forward base, void* address, Count* bytes) {
  required(static_cast<void**>(address), "buffer_addr");
  required(bytes, "size");
  const auto memory = core::own_send_buffer().detach();
  if (core::binding.send_buffer == nullptr) return base();
  *static_cast<void**>(address) = memory.data();
  *bytes = std::in_range<Count>(memory.size()) ? static_cast<Count>(memory.size()) : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

}  // namespace

MPIX_ENTRY_WITH_LARGE(Send, 6, WithQuickSends<send<SendMode::standard>>)
MPIX_ENTRY_WITH_LARGE(Rsend, 6, WithQuickSends<send<SendMode::standard>>)
MPIX_ENTRY_WITH_LARGE(Ssend, 6, OnCommunicator<send<SendMode::synchronous>>)
MPIX_ENTRY_WITH_LARGE(Bsend, 6, OnCommunicator<send<SendMode::buffered>>)
MPIX_ENTRY_WITH_LARGE(Isend, 7, WithQuickSends<request_send<SendMode::standard>>)
MPIX_ENTRY_WITH_LARGE(Irsend, 7, WithQuickSends<request_send<SendMode::standard>>)
MPIX_ENTRY_WITH_LARGE(Issend, 7, OnCommunicator<request_send<SendMode::synchronous>>)
MPIX_ENTRY_WITH_LARGE(Ibsend, 7, OnCommunicator<request_send<SendMode::buffered>>)
MPIX_ENTRY_WITH_LARGE(Send_init, 7, OnCommunicator<request_send<SendMode::standard, true>>)
MPIX_ENTRY_WITH_LARGE(Rsend_init, 7, OnCommunicator<request_send<SendMode::standard, true>>)
MPIX_ENTRY_WITH_LARGE(Ssend_init, 7, OnCommunicator<request_send<SendMode::synchronous, true>>)
MPIX_ENTRY_WITH_LARGE(Bsend_init, 7, OnCommunicator<request_send<SendMode::buffered, true>>)
MPIX_ENTRY_WITH_LARGE(Buffer_attach, 2, Custom<attach_buffer>)
MPIX_ENTRY(Buffer_detach, 2, Custom<detach_buffer<int>>)
MPIX_ENTRY(Buffer_detach_c, 2, Custom<detach_buffer<MPI_Count>>)

}  // namespace mpix::entry
