// What one rank says about its call of a collective, and whether all ranks' statements agree.
#pragma once

#include <array>
#include <span>

#include "core/collectives/operation.hpp"
#include "core/error.hpp"

namespace mpix::core {

class Communicator;

enum class Form : std::uint8_t {
  blocking,
  nonblocking,
  persistent,
  constructor,
  nonblocking_constructor
};

struct Statement {
  struct Fixed {
    std::array<char, 40> call{};
    Collective kind{};
    Form form{};
    Variant variant{};
    bool commutative = true;
    int error_class = MPI_SUCCESS;  // of arguments that are wrong in themselves
    int root = 0;
    MPI_Op op = 0;  // 0 for none, and MPI_OP_NULL for a user's, whose handles differ
  };

  Statement(const Communicator& communicator, const Operation& operation, Form form);
  explicit Statement(std::span<const std::byte> encoded);

  std::vector<std::byte> encode() const;
  static std::size_t most_bytes(int peers);

  Fixed fixed;
  // The bytes that it sends to each peer and expects from each, or one number for all of them.
  std::vector<std::uint64_t> gives;
  std::vector<std::uint64_t> takes;
};

// `second` is empty unless they are the two groups of an intercommunicator.
std::optional<Error> find_disagreement(const std::vector<Statement>& first,
                                       const std::vector<Statement>& second);

}  // namespace mpix::core
