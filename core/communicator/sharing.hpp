// Lets a communicator's members in one process share an object, such as their table of ranks.
#pragma once

#include <functional>
#include <memory>
#include <typeindex>

#include "core/context.hpp"
#include "net/card.hpp"

namespace mpix::core {

std::shared_ptr<void> share_untyped(Context context, std::uint64_t part, std::type_index type,
                                    int claimants,
                                    const std::function<std::shared_ptr<void>()>& make);

// Each of `claimants` callers gets the one object of this type for this context, which the first
// of them makes. It is kept until all have come, even if the early ones are done with it. make()
// runs under a process-wide lock, and must not wait or share anything itself. `part` tells apart
// several objects of one type and context.
template <class Object, class Make>
std::shared_ptr<Object> share_in_process(Context context, int claimants, Make make,
                                         std::uint64_t part = 0) {
  return std::static_pointer_cast<Object>(
      share_untyped(context, part, typeid(Object), claimants, [&]() -> std::shared_ptr<void> {
        return std::const_pointer_cast<std::remove_const_t<Object>>(
            std::shared_ptr<Object>(make()));
      }));
}

// Groups with no rank in common may have one context, so the serial number of a member in this
// process joins the part.
inline std::uint64_t part_for(net::Address member, std::uint32_t number) {
  return static_cast<std::uint64_t>(member) << 32 | number;
}

// At finalize: drops what some claimant never came for.
void forget_shared_objects();

}  // namespace mpix::core
