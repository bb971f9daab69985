// The rounds of creation: offers, cards, and verdicts until all agree on the transports.
#include "core/models/creation.hpp"

#include <algorithm>
#include <map>
#include <thread>

#include "core/process/progress.hpp"
#include "core/process/runtime.hpp"
#include "core/process/sharing.hpp"
#include "threads/backoff.hpp"
#include "threads/placement.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

// How a caller has fared. The text of a complaint travels only if somebody has one.
struct Verdict {
  int error_class = MPI_SUCCESS;
  int text_bytes = 0;
  net::PathSet failed;
};

struct Offer {
  std::uint64_t job = 0;
  Identity identity{};
  Context context{};
  net::Process process{};
  net::Process node{};
  int count = 0;
  int alive = 0;  // in the process, with these
  bool same_count_promised = false;
  Verdict verdict;
};

class Creation {
 public:
  Creation(const Parent& parent, const Wish& wish)
      : parent_(parent), wish_(wish), error_(wish.objection) {}
  ~Creation() {
    if (share_ > 0) transports().return_share(share_);
  }
  Creation(const Creation&) = delete;
  Creation& operator=(const Creation&) = delete;

  NewEndpoints run() {
    attempt([&] { open(); });
    exchange_offers();
    if (parent_.remote_size > 0 && (ranks_before(parent_.size) == 0 ||
                                    ranks_before(parent_.size) == ranks_before(callers()))) {
      return {};
    }
    exchange_cards();
    while (!agree_on_transports()) {
    }
    if (!fallback_reason_.empty() && warns_)
      warn(fallback_reason_ + "; using the other transports");
    return admit();
  }

 private:
  static Transports& transports() { return runtime().transports(); }
  int callers() const { return parent_.size + parent_.remote_size; }
  int home_of(int index) const { return parent_.home + index * parent_.local_callers; }
  int ranks_before(int caller) const { return first_ranks_[caller]; }

  template <class Step>
  void attempt(Step step) {
    try {
      if (!error_) step();
    } catch (const Error& error) {
      error_ = error;
    } catch (const std::exception& failure) {
      error_.emplace(error_class_endpoints, failure.what());
    }
  }

