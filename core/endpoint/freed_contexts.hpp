// Remembers the contexts of communicators that an endpoint has freed, so that late messages in
// them can be dropped.
#pragma once

#include <array>
#include <memory>

#include "core/context.hpp"

namespace mpix::core {

// A direct-mapped cache: it forgets old contexts, but never holds one that is in use.
class FreedContexts {
 public:
  void add(Context first) {
    if (!table_) table_ = std::make_unique<Table>();
    (*table_)[slot_of(first)] = mark_of(first);
  }
  bool contains(Context context) const {
    return table_ && (*table_)[slot_of(context)] == mark_of(context);
  }

 private:
  static constexpr int bits = 9;
  using Table = std::array<std::uint64_t, 1 << bits>;

  static std::uint64_t mark_of(Context context) {
    return static_cast<std::uint64_t>(context) / context_kinds + 1;
  }
  static std::size_t slot_of(Context context) {
    return mark_of(context) * 0x9e3779b97f4a7c15 >> (64 - bits);
  }

  std::unique_ptr<Table> table_;
};

}  // namespace mpix::core
