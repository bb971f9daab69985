// The wording of the reports' lines.
#include "core/diagnosis/inventory.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace mpix::core {
namespace {

constexpr std::size_t most_listed = 8;

// What follows "a message": its direction and peer, and whose it is.
std::string describe_traffic(const char* direction, int rank, Key key) {
  switch (kind_of(key.context)) {
    case ContextKind::user:
      return fmt::format("{} {}", direction, describe_partner(rank, key.tag()));
    case ContextKind::partitioned:
      return fmt::format("{} {} (partitioned)", direction, describe_partner(rank, key.tag()));
    default: return fmt::format("{} rank {} (part of a collective)", direction, rank);
  }
}

int destination_of(const Request& send) {
  const Peer* peer = send.endpoint->sender().destination_of(send);
  return peer != nullptr ? communicator_of(send).peers().rank_at(peer->contact->address)
                         : MPI_UNDEFINED;
}

std::string describe_operation(const Request& request) {
  switch (request.kind) {
    case Request::Kind::send:
      // One that went at once has noted nothing of its message.
      if (request.complete()) return "a send";
      return fmt::format("a send of {} bytes {}", request.region.bytes,
                         describe_traffic("to", destination_of(request), request.key));
    case Request::Kind::receive:
      if (request.outcome.source == MPI_PROC_NULL) return "a receive from MPI_PROC_NULL";
      return "a receive " + describe_traffic("from", request.key.source(), request.key);
    case Request::Kind::message: return "a message that a matched probe took";
    case Request::Kind::one_sided: return "a one-sided operation";
    case Request::Kind::compound: return "a buffered send, a flush or MPI_Isendrecv";
    default: return "a nonblocking collective or partitioned operation";
  }
}

std::string describe(const UnexpectedMessage& message,
                     const std::vector<const Communicator*>& all) {
  const auto carried_it = [&](const Communicator* communicator) {
    return for_checks(communicator->context(kind_of(message.key.context))) ==
           for_checks(message.key.context);
  };
  const auto found = std::find_if(all.begin(), all.end(), carried_it);
  const auto rts = rts_in(message);
  return fmt::format(
      "{} bytes {} on {}", rts ? rts->bytes : message.bytes,
      describe_traffic("from", message.key.source(), message.key),
      found != all.end() ? describe(**found) : "a communicator that it does not hold");
}

void count_the_rest(std::size_t all, const std::string& prefix, Lines& lines) {
  if (all > most_listed) lines.push_back(fmt::format("{}{} more", prefix, all - most_listed));
}

}  // namespace

std::string describe_ranks(const std::vector<int>& ranks) {
  std::string words = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    words += fmt::format("{}{}", first > 0 ? ", " : "", ranks[first]);
    if (last > first) words += fmt::format("-{}", ranks[last]);
  }
  return words;
}

std::string describe_partner(int rank, int tag) {
  return fmt::format("{} with {}",
                     rank == MPI_ANY_SOURCE ? "any rank" : fmt::format("rank {}", rank),
                     tag == MPI_ANY_TAG ? "any tag" : fmt::format("tag {}", tag));
}

std::vector<const Communicator*> communicators_of(const Endpoint& endpoint) {
  std::vector<const Communicator*> all;
  for (const Client* client : endpoint.clients().all())
    all.push_back(static_cast<const Communicator*>(client));
  return all;
}

std::string describe(const Communicator& communicator) {
  if (communicator.labels.name) return fmt::format("\"{}\"", *communicator.labels.name);
  if (const auto name = predefined_name(communicator.handle()); !name.empty())
    return std::string(name);
  // Handles differ from rank to rank, whereas the context is the same on all.
  return fmt::format("communicator #{:x} of size {}",
                     static_cast<std::uint64_t>(communicator.context()) / context_stride,
                     communicator.size());
}

std::string describe(const Endpoint& endpoint) {
  const std::string number =
      fmt::format("endpoint {}", static_cast<std::uint32_t>(endpoint.card().address) - 1);
  const auto all = communicators_of(endpoint);
  if (all.empty()) return number + ", which was freed";
  return fmt::format("{}, rank {} of {}", number, all.front()->rank(), describe(*all.front()));
}

void list_requests(const std::vector<Request*>& requests, const std::string& prefix, Lines& lines) {
  for (const Request* request : std::span(requests).first(std::min(requests.size(), most_listed))) {
    lines.push_back(fmt::format("{}{} on {}{}", prefix, describe_operation(*request),
                                describe(communicator_of(*request)),
                                request->complete() ? ", done but never waited for" : ""));
  }
  count_the_rest(requests.size(), prefix, lines);
}

void list_unmatched(Endpoint& endpoint, const std::string& prefix, Lines& lines) {
  const auto communicators = communicators_of(endpoint);
  std::size_t count = 0;
  for (const UnexpectedMessage* message = endpoint.matcher().unexpected().oldest();
       message != nullptr; message = message->newer) {
    if (count++ < most_listed) lines.push_back(prefix + describe(*message, communicators));
  }
  count_the_rest(count, prefix, lines);
}

void warn_with_lines(std::string heading, const Lines& lines) {
  for (const std::string& line : lines) heading += "\n  " + line;
  warn(heading);
}

}  // namespace mpix::core
