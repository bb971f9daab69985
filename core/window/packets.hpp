// The packets of one-sided calls. An envelope holds the window's context and a Header.
//
// A target serves each origin's packets in order. Those marked as questions get one answer each,
// also in order, so an answer needs no name and proves that all before its question are done.
#pragma once

#include <bit>

#include "core/endpoint/packets.hpp"
#include "core/window/access.hpp"

namespace mpix::core::rma {

enum class Kind : std::uint8_t {
  // First comes one for each Verb, whose payload is an Access. Those that fetch or check are
  // questions, and so are those with `flag` set.
  first_verb = static_cast<std::uint8_t>(PacketKind::first_free),
  flush = first_verb + static_cast<std::uint8_t>(Verb::check) + 1,  // a question
  lock,  // a question that is answered when the lock is granted; `flag` is set for an exclusive one
  unlock,      // a question
  key_wanted,  // asks for a `key`, if the window is registered
  wake,        // a lock has been released for which the receiver is a sleeper
  answer,      // with the fetched data
  refusal,     // with a ByteRange that the window lacks; `flag` is set if it stands for an answer
  queued,      // with the Holder of a lock that was not free
  key,         // with the net::WindowKey
  end
};

constexpr Kind kind_of(Verb verb) {
  return static_cast<Kind>(static_cast<int>(Kind::first_verb) + static_cast<int>(verb));
}
constexpr Verb verb_of(Kind kind) {
  return static_cast<Verb>(static_cast<int>(kind) - static_cast<int>(Kind::first_verb));
}
constexpr bool is_question(Kind kind, bool flag) {
  if (kind >= Kind::flush) return kind <= Kind::unlock;
  return flag || fetches(verb_of(kind)) || verb_of(kind) == Verb::check;
}

struct Header {
  std::int32_t source = 0;  // the sender's rank in the window
  std::uint8_t flag = 0;
  std::uint8_t segments = 0;
  Action action{};
  Number number{};
};

inline net::Envelope envelope_of(Context window, Kind kind, Header header) {
  return {static_cast<std::uint64_t>(window), std::bit_cast<std::uint64_t>(header),
          static_cast<std::uint8_t>(kind)};
}

}  // namespace mpix::core::rma
