// The questions about a silent peer, and the warning for one that is given up.
#include "net/silence.hpp"

#include "net/log.hpp"

namespace mpix::net {
namespace {

// A peer that has been heard would have said goodbye, so it is more likely to be slow.
constexpr Time first_contact_patience{25};
constexpr Time later_patience{500};

}  // namespace

bool Inquiry::finds_closed(const Asker& asker, Address peer, Time waited, bool has_heard) {
  if (question_) {
    const Presence::Answer answer = question_->load();
    if (answer == Presence::Answer::awaited) return false;
    question_.reset();
    if (answer == Presence::Answer::closed) return true;
  }
  if (waited < waited_at_question_) waited_at_question_ = {};
  const Time patience = has_heard ? later_patience : first_contact_patience;
  if (asker.presence == nullptr || waited < std::max(patience, 2 * waited_at_question_))
    return false;
  Card own;
  own.address = asker.address;
  asker.port.describe(own);
  try {
    question_ = asker.presence->ask(own, peer);
    waited_at_question_ = waited;
  } catch (const std::bad_alloc&) {
    // The next call asks again.
  }
  return false;
}

void warn_of_dropped_packets(Address own, std::uint64_t count, const std::string& reason) {
  if (count == 0) return;
  warn(fmt::format(
      "process {} drops {} unacknowledged packet{}, so messages whose sends have completed may be "
      "lost: {}",
      static_cast<int>(process_of(own)), count, count == 1 ? "" : "s", reason));
}

}  // namespace mpix::net
