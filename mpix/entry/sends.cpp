// Sends in every mode and form.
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
    send_buffer_for(communicator).send(communicator, from, to);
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

}  // namespace mpix::entry
