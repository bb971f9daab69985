// Under MPIX_CHECK, the ranks of a collective compare their arguments before any data moves.
#pragma once

#include <memory>

#include "core/communicator/communicator.hpp"
#include "core/diagnosis/checking.hpp"
#include "core/diagnosis/counts.hpp"
#include "core/diagnosis/statement.hpp"

namespace mpix::core {

// It takes its place in the communicator's order when it is made.
class CollectiveCheck {
 public:
  // Null unless MPIX_CHECK is on.
  static std::unique_ptr<CollectiveCheck> of(Communicator& communicator, const Operation& operation,
                                             Form form) {
    if (!checking) [[likely]]
      return nullptr;
    return std::make_unique<CollectiveCheck>(communicator, operation, form);
  }

  // For the blocking form, or a blocking constructor: returns once all ranks have agreed.
  [[nodiscard]] static std::unique_ptr<CollectiveCheck> pass(Communicator& communicator,
                                                             const Operation& operation = {},
                                                             Form form = Form::constructor) {
    if (form == Form::constructor) ++counts_of(communicator).constructors;
    auto check = of(communicator, operation, form);
    if (check) [[unlikely]]
      check->wait();
    return check;
  }

  // For a call whose own arguments are wrong: it fails at once, and the other ranks' fail in turn.
  static void object(Communicator& communicator, int error_class);

  // A blocking call excludes other threads' for as long as this lives: theirs throws.
  CollectiveCheck(Communicator& communicator, const Operation& operation, Form form);
  ~CollectiveCheck();
  CollectiveCheck(const CollectiveCheck&) = delete;
  CollectiveCheck& operator=(const CollectiveCheck&) = delete;

  // The same on all ranks, even after calls on which they disagreed.
  int number() const { return tag_; }

  // Ends when all ranks have come here. If they disagree, it throws the same error on all.
  Task agree() const;

 private:
  struct Verdict;

  bool blocks() const {
    return own_.fixed.form == Form::blocking || own_.fixed.form == Form::constructor;
  }
  void wait() const;
  Task judge(Verdict& verdict) const;

  Communicator& communicator_;
  CollectiveCounts& counts_;
  Statement own_;
  int tag_ = 0;
  bool excludes_ = false;
};

}  // namespace mpix::core
