// Every rank sends its statement to one judge, which answers with the verdict.
#include "core/diagnosis/collective_check.hpp"

#include <unistd.h>

#include <climits>

#include "core/messages/tasks.hpp"

namespace mpix::core {
namespace {

// The way to the ranks of one group: the caller's own, or the remote one.
struct Way {
  Way(Communicator& communicator, bool remote, int tag)
      : through(communicator.inter() && !remote ? communicator.local_part() : communicator),
        context(
            for_checks(communicator.context(remote ? Channel::construction : Channel::collective))),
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
  return communicator.peers()[0].contact->address <
         communicator.membership().local->front().contact->address;
}

Task agree_alone(std::unique_ptr<CollectiveCheck> check) { co_await check->agree(); }

}  // namespace

struct CollectiveCheck::Verdict {
  Buffer bytes() { return bytes_at(this, error_class != MPI_SUCCESS ? sizeof *this : 0); }

  int error_class = MPI_SUCCESS;
  std::array<char, MPI_MAX_ERROR_STRING> cause{};
};

CollectiveCheck::CollectiveCheck(Communicator& communicator, const Operation& operation, Form form)
    : communicator_(communicator),
      counts_(counts_of(communicator)),
      own_(communicator, operation, form) {
  int other = 0;
  excludes_ = blocks() && counts_.blocked_thread.compare_exchange_strong(other, gettid());
  // A constructor's callbacks may call collectives.
  if (other != 0 && other != gettid()) {
    fail(MPI_ERR_OTHER,
         "thread {} is in a blocking collective as rank {} of this communicator already "
         "(MPIX_CHECK): give each thread its own endpoint or duplicate",
         other, communicator.rank());
  }
  tag_ = static_cast<int>(counts_.checked++ & INT_MAX);
}

CollectiveCheck::~CollectiveCheck() {
  if (excludes_) counts_.blocked_thread = 0;
}

void CollectiveCheck::object(Communicator& communicator, int error_class) {
  auto check = std::make_unique<CollectiveCheck>(communicator, Operation{}, Form::nonblocking);
  check->own_.fixed.error_class = error_class;
  detach(launch(communicator, agree_alone(std::move(check))));
}

void CollectiveCheck::wait() const { run(communicator_, agree()); }

Task CollectiveCheck::agree() const {
  Verdict verdict;
  const bool remote = judge_is_remote(communicator_);
  if (!remote && communicator_.rank() == 0) {
    co_await judge(verdict);
  } else {
    const Way way(communicator_, remote, tag_);
    std::vector<std::byte> encoded = own_.encode();
    co_await way.send(bytes_at(encoded.data(), encoded.size()), 0);
    co_await way.receive(bytes_at(&verdict, sizeof verdict), 0);
  }
  if (verdict.error_class != MPI_SUCCESS) throw Error(verdict.error_class, verdict.cause.data());
}

Task CollectiveCheck::judge(Verdict& verdict) const {
  const std::array ways{Way(communicator_, false, tag_), Way(communicator_, true, tag_)};
  const std::array sizes{communicator_.size(),
                         communicator_.inter() ? communicator_.peer_count() : 0};
  std::vector<std::byte> encoded(Statement::most_bytes(std::max(sizes[0], sizes[1])));
  std::array<std::vector<Statement>, 2> groups;
  groups[0].push_back(own_);
  std::optional<Error> error;
  for (int group = 0; group < 2; ++group) {
    for (int rank = 1 - group; rank < sizes[group]; ++rank) {
      Pending receive = ways[group].receive(bytes_at(encoded.data(), encoded.size()), rank);
      const Outcome outcome = co_await receive;
      if (outcome.bytes == 0) error.emplace(MPI_ERR_OTHER, text("rank {} cannot be reached", rank));
      if (!error) groups[group].emplace_back(std::span(encoded).first(outcome.bytes));
    }
  }
  if (!error) error = find_disagreement(groups[0], groups[1]);
  if (error) {
    verdict.error_class = error->error_class();
    std::string_view(error->what()).copy(verdict.cause.data(), verdict.cause.size() - 1);
  }
  for (int group = 0; group < 2; ++group) {
    for (int rank = 1 - group; rank < sizes[group]; ++rank)
      co_await ways[group].send(verdict.bytes(), rank);
  }
}

}  // namespace mpix::core
