// Under MPIX_CHECK, the ranks of a collective compare their arguments before any data moves.
// This is the hook; core/diagnosis/collective_check.cpp does the comparing.
#pragma once

#include <memory>

#include "core/collectives/operation.hpp"
#include "core/communicator/communicator.hpp"
#include "core/messages/tasks.hpp"
#include "core/runtime.hpp"

namespace mpix::core {

enum class Form : std::uint8_t {
  blocking,
  nonblocking,
  persistent,
  constructor,
  nonblocking_constructor
};

// A check takes its place in the communicator's order when it is made. For as long as that of a
// blocking call lives, another thread's blocking call on the communicator throws.
class CollectiveCheck {
 public:
  using Pointer = std::unique_ptr<CollectiveCheck>;
  // `error_class` tells of arguments that are wrong in themselves.
  static inline Pointer (*make)(Communicator&, const Operation&, Form, int error_class) = nullptr;

  // Null unless MPIX_CHECK is on.
  static Pointer of(Communicator& communicator, const Operation& operation, Form form) {
    if (!checking) [[likely]]
      return nullptr;
    return make(communicator, operation, form, MPI_SUCCESS);
  }

  // For the blocking form, or a blocking constructor: returns once all ranks have agreed.
  [[nodiscard]] static Pointer pass(Communicator& communicator, const Operation& operation = {},
                                    Form form = Form::constructor) {
    if (form == Form::constructor) ++communicator.counts.constructors;
    Pointer check = of(communicator, operation, form);
    if (check) [[unlikely]]
      run(communicator, check->agree());
    return check;
  }

  virtual ~CollectiveCheck() = default;

  // The same on all ranks, even after calls on which they disagreed.
  virtual int number() const = 0;
  // Ends when all ranks have come here. If they disagree, it throws the same error on all.
  virtual Task agree() const = 0;
};

}  // namespace mpix::core
