// The commonest sends, receives and completions, as code without exceptions and nearly without
// calls.
//
// Each function either does all of its job, or changes nothing and returns false. Whatever is
// unusual, or wrong, is left to the general path, so nothing goes unchecked.
#pragma once

#include "core/communicator/binding.hpp"

namespace mpix::core::quick {

// Null unless the call names a communicator of ours, a built-in type, a buffer and no wildcard.
[[gnu::always_inline]] inline Communicator* usual(const void* buffer, MPI_Count count,
                                                  MPI_Datatype type, int tag, MPI_Comm handle,
                                                  std::size_t& bytes) {
  Communicator* communicator = resolve_quickly(handle);
  const Datatype* built_in = find_built_in_datatype(type);
  if (communicator == nullptr || built_in == nullptr || !std::in_range<int>(count) ||
      (static_cast<int>(count) | tag) < 0 || (buffer == nullptr && count != 0)) [[unlikely]] {
    return nullptr;
  }
  bytes = static_cast<std::size_t>(count) * built_in->size();
  return communicator;
}

// For a message that goes whole into a ring: into its cell if `tiny`, and otherwise by a call of
// memcpy. Without `request`, it is a blocking send.
template <bool tiny, class... Handle>
[[gnu::always_inline]] inline bool send(const void* buffer, MPI_Count count, MPI_Datatype type,
                                        int rank, int tag, MPI_Comm handle, Handle*... request) {
  std::size_t bytes = 0;
  Communicator* communicator = usual(buffer, count, type, tag, handle, bytes);
  if (communicator == nullptr ||
      bytes > (tiny ? net::local::Cell::room : net::local::Ring::max_payload) ||
      (... || (request == nullptr))) [[unlikely]]
    return false;
  Endpoint& endpoint = communicator->endpoint();
  const threads::BiasedEntry entry(endpoint.lock());
  if (!entry) [[unlikely]]
    return false;
  Peer* peer = communicator->recent_peer(rank);
  net::local::LocalLink* link = peer != nullptr ? peer->local : nullptr;
  if (link == nullptr || !peer->backlog.empty() ||
      !(tiny ? link->has_own_cell() : link->has_own_room(bytes)) ||
      (sizeof...(request) > 0 && !endpoint.requests().has_spare())) [[unlikely]] {
    return false;
  }
  ++peer->messages;
  peer->bytes += bytes;
  const auto* data = static_cast<const std::byte*>(buffer);
  const net::Envelope envelope =
      envelope_of({communicator->context(), communicator->rank(), tag}, PacketKind::eager);
  if constexpr (tiny) {
    // Nonblocking sends tend to come in bursts.
    link->send_in_own_cell(
        bytes, envelope,
        sizeof...(request) > 0, [&](std::byte * into) __attribute__((always_inline)) {
          copy_few_bytes(into, data, bytes);
        });
  } else {
    link->copier().copy(link->reserve(bytes), data, bytes);
    link->commit(envelope);
    if (bytes < threads::least_bulk_bytes) link->prefetch_next_payload(bytes);
  }
  ((*request = endpoint.requests()
                   .take_spare(Request::Kind::send, *communicator, Request::State::complete)
                   .handle()),
   ...);
  return true;
}

// For a receive that no message is waiting for.
[[gnu::always_inline]] inline Request* post(void* buffer, MPI_Count count, MPI_Datatype type,
                                            int rank, int tag, MPI_Comm handle) {
  std::size_t bytes = 0;
  Communicator* communicator = usual(buffer, count, type, tag, handle, bytes);
  if (communicator == nullptr ||
      static_cast<unsigned>(rank) >= static_cast<unsigned>(communicator->peer_count()))
      [[unlikely]] {
    return nullptr;
  }
  Endpoint& endpoint = communicator->endpoint();
  const threads::BiasedEntry entry(endpoint.lock());
  if (!entry || !endpoint.requests().has_spare() || !endpoint.matcher().can_post_plainly())
      [[unlikely]]
    return nullptr;
  Request& receive = endpoint.requests().take_spare(Request::Kind::receive, *communicator,
                                                    Request::State::pending);
  receive.key = {communicator->context(), rank, tag};
  receive.region.data = static_cast<std::byte*>(buffer);
  receive.region.bytes = bytes;
  endpoint.matcher().post_plainly(receive);
  return &receive;
}

[[gnu::always_inline]] inline bool receive(void* buffer, MPI_Count count, MPI_Datatype type,
                                           int rank, int tag, MPI_Comm handle,
                                           MPI_Request* request) {
  const Request* posted =
      request != nullptr ? post(buffer, count, type, rank, tag, handle) : nullptr;
  if (posted != nullptr) [[likely]]
    *request = posted->handle();
  return posted != nullptr;
}

// Ends the leading requests that are complete, without error and on one endpoint. Returns how many.
[[gnu::always_inline]] inline std::size_t finish(std::span<MPI_Request> handles,
                                                 MPI_Status* statuses) {
  const auto finishable = [](MPI_Request handle) __attribute__((always_inline)) {
    Request* request = request_slot(handle);
    return request != nullptr && request->complete() && !request->extras ? request : nullptr;
  };
  Request* request = handles.empty() ? nullptr : finishable(handles[0]);
  if (request == nullptr) return 0;
  Endpoint& endpoint = *request->endpoint;
  const threads::BiasedEntry entry(endpoint.lock());
  if (!entry) return 0;
  std::size_t done = 0;
  while (Clients::is_shared(*request->client)) {
    if (statuses != MPI_STATUSES_IGNORE) write_status(request->outcome, statuses + done);
    endpoint.requests().release_plainly(*request);
    handles[done] = MPI_REQUEST_NULL;
    if (++done == handles.size()) break;
    request = finishable(handles[done]);
    if (request == nullptr || request->endpoint != &endpoint) break;
  }
  return done;
}

// The same, and goes on for as long as a poll brings more.
[[gnu::always_inline]] inline std::size_t finish_all(std::span<MPI_Request> handles,
                                                     MPI_Status* statuses) {
  for (std::size_t done = 0;;) {
    done +=
        finish(handles.subspan(done), statuses != MPI_STATUSES_IGNORE ? statuses + done : statuses);
    const Request* next = done < handles.size() ? find_request(handles[done]) : nullptr;
    if (next == nullptr || next->complete() || !next->endpoint->progress()) return done;
  }
}

}  // namespace mpix::core::quick
