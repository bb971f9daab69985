// Contexts, which set one communicator's traffic apart from all others'.
//
// A context is made unique by the process that creates it, so no agreement on free ids is needed.
// From the low end it holds a ContextKind, a bit for an intercommunicator's local part, a count,
// the process, and two flags.
#pragma once

#include <cstdint>

namespace mpix::core {

enum class Context : std::uint64_t {};

// Kinds of traffic on one communicator that must never match each other.
enum class ContextKind : std::uint8_t {
  user,
  collective,
  partitioned,
  construction,         // its tags count the constructors that all ranks call
  tagged_construction,  // its tags are those that users give to constructors
};

// A communicator has room for this many kinds, and its first context is a multiple of it.
inline constexpr std::uint64_t context_kinds = 8;
inline constexpr std::uint64_t context_stride = 2 * context_kinds;
inline constexpr int context_count_bits = 40;

constexpr Context operator+(Context context, std::uint64_t offset) {
  return Context{static_cast<std::uint64_t>(context) + offset};
}
constexpr Context context_after(Context first, int index) { return first + context_stride * index; }
constexpr ContextKind kind_of(Context context) {
  return static_cast<ContextKind>(static_cast<std::uint64_t>(context) % context_kinds);
}

// Marks a context that the members of a group each work out from the group, and so may use again.
inline constexpr std::uint64_t derived_context_bit = std::uint64_t{1} << 62;
constexpr bool is_derived(Context context) {
  return (static_cast<std::uint64_t>(context) & derived_context_bit) != 0;
}

// Sets the messages of MPIX_CHECK apart from those that it checks.
constexpr Context for_checks(Context context) {
  return Context{static_cast<std::uint64_t>(context) | std::uint64_t{1} << 63};
}

}  // namespace mpix::core
