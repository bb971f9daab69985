// Hashes posted receives, and searches them when there are wildcards.
#include "core/endpoint/matching.hpp"

namespace mpix::core {
namespace {

// Searching this far costs less than hashing does.
constexpr int most_passed = 8;

}  // namespace

void PostedReceives::file_line() {
  while (line_ != nullptr) {
    table_.make_room();
    Posted& receive = leave_line(line_);
    receive.order = ++filed_;
    wildcards_ += receive.key.has_wildcard() ? 1 : 0;
    table_.push(receive);
  }
}

Posted* PostedReceives::search(Key message) {
  if (table_.empty()) {
    Filed** link = &line_;
    for (int passed = 0; passed < most_passed; ++passed, link = &(*link)->next) {
      if (*link == nullptr) return nullptr;
      if (matches((*link)->key, message)) return &leave_line(*link);
    }
  }
  file_line();
  if (wildcards_ == 0) return take_if(message, [](const Posted&) { return true; });
  const auto order = [](KeyTable::Place place) { return static_cast<Posted*>(*place)->order; };
  KeyTable::Place oldest = nullptr;
  for (const int source : {message.source(), MPI_ANY_SOURCE}) {
    for (const int tag : {message.tag(), MPI_ANY_TAG}) {
      const auto place = table_.find({message.context, source, tag});
      if (*place != nullptr && (oldest == nullptr || order(place) < order(oldest))) oldest = place;
    }
  }
  if (oldest == nullptr) return nullptr;
  auto& receive = static_cast<Posted&>(table_.pop(oldest));
  wildcards_ -= receive.key.has_wildcard() ? 1 : 0;
  return &receive;
}

std::vector<Filed*> PostedReceives::all() {
  file_line();
  return table_.items();
}

bool PostedReceives::remove(Posted& receive) {
  file_line();
  if (!table_.remove(receive)) return false;
  wildcards_ -= receive.key.has_wildcard() ? 1 : 0;
  return true;
}

}  // namespace mpix::core
