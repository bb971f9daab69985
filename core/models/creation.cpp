// The rounds of creation: the callers exchange counts, cards, and then statuses until all agree
// on the transports.
#include "core/models/creation.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "core/communicator/origins.hpp"
#include "core/communicator/sharing.hpp"
#include "core/models/caller_info.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/progress/registry.hpp"
#include "core/progress/resources.hpp"
#include "core/runtime.hpp"
#include "net/card_table.hpp"
#include "threads/backoff.hpp"

namespace mpix::core {
namespace {

using namespace std::chrono_literals;

// Long enough for a lost ARP request to be repeated twice.
constexpr auto probe_limit = 3s;

// Where the default settings fall back, every creation does, and once is enough to say so.
void warn_of_fallback(const std::string& reason) {
  static std::atomic<std::size_t> last_said{0};
  const std::size_t digest = std::hash<std::string>()(reason);
  if (last_said.exchange(digest) != digest) warn(reason + "; using the other transports");
}

class Creation {
 public:
  Creation(const Parent& parent, const CreationArguments& arguments)
      : parent_(parent), arguments_(arguments), error_(arguments.local_error) {}
  ~Creation() {
    if (share_ > 0) quota().give_back(share_);
  }
  Creation(const Creation&) = delete;
  Creation& operator=(const Creation&) = delete;

  NewEndpoints run() {
    attempt([&] { open(); });
    exchange_infos();
    if (parent_.remote_size > 0 && (ranks_before(parent_.size) == 0 ||
                                    ranks_before(parent_.size) == ranks_before(callers()))) {
      return {};
    }
    exchange_cards();
    while (!agree_on_transports()) {
    }
    if (!fallback_reason_.empty() && warns_) warn_of_fallback(fallback_reason_);
    return admit();
  }

 private:
  static Quota& quota() { return resources().quota; }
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
    quota().take(arguments_.count);
    share_ = arguments_.count;
    alive_ = quota().alive();
    // Freed endpoints have given back their share, but hold their ports until they have drained.
    const auto give_up = threads::Clock::now() + 5s;
    while (quota().alive() + static_cast<int>(close_retired()) > quota().most() &&
           threads::Clock::now() < give_up) {
      transports().serve();
      std::this_thread::sleep_for(100us);
    }
    for (int index = 0; index < arguments_.count; ++index)
      ports_.push_back(open_ports(home_of(index), failures_));
    pack_cards();
  }

  void pack_cards() {
    net::CardTable::Packer packer;
    for (const net::Ports& ports : ports_) {
      const bool first = &ports == ports_.data();
      packer.add(ports.card, static_cast<std::uint64_t>(first ? parent_.identity
                                                              : identity_of(ports.card.address)));
    }
    packed_cards_ = packer.finish();
  }

  // After the first round, a transport's failure is reported rather than an error, since the
  // failure may have caused the error.
  CallerStatus status() {
    const bool tells_error = error_ && (infos_.empty() || failures_.transports.empty());
    complaint_ = tells_error ? error_->what() : failures_.reason;
    return {error_ ? error_->error_class() : MPI_SUCCESS, static_cast<int>(complaint_.size()),
            failures_.transports, awaits_probes_};
  }

  // Fetches the complaint of the lowest chosen caller. The order is that of identities, which both
  // sides of an intercommunicator see alike.
  template <class Chosen>
  std::optional<Error> hear(const std::vector<CallerStatus>& statuses, Chosen chosen) {
    std::optional<int> first;
    for (int caller = 0; caller < callers(); ++caller) {
      if (chosen(statuses[caller]) && (!first || infos_[caller].identity < infos_[*first].identity))
        first = caller;
    }
    if (!first) return {};
    std::vector<int> sizes(callers());
    sizes[*first] = statuses[*first].text_bytes;
    warns_ = *first == parent_.rank;
    const std::string own = warns_ ? complaint_ : "";
    const auto letters = gather(std::span<const char>(own), sizes);
    return Error(statuses[*first].error_class,
                 fmt::format("in process {}, {}", static_cast<int>(infos_[*first].process),
                             std::string(letters.begin(), letters.end())));
  }

  void throw_first_error(const std::vector<CallerStatus>& statuses) {
    const auto error = hear(
        statuses, [](const CallerStatus& status) { return status.error_class != MPI_SUCCESS; });
    if (!error) return;
    if (fallback_reason_.empty()) throw Error(*error);
    fail(error->error_class(), "{}; then {}", fallback_reason_, error->what());
  }

