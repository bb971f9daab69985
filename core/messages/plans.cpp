// Exchanges and persistent messages.
#include "core/messages/plans.hpp"

#include "core/communicator/binding.hpp"
#include "core/messages/tasks.hpp"

namespace mpix::core {
namespace {

class MessagePlan final : public Persistent {
 public:
  MessagePlan(Communicator& communicator, Half half, Starter starter)
      : communicator_(communicator),
        region_(half.region),
        partner_(half.partner),
        starter_(starter) {}

  Request& start() override { return starter_(communicator_, region_, partner_); }

 private:
  Communicator& communicator_;
  HeldRegion region_;
  Partner partner_;
  Starter starter_;
};

Task exchange_task(Communicator& communicator, Half out, Half in, bool replace, Outcome& outcome) {
  std::unique_ptr<std::byte[]> copy;
  if (replace) {
    copy = packed_copy_of(out.region);
    out.region = bytes_at(copy.get(), out.region.bytes);
  }
  // The send goes first, since the partner is waiting for it.
  Pending send(try_send(communicator, out.region, out.partner));
  Pending receive(start_receive(communicator, in.region, in.partner));
  outcome = co_await receive;
  co_await send;
}

}  // namespace

SendBuffer& own_send_buffer() {
  return binding.send_buffer != nullptr ? *binding.send_buffer : SendBuffer::of_process();
}

SendBuffer& send_buffer_for(Communicator& communicator) {
  const Endpoint::Guard guard(communicator.endpoint().lock());
  SendBuffer* attached = communicator.send_buffer.get();
  return attached != nullptr && attached->attached() ? *attached : own_send_buffer();
}

void exchange(Communicator& communicator, Half out, Half in, bool replace, MPI_Status* status) {
  Request* receive = nullptr;
  {
    const Endpoint::Guard guard(communicator.endpoint().lock());
    if (send_at_once(communicator, out.region, out.partner))
      receive = &post_receive(communicator, in.region, in.partner);
  }
  if (receive != nullptr) {
    wait(*receive);
    return finish(*receive, status);
  }
  // Also a truncated receive has a status.
  struct Report {
    ~Report() { write_status(outcome, status); }
    MPI_Status* status;
    Outcome outcome;
  } report{status, {}};
  run(communicator, exchange_task(communicator, out, in, replace, report.outcome));
}

Request& start_exchange(Communicator& communicator, Half out, Half in, bool replace) {
  return launch(communicator, Request::Kind::compound, [&](Outcome& outcome) {
    return exchange_task(communicator, out, in, replace, outcome);
  });
}

Request& plan_message(Communicator& communicator, Half half, Starter starter) {
  return persistent_request(communicator,
                            std::make_unique<MessagePlan>(communicator, half, starter));
}

}  // namespace mpix::core
