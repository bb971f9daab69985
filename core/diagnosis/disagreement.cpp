// Compares the signatures of all ranks: kind, root, op and sizes, in that order.
#include <algorithm>
#include <map>

#include "core/diagnosis/inventory.hpp"
#include "core/diagnosis/signature.hpp"

namespace mpix::core {
namespace {

using Fixed = CallSignature::Fixed;

bool has_root(Collective kind) {
  return kind == Collective::broadcast || kind == Collective::gather ||
         kind == Collective::scatter || kind == Collective::reduce;
}

std::string describe_call(const Fixed& fixed) {
  return fmt::format("called {}", fixed.call.data());
}

std::string describe_root(const Fixed& fixed) {
  if (fixed.root >= 0) return fmt::format("gave {}", fixed.root);
  return fixed.root == MPI_ROOT ? "gave MPI_ROOT" : "gave MPI_PROC_NULL";
}

// Empty for a rank that needs no op.
std::string describe_op(const Fixed& fixed) {
  if (!fixed.op) return "";
  if (fixed.op != Op::other) return fmt::format("gave MPI_{}", predefined_op_name(*fixed.op));
  return fmt::format("gave a {}commutative op of the program's", fixed.commutative ? "" : "non-");
}

class Comparison {
 public:
  Comparison(const std::vector<CallSignature>& first, const std::vector<CallSignature>& second)
      : groups_{&first, &second}, inter_(!second.empty()), kind_(first[0].fixed.kind) {
    for (int group = 0; group < 2; ++group) {
      for (int rank = 0; rank < std::ssize(*groups_[group]); ++rank) all_.push_back({group, rank});
    }
  }

  // Each step relies on the agreement that those before it have found.
  void hold() const {
    for (const Who who : all_) {
      const Fixed& fixed = of(who).fixed;
      if (fixed.error_class == MPI_SUCCESS) continue;
      fail(fixed.error_class, "{} gave an invalid argument to {} (MPIX_CHECK)",
           name(who.group, {who.rank}), fixed.call.data());
    }
    require_alike(MPI_ERR_OTHER, "the collective", describe_call, [](const Fixed& fixed) {
      if (fixed.form >= Form::constructor) return describe_call(fixed);
      return fmt::format("{} {} {}", static_cast<int>(fixed.kind), static_cast<int>(fixed.form),
                         static_cast<int>(fixed.variant));
    });
    const std::optional<Who> root = has_root(kind_) ? std::optional(agreed_root()) : std::nullopt;
    require_alike(MPI_ERR_OP, "the op", describe_op, describe_op);
    root ? compare_sizes_with(*root) : compare_all_sizes();
  }

 private:
  struct Who {
    int group = 0;
    int rank = 0;
  };
  using Words = std::string (*)(const Fixed&);

  const CallSignature& of(Who who) const { return (*groups_[who.group])[who.rank]; }
  int peers_group(int group) const { return inter_ ? 1 - group : group; }
  std::string name(int group, const std::vector<int>& ranks) const {
    return describe_ranks(ranks) + (!inter_ ? "" : group == 0 ? " of one group" : " of the other");
  }

  [[noreturn]] void refuse(int error_class, const char* matter, Words words) const {
    std::map<std::pair<int, std::string>, std::vector<int>> parties;
    for (const Who who : all_) parties[{who.group, words(of(who).fixed)}].push_back(who.rank);
    std::string list;
    for (const auto& [party, ranks] : parties) {
      if (party.second.empty()) continue;
      list +=
          fmt::format("{}{} {}", list.empty() ? "" : "; ", name(party.first, ranks), party.second);
    }
    fail(error_class, "the ranks disagree on {} (MPIX_CHECK): {}", matter, list);
  }

  // An empty key agrees with any.
  void require_alike(int error_class, const char* matter, Words words, Words key_of) const {
    std::string first;
    for (const Who who : all_) {
      const std::string key = key_of(of(who).fixed);
      if (first.empty()) first = key;
      if (!key.empty() && key != first) refuse(error_class, matter, words);
    }
  }

  Who agreed_root() const {
    const auto names_one = [&](Who who) { return of(who).fixed.root >= 0; };
    const auto witness = std::find_if(all_.begin(), all_.end(), names_one);
    if (witness == all_.end()) refuse(MPI_ERR_ROOT, "the root", describe_root);
    const Who root{peers_group(witness->group), of(*witness).fixed.root};
    for (const Who who : all_) {
      const int beside_it = who.rank == root.rank ? MPI_ROOT : MPI_PROC_NULL;
      if (of(who).fixed.root != (peers_group(who.group) == root.group ? root.rank : beside_it))
        refuse(MPI_ERR_ROOT, "the root", describe_root);
    }
    return root;
  }

  void compare_size(Who from, Who to) const {
    const auto for_peer = [](const std::vector<std::uint64_t>& sizes, int peer) {
      return sizes[sizes.size() == 1 ? 0 : peer];
    };
    const std::uint64_t given = for_peer(of(from).gives, to.rank);
    const std::uint64_t taken = for_peer(of(to).takes, from.rank);
    if (given == taken) return;
    fail(MPI_ERR_TRUNCATE,
         "the ranks disagree on the size (MPIX_CHECK): {} gives {} bytes where {} expects {}",
         name(from.group, {from.rank}), given, name(to.group, {to.rank}), taken);
  }

  void compare_sizes_with(Who root) const {
    const bool outwards = kind_ == Collective::broadcast || kind_ == Collective::scatter;
    for (const Who who : all_) {
      if (peers_group(who.group) != root.group) continue;
      outwards ? compare_size(root, who) : compare_size(who, root);
    }
  }

  void compare_all_sizes() const {
    // Where each rank has one size for all, agreement with one peer implies the rest.
    const bool uniform = std::all_of(all_.begin(), all_.end(), [&](Who who) {
      return of(who).gives.size() == 1 && of(who).takes.size() == 1;
    });
    for (const Who from : all_) {
      const int group = peers_group(from.group);
      const auto peers = uniform && from.rank > 0 ? 1 : std::ssize(*groups_[group]);
      for (int rank = 0; rank < peers; ++rank) compare_size(from, {group, rank});
    }
  }

  std::array<const std::vector<CallSignature>*, 2> groups_;
  bool inter_;
  Collective kind_;
  std::vector<Who> all_;
};

}  // namespace

std::optional<Error> find_disagreement(const std::vector<CallSignature>& first,
                                       const std::vector<CallSignature>& second) {
  try {
    Comparison(first, second).hold();
    return {};
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace mpix::core
