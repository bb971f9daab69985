// What one rank says about its call of a collective, and whether all ranks' signatures agree.
#pragma once

#include <array>
#include <span>

#include "core/collectives/check.hpp"
#include "core/error.hpp"

namespace mpix::core {

struct CallSignature {
  struct Fixed {
    std::array<char, 40> call{};
    Collective kind{};
    Form form{};
    Variant variant{};
    bool commutative = true;
    int error_class = MPI_SUCCESS;  // of arguments that are wrong in themselves
    int root = 0;
    std::optional<Op> op;
  };

  CallSignature(const Communicator& communicator, const Operation& operation, Form form);
  explicit CallSignature(std::span<const std::byte> encoded);

  std::vector<std::byte> encode() const;
  static std::size_t most_bytes(int peers);

  Fixed fixed;
  // The bytes that it sends to each peer and expects from each, or one number for all of them.
  std::vector<std::uint64_t> gives;
  std::vector<std::uint64_t> takes;
};

// `second` is empty unless they are the two groups of an intercommunicator.
std::optional<Error> find_disagreement(const std::vector<CallSignature>& first,
                                       const std::vector<CallSignature>& second);

}  // namespace mpix::core