  void exchange_infos() {
    const JobPlace& place = runtime().place();
    infos_ = gather_one(CallerInfo{
        place.job, parent_.identity, runtime().new_contexts(), place.process, place.node, share_,
        static_cast<int>(packed_cards_.size()), alive_, arguments_.same_count_promised, status()});
    std::vector<CallerStatus> statuses;
    first_ranks_.push_back(0);
    for (const CallerInfo& info : infos_) {
      if (info.job != place.job) fail(MPI_ERR_COMM, "the parent reaches outside MPI_COMM_WORLD");
      statuses.push_back(info.status);
      first_ranks_.push_back(first_ranks_.back() + info.count);
    }
    throw_first_error(statuses);
    const std::span<const CallerInfo> all(infos_);
    for (const auto side : {all.first(parent_.size), all.subspan(parent_.size)}) {
      for (const CallerInfo& info : side) {
        const auto differs = [&](const CallerInfo& other) { return other.count != info.count; };
        if (!info.same_count_promised) continue;
        if (std::none_of(side.begin(), side.end(), differs)) break;
        fail(MPI_ERR_ARG, "the info key same_num_ep is true, but the counts differ");
      }
    }
  }

  void exchange_cards() {
    std::vector<int> sizes;
    for (const CallerInfo& info : infos_) sizes.push_back(info.card_bytes);
    cards_ = std::make_shared<net::CardTable>(parent_.gather(packed_cards_, sizes),
                                              runtime().place().node);
  }

  // Some transports open only in place of one that has been dropped, so all cards go round again.
  void substitute_ports() {
    attempt([&] {
      for (net::Ports& ports : ports_) open_substitutes(ports, failures_);
      pack_cards();
    });
    const std::vector<int> sizes = gather_one(static_cast<int>(packed_cards_.size()));
    for (int caller = 0; caller < callers(); ++caller) infos_[caller].card_bytes = sizes[caller];
    exchange_cards();
  }

  void check_peers() {
    if (ports_.empty()) return;
    std::vector<net::Card> own;
    for (const net::Ports& ports : ports_) own.push_back(ports.card);
    check_reach(own, *cards_, failures_);
  }

  // See Port::probe().
  const std::vector<net::Card>& cards_to_probe(net::TransportId transport) {
    const auto [entry, is_new] = probed_cards_.try_emplace(transport);
    if (!is_new) return entry->second;
    std::set<net::Process> nodes;
    for (int block = 0; block < cards_->blocks(); ++block) {
      const net::Card& card = cards_->block(block).card;
      if (card.transports.has(transport)) nodes.insert(card.node);
    }
    const std::vector<net::Process> ring(nodes.begin(), nodes.end());
    const auto own = std::ranges::lower_bound(ring, runtime().place().node);
    for (int block = 0; block < cards_->blocks(); ++block) {
      const auto apart =
          std::abs(std::ranges::lower_bound(ring, cards_->block(block).card.node) - own);
      if (std::min(apart, std::ssize(ring) - apart) > net::Port::probe_reach) continue;
      std::ranges::copy(cards_->cards(block), std::back_inserter(entry->second));
    }
    return entry->second;
  }

  // One round. The rounds wait longer and longer, and only that time counts against the limit, so a
  // caller that is late or stopped fails nobody.
  void probe_network() {
    const auto wait = std::clamp<std::chrono::microseconds>(probed_for_, 1ms, 50ms);
    const auto end = threads::Clock::now() + wait;
    probed_for_ += wait;
    for (bool send = true; send || (awaits_probes_ && threads::Clock::now() < end); send = false) {
      if (!send) std::this_thread::sleep_for(50us);
      awaits_probes_ = false;
      for (const net::Ports& ports : ports_) {
        for (const net::RemotePort& remote : ports.remote) {
          const std::string missing = remote.port->probe(cards_to_probe(remote.transport), send);
          awaits_probes_ |= !missing.empty();
          if (!missing.empty() && probed_for_ >= probe_limit)
            failures_.add(remote.transport, missing);
        }
      }
    }
  }