  template <class Value>
  std::vector<Value> gather(std::span<const Value> own, std::vector<int> counts) const {
    for (int& count : counts) count *= sizeof(Value);
    const auto bytes = parent_.gather(std::as_bytes(own), counts);
    std::vector<Value> values(bytes.size() / sizeof(Value));
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(values.data()));
    return values;
  }
  template <class Value>
  std::vector<Value> gather_one(const Value& own) const {
    return gather(std::span(&own, 1), std::vector<int>(callers(), 1));
  }

  void open() {
    transports().take_share(wish_.count);
    share_ = wish_.count;
    alive_ = transports().alive();
    // Freed endpoints have given back their share, but hold their queues until they have drained.
    const auto give_up = threads::Clock::now() + 5s;
    while (transports().alive() + static_cast<int>(close_retired()) >
               transports().most_endpoints() &&
           threads::Clock::now() < give_up) {
      serve_base();
      std::this_thread::sleep_for(100us);
    }
    for (int index = 0; index < wish_.count; ++index)
      queues_.push_back(transports().open(home_of(index), refusals_));
  }

  // Once the offers are in, a failed transport is heard before an error, which it may have caused.
  Verdict verdict() {
    const bool tells_error = error_ && (offers_.empty() || refusals_.paths == net::PathSet{});
    complaint_ = tells_error ? error_->what() : refusals_.reason;
    return {error_ ? error_->error_class() : MPI_SUCCESS, static_cast<int>(complaint_.size()),
            refusals_.paths};
  }

  // The complaint of the chosen caller in the lowest process, which both sides see alike.
  template <class Chosen>
  std::optional<Error> hear(const std::vector<Verdict>& verdicts, Chosen chosen) {
    std::optional<int> first;
    for (int caller = 0; caller < callers(); ++caller) {
      if (chosen(verdicts[caller]) &&
          (!first || offers_[caller].identity < offers_[*first].identity))
        first = caller;
    }
    if (!first) return {};
    std::vector<int> sizes(callers());
    sizes[*first] = verdicts[*first].text_bytes;
    warns_ = *first == parent_.rank;
    const std::string own = warns_ ? complaint_ : "";
    const auto letters = gather(std::span<const char>(own), sizes);
    return Error(verdicts[*first].error_class,
                 text("in process {}, {}", static_cast<int>(offers_[*first].process),
                      std::string(letters.begin(), letters.end())));
  }

  void throw_first_error(const std::vector<Verdict>& verdicts) {
    const auto error =
        hear(verdicts, [](const Verdict& verdict) { return verdict.error_class != MPI_SUCCESS; });
    if (!error) return;
    if (fallback_reason_.empty()) throw Error(*error);
    fail(error->error_class(), "{}; then {}", fallback_reason_, error->what());
  }

  void exchange_offers() {
    const Place& place = runtime().place();
    offers_ = gather_one(Offer{place.job, parent_.identity, runtime().new_contexts(), place.process,
                               place.node, share_, alive_, wish_.same_count_promised, verdict()});
    std::vector<Verdict> verdicts;
    first_ranks_.push_back(0);
    for (const Offer& offer : offers_) {
      if (offer.job != place.job) fail(MPI_ERR_COMM, "the parent reaches outside MPI_COMM_WORLD");
      verdicts.push_back(offer.verdict);
      first_ranks_.push_back(first_ranks_.back() + offer.count);
    }
    throw_first_error(verdicts);
    const std::span<const Offer> all(offers_);
    for (const auto side : {all.first(parent_.size), all.subspan(parent_.size)}) {
      for (const Offer& offer : side) {
        const auto differs = [&](const Offer& other) { return other.count != offer.count; };
        if (!offer.same_count_promised) continue;
        if (std::none_of(side.begin(), side.end(), differs)) break;
        fail(MPI_ERR_ARG, "the info key same_num_ep is true, but the counts differ");
      }
    }
  }

  void exchange_cards() {
    std::vector<net::Card> own;
    std::vector<int> counts;
    for (const Queues& queues : queues_) own.push_back(queues.card);
    for (const Offer& offer : offers_) counts.push_back(offer.count);
    cards_ = gather(std::span<const net::Card>(own), counts);
  }

  void check_reach() {
    if (queues_.empty()) return;
    for (const net::Card& peer : cards_) {
      const auto path = route(queues_[0].card, peer);
      if (!path) {
        fail(error_class_endpoints,
             "no transport that MPIX_TRANSPORTS allows and this node has reaches process {}: add "
             "mpi to it",
             static_cast<int>(process_of(peer.address)));
      }
      // Only adapters differ between the endpoints of one caller.
      const std::size_t own_count = *path == net::Path::verbs ? queues_.size() : 1;
      try {
        for (const Queues& queues : std::span(queues_).first(own_count))
          transports().check_reach(*path, queues.card, peer);
      } catch (const net::Failure& failure) {
        return refusals_.add(*path, failure.what());
      }
    }
  }

  // A transport that has failed anywhere is dropped everywhere, and the rest are checked again.
  bool agree_on_transports() {
    if (refusals_.paths == net::PathSet{}) attempt([&] { check_reach(); });
    if (!queues_.empty() && !progress_thread_) attempt([&] { progress_thread_.emplace(); });
    const auto verdicts = gather_one(verdict());
    const auto has_failed = [](const Verdict& verdict) { return verdict.failed != net::PathSet{}; };
    if (std::none_of(verdicts.begin(), verdicts.end(), has_failed)) {
      throw_first_error(verdicts);
      return true;
    }
    error_.reset();
    fallback_reason_ = hear(verdicts, has_failed)->what();
    for (const net::Path path : net::all_paths) {
      const auto failed_here = [&](const Verdict& verdict) { return verdict.failed.has(path); };
      if (std::none_of(verdicts.begin(), verdicts.end(), failed_here)) continue;
      for (Queues& queues : queues_) queues.close(path);
      for (net::Card& card : cards_) card.paths.remove(path);
    }
    refusals_ = {};
    return false;
  }

  std::shared_ptr<const Roster> roster(Context context, int first_caller, int end_caller) const {
    const auto takes_part = [&](const Offer& offer) {
      return offer.process == runtime().place().process && offer.count > 0;
    };
    const int claimants =
        static_cast<int>(std::count_if(offers_.begin(), offers_.end(), takes_part));
    return share_in_process<const Roster>(context, claimants, [&] {
      auto members = std::make_shared<Roster>();
      for (int caller = first_caller; caller < end_caller; ++caller) {
        for (int i = 0; i < offers_[caller].count; ++i) {
          const net::Card& card = cards_[ranks_before(caller) + i];
          members->push_back(
              {i == 0 ? offers_[caller].identity : identity_of(card.address), remember_card(card)});
        }
      }
      return members;
    });
  }

  void count_neighbours() const {
    const Place& place = runtime().place();
    std::map<net::Process, int> ranks;
    for (const Offer& offer : offers_) {
      if (offer.node != place.node || offer.process == place.process) continue;
      ranks[offer.process] = std::max({ranks[offer.process], offer.alive, 1});
    }
    if (ranks.empty()) return;
    int total = place.node_processes - 1;
    for (const auto& [process, count] : ranks) total += count - 1;
    transports().set_neighbours(total);
  }

  void tell_size_of_job(net::Path path) {
    const auto peers = std::count_if(cards_.begin(), cards_.end(), [&](const net::Card& peer) {
      return peer.address != queues_[0].card.address && route(queues_[0].card, peer) == path;
    });
    for (const Queues& queues : queues_) {
      for (const RemotePort& remote : queues.remote) {
        if (remote.path == path) remote.port->expect_peers(static_cast<int>(peers));
      }
    }
  }

  NewEndpoints admit() {
    count_neighbours();
    if (queues_.empty()) return {};
    // Each side's first caller has offered a context, which names that side's roster.
    NewEndpoints made{{},
                      {offers_[0].context, ranks_before(parent_.rank),
                       roster(offers_[0].context, 0, parent_.size), nullptr}};
    if (parent_.remote_size > 0) {
      const Context other = offers_[parent_.size].context;
      made.first.remote = roster(other, parent_.size, callers());
      made.first.context = std::min(made.first.context, other);
    }
    for (const RemotePort& remote : queues_[0].remote) tell_size_of_job(remote.path);
    for (Queues& queues : queues_) {
      const int home = home_of(static_cast<int>(made.endpoints.size()));
      std::shared_ptr<Endpoint> endpoint =
          std::make_unique<Endpoint>(std::move(queues), home, !runtime().settings().ordinary_lock);
      threads::MemoryAtHome(transports().topology(), home)
          .keep(std::as_bytes(std::span(endpoint.get(), 1)));
      made.endpoints.push_back(endpoint.get());
      watch(std::move(endpoint));
      --share_;
    }
    return made;
  }

  const Parent& parent_;
  const Wish& wish_;
  int share_ = 0;  // of MPIX_ENDPOINTS, taken and not yet passed on to endpoints
  int alive_ = 0;
  std::vector<Queues> queues_;
  std::optional<ProgressThreadUse> progress_thread_;
  std::optional<Error> error_;
  Refusals refusals_;
  std::string complaint_;  // as of the last verdict, which gave its length
  std::string fallback_reason_;
  bool warns_ = false;
  std::vector<Offer> offers_;
  std::vector<int> first_ranks_;
  std::vector<net::Card> cards_;
};

}  // namespace

NewEndpoints create_endpoints(const Parent& parent, const Wish& wish) {
  return Creation(parent, wish).run();
}

}  // namespace mpix::core
