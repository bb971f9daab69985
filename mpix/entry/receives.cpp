// Receives, exchanges and probes.
#include "core/diagnosis/stall.hpp"
#include "core/messages/plans.hpp"
#include "core/messages/quick.hpp"
#include "mpix/entry/message_checks.hpp"

namespace mpix::entry {
namespace {

using core::checked_buffer;
using core::Half;
using core::Request;

void receive(void* buffer, MPI_Count count, MPI_Datatype type, int rank, int tag,
             Communicator& communicator, MPI_Status* status) {
  core::receive(communicator, checked_buffer(buffer, count, type), origin(communicator, rank, tag),
                checked_status(status));
}

template <bool persistent>
void request_receive(void* buffer, MPI_Count count, MPI_Datatype type, int rank, int tag,
                     Communicator& communicator, MPI_Request* request) {
  const Half half{checked_buffer(buffer, count, type), origin(communicator, rank, tag)};
  MPI_Request& result = required(request, "request");
  if constexpr (persistent) {
    result = plan_message(communicator, half, core::start_receive).handle();
  } else {
    result = start_receive(communicator, half.region, half.partner).handle();
  }
}

struct QuickReceive {
  [[gnu::always_inline]] static bool run(auto... arguments) {
    return core::quick::receive(arguments...);
  }
};

// The last parameter of a call says whether it blocks.
void exchange_into(MPI_Status* status, Communicator& communicator, Half out, Half in,
                   bool replace) {
  exchange(communicator, out, in, replace, checked_status(status));
}
void exchange_into(MPI_Request* request, Communicator& communicator, Half out, Half in,
                   bool replace) {
  MPI_Request& result = required(request, "request");
  result = start_exchange(communicator, out, in, replace).handle();
}

template <class Result>
void send_receive(const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag,
                  void* in, MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag,
                  Communicator& communicator, Result* result) {
  exchange_into(result, communicator,
                {checked_buffer(out, out_count, out_type), destination(communicator, to, out_tag)},
                {checked_buffer(in, in_count, in_type), origin(communicator, from, in_tag)}, false);
}

template <class Result>
void replace(void* buffer, MPI_Count count, MPI_Datatype type, int to, int out_tag, int from,
             int in_tag, Communicator& communicator, Result* result) {
  const core::Region region = checked_buffer(buffer, count, type);
  exchange_into(result, communicator, {region, destination(communicator, to, out_tag)},
                {region, origin(communicator, from, in_tag)}, true);
}

// Blocks without a `flag`, and matches with a `message`.
void look(int rank, int tag, Communicator& communicator, int* flag, MPI_Message* message,
          MPI_Status* status) {
  const core::Partner from = origin(communicator, rank, tag);
  checked_status(status);
  Request* matched = nullptr;
  std::optional<core::Outcome> outcome;
  const auto found = [&] {
    outcome = core::probe(communicator, from, message != nullptr ? &matched : nullptr);
    return outcome.has_value();
  };
  if (flag == nullptr) {
    if (!found()) {
      const core::Probing probing(communicator, rank, tag);
      wait_until(communicator.endpoint(), found);
    }
  } else if (*flag = found() || (communicator.endpoint().progress() && found()); *flag == 0) {
    return after_fruitless_test(communicator.endpoint());
  }
  write_status(*outcome, status);
  if (message != nullptr)
    *message = matched != nullptr ? abi::Message::make(matched->index) : MPI_MESSAGE_NO_PROC;
}

void probe(int rank, int tag, Communicator& communicator, MPI_Status* status) {
  look(rank, tag, communicator, nullptr, nullptr, status);
}
void test_probe(int rank, int tag, Communicator& communicator, int* flag, MPI_Status* status) {
  look(rank, tag, communicator, &required(flag, "flag"), nullptr, status);
}
void match(int rank, int tag, Communicator& communicator, MPI_Message* message,
           MPI_Status* status) {
  look(rank, tag, communicator, nullptr, &required(message, "message"), status);
}
void test_match(int rank, int tag, Communicator& communicator, int* flag, MPI_Message* message,
                MPI_Status* status) {
  required(message, "message") = MPI_MESSAGE_NULL;
  look(rank, tag, communicator, &required(flag, "flag"), message, status);
}

template <class Result>
int receive_matched(Forward base, void* buffer, MPI_Count count, MPI_Datatype type,
                    MPI_Message* handle, Result* result) {
  if (!abi::Message::is_ours(required(handle, "message"))) return base();
  Request* message = core::find_request(abi::Request::make(abi::Message::index_of(*handle)));
  if (message == nullptr || message->kind != Request::Kind::message) {
    core::fail(MPI_ERR_REQUEST, "the message {:#x} has been received, or never existed",
               abi::number_of(*handle));
  }
  return guarded(base.call(), &communicator_of(*message), [&] {
    constexpr bool blocking = std::is_same_v<Result, MPI_Status>;
    if constexpr (blocking) {
      checked_status(result);
    } else {
      required(result, "request");
    }
    Request& request = start_matched_receive(*message, checked_buffer(buffer, count, type));
    *handle = MPI_MESSAGE_NULL;
    if constexpr (blocking) {
      wait(request);
      finish(request, result);
    } else {
      *result = request.handle();
    }
  });
}

}  // namespace

MPIX_ENTRY_WITH_LARGE(Recv, 7, BaseFirst<MessageOfBase, OnCommunicator<receive>>)
MPIX_ENTRY_WITH_LARGE(
    Irecv, 7,
    BaseFirst<MessageOfBase, Shortcut<QuickReceive, OnCommunicator<request_receive<false>>>>)
MPIX_ENTRY_WITH_LARGE(Recv_init, 7, OnCommunicator<request_receive<true>>)
MPIX_ENTRY_WITH_LARGE(Sendrecv, 12, OnCommunicator<send_receive<MPI_Status>>)
MPIX_ENTRY_WITH_LARGE(Isendrecv, 12, OnCommunicator<send_receive<MPI_Request>>)
MPIX_ENTRY_WITH_LARGE(Sendrecv_replace, 9, OnCommunicator<replace<MPI_Status>>)
MPIX_ENTRY_WITH_LARGE(Isendrecv_replace, 9, OnCommunicator<replace<MPI_Request>>)
MPIX_ENTRY(Probe, 4, OnCommunicator<probe>)
MPIX_ENTRY(Iprobe, 5, OnCommunicator<test_probe>)
MPIX_ENTRY(Mprobe, 5, OnCommunicator<match>)
MPIX_ENTRY(Improbe, 6, OnCommunicator<test_match>)
MPIX_ENTRY_WITH_LARGE(Mrecv, 5, Custom<receive_matched<MPI_Status>>)
MPIX_ENTRY_WITH_LARGE(Imrecv, 5, Custom<receive_matched<MPI_Request>>)

}  // namespace mpix::entry
