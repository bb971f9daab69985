// Every rank sends its signature to one judge, which answers with the result.
#include "core/diagnosis/collective_check.hpp"

#include <unistd.h>

#include <climits>

#include "core/diagnosis/signature.hpp"

namespace mpix::core {
namespace {

// The way to the ranks of one group: the caller's own, or the remote one.
struct Way {
  Way(Communicator& communicator, bool remote, int tag)
      : through(communicator.inter() && !remote ? communicator.local_part() : communicator),
        context(for_checks(
            communicator.context(remote ? ContextKind::construction : ContextKind::collective))),
        tag(tag) {}

  Pending send(const Buffer& data, int rank) const {
    return Pending(try_send(through, data, {rank, tag, {}, context}));
  }
  Pending receive(const Buffer& into, int rank) const {
    return Pending(start_receive(through, into, {rank, tag, {}, context}));
  }

  Communicator& through;
  Context context;
  int tag;
};

// The judge is rank 0, and on an intercommunicator that of the group with the lower address.
bool judge_is_remote(const Communicator& communicator) {
  return communicator.peers().address(0) < communicator.membership().local->address(0);
}

Task agree_alone(std::unique_ptr<CollectiveCheck> check) { co_await check->agree(); }

struct Result {
  Buffer bytes() { return bytes_at(this, error_class != MPI_SUCCESS ? sizeof *this : 0); }

  int error_class = MPI_SUCCESS;
  std::array<char, MPI_MAX_ERROR_STRING> cause{};
};

class SignatureCheck final : public CollectiveCheck {
 public:
  SignatureCheck(Communicator& communicator, const Operation& operation, Form form,
                 int error_class);
  ~SignatureCheck() override {
    if (excludes_) communicator_.counts.blocked_thread = 0;
  }
  SignatureCheck(const SignatureCheck&) = delete;
  SignatureCheck& operator=(const SignatureCheck&) = delete;

  int number() const override { return tag_; }
  Task agree() const override;

 private:
  Task judge(Result& result) const;

  Communicator& communicator_;
  CallSignature own_;
  int tag_ = 0;
  bool excludes_ = false;
};

SignatureCheck::SignatureCheck(Communicator& communicator, const Operation& operation, Form form,
                               int error_class)
    : communicator_(communicator), own_(communicator, operation, form) {
  own_.fixed.error_class = error_class;
  const bool blocks = form == Form::blocking || form == Form::constructor;
  int other = 0;
  excludes_ = blocks && communicator.counts.blocked_thread.compare_exchange_strong(other, gettid());
  // A constructor's callbacks may call collectives.
  if (other != 0 && other != gettid()) {
    fail(MPI_ERR_OTHER,
         "thread {} is in a blocking collective as rank {} of this communicator already "
         "(MPIX_CHECK): give each thread its own endpoint or duplicate",
         other, communicator.rank());
  }
  tag_ = static_cast<int>(communicator.counts.checked++ & INT_MAX);
}

Task SignatureCheck::agree() const {
  Result result;
  const bool remote = judge_is_remote(communicator_);
  if (!remote && communicator_.rank() == 0) {
    co_await judge(result);
  } else {
    const Way way(communicator_, remote, tag_);
    std::vector<std::byte> encoded = own_.encode();
    co_await way.send(bytes_at(encoded.data(), encoded.size()), 0);
    co_await way.receive(bytes_at(&result, sizeof result), 0);
  }
  if (result.error_class != MPI_SUCCESS) throw Error(result.error_class, result.cause.data());
}

Task SignatureCheck::judge(Result& result) const {
  const std::array ways{Way(communicator_, false, tag_), Way(communicator_, true, tag_)};
  const std::array sizes{communicator_.size(),
                         communicator_.inter() ? communicator_.peer_count() : 0};
  std::vector<std::byte> encoded(CallSignature::most_bytes(std::max(sizes[0], sizes[1])));
  std::array<std::vector<CallSignature>, 2> groups;
  groups[0].push_back(own_);
  std::optional<Error> error;
  for (int group = 0; group < 2; ++group) {
    for (int rank = 1 - group; rank < sizes[group]; ++rank) {
      Pending receive = ways[group].receive(bytes_at(encoded.data(), encoded.size()), rank);
      const Outcome outcome = co_await receive;
      if (outcome.bytes == 0)
        error.emplace(MPI_ERR_OTHER, fmt::format("rank {} cannot be reached", rank));
      if (!error) groups[group].emplace_back(std::span(encoded).first(outcome.bytes));
    }
  }
  if (!error) error = find_disagreement(groups[0], groups[1]);
  if (error) {
    result.error_class = error->error_class();
    std::string_view(error->what()).copy(result.cause.data(), result.cause.size() - 1);
  }
  for (int group = 0; group < 2; ++group) {
    for (int rank = 1 - group; rank < sizes[group]; ++rank)
      co_await ways[group].send(result.bytes(), rank);
  }
}

}  // namespace

CollectiveCheck::Pointer make_collective_check(Communicator& communicator,
                                               const Operation& operation, Form form,
                                               int error_class) {
  return std::make_unique<SignatureCheck>(communicator, operation, form, error_class);
}

void report_bad_collective(Communicator& communicator, int error_class) {
  detach(launch(communicator, agree_alone(make_collective_check(communicator, {}, Form::nonblocking,
                                                                error_class))));
}

}  // namespace mpix::core