  // A transport that has failed anywhere is dropped everywhere, and the rest are checked again.
  bool agree_on_transports() {
    if (failures_.transports.empty() && probed_for_ == 0s) attempt([&] { check_peers(); });
    if (failures_.transports.empty()) attempt([&] { probe_network(); });
    if (!ports_.empty() && !progress_thread_) attempt([&] { progress_thread_.emplace(); });
    const auto statuses = gather_one(status());
    const auto has_failed = [](const CallerStatus& status) { return !status.failed.empty(); };
    if (std::none_of(statuses.begin(), statuses.end(), has_failed)) {
      throw_first_error(statuses);
      return std::ranges::none_of(statuses, &CallerStatus::awaits_probes);
    }
    error_.reset();
    if (!fallback_reason_.empty()) fallback_reason_ += "; then ";
    fallback_reason_ += hear(statuses, has_failed)->what();
    for (const net::TransportId transport : net::all_transports) {
      const auto failed_here = [&](const CallerStatus& status) {
        return status.failed.has(transport);
      };
      if (std::none_of(statuses.begin(), statuses.end(), failed_here)) continue;
      for (net::Ports& ports : ports_) ports.close(transport);
    }
    failures_ = {};
    substitute_ports();
    probed_cards_.clear();
    probed_for_ = {};
    awaits_probes_ = false;
    return false;
  }

  Roster::Pointer roster(Context context, int first_caller, int end_caller) const {
    const auto takes_part = [&](const CallerInfo& info) {
      return info.process == runtime().place().process && info.count > 0;
    };
    const int claimants = static_cast<int>(std::count_if(infos_.begin(), infos_.end(), takes_part));
    return share_in_process<const Roster>(context, claimants, [&] {
      cards_->publish();
      return Roster::of(cards_, ranks_before(first_caller),
                        ranks_before(end_caller) - ranks_before(first_caller));
    });
  }

  void count_neighbours() const {
    const JobPlace& place = runtime().place();
    std::map<net::Process, int> ranks;
    for (const CallerInfo& info : infos_) {
      if (info.node != place.node || info.process == place.process) continue;
      ranks[info.process] = std::max({ranks[info.process], info.alive, 1});
    }
    if (ranks.empty()) return;
    int total = place.node_processes - 1;
    for (const auto& [process, count] : ranks) total += count - 1;
    quota().set_neighbours(total);
  }

  void tell_size_of_job(net::TransportId transport) {
    const net::Card& own = ports_[0].card;
    int peers = route(own, own) == transport ? -1 : 0;
    for (int block = 0; block < cards_->blocks(); ++block) {
      if (route(own, cards_->block(block).card) == transport) peers += cards_->block(block).count;
    }
    for (const net::Ports& ports : ports_) {
      for (const net::RemotePort& remote : ports.remote) {
        if (remote.transport == transport) remote.port->expect_peers(peers);
      }
    }
  }

  NewEndpoints admit() {
    count_neighbours();
    if (ports_.empty()) return {};
    // Each side's first caller has offered a context, which names that side's roster.
    NewEndpoints made{{},
                      {infos_[0].context, ranks_before(parent_.rank),
                       roster(infos_[0].context, 0, parent_.size), nullptr}};
    if (parent_.remote_size > 0) {
      const Context other = infos_[parent_.size].context;
      made.first.remote = roster(other, parent_.size, callers());
      made.first.context = std::min(made.first.context, other);
    }
    const auto origins = std::make_shared<Origins>();
    for (int caller = parent_.remote_size > 0 ? parent_.size : 0; caller < callers(); ++caller)
      origins->add(infos_[caller].count);
    made.first.origins = origins;
    for (const net::RemotePort& remote : ports_[0].remote) tell_size_of_job(remote.transport);
    for (net::Ports& ports : ports_) {
      const int home = home_of(static_cast<int>(made.endpoints.size()));
      made.endpoints.push_back(&add_endpoint(std::move(ports), home));
      --share_;
      if (made.endpoints.size() == 1) ProgressThreadUse::keep();
    }
    return made;
  }

  const Parent& parent_;
  const CreationArguments& arguments_;
  int share_ = 0;  // of MPIX_ENDPOINTS, taken and not yet passed on to endpoints
  int alive_ = 0;
  std::vector<net::Ports> ports_;
  std::optional<ProgressThreadUse> progress_thread_;
  std::optional<Error> error_;
  net::TransportFailures failures_;
  std::string complaint_;  // as of the last status, which gave its length
  std::string fallback_reason_;
  bool warns_ = false;
  bool awaits_probes_ = false;
  std::chrono::microseconds probed_for_{};
  std::vector<CallerInfo> infos_;
  std::vector<int> first_ranks_;
  std::vector<std::byte> packed_cards_;  // the caller's own
  std::shared_ptr<net::CardTable> cards_;
  std::map<net::TransportId, std::vector<net::Card>> probed_cards_;
};

}  // namespace

NewEndpoints create_endpoints(const Parent& parent, const CreationArguments& arguments) {
  return Creation(parent, arguments).run();
}

}  // namespace mpix::core
