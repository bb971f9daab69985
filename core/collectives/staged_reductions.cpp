// Large reductions among members that cannot all follow each other's pointers.
//
// The operand is cut into chunks, each of which takes three steps with a meeting between them.
// Every clique folds its own operands into a stage. Every member folds a slice of those stages, and
// leaves the result in one of them. Then each copies out what it wants. The steps of successive
// chunks overlap.
#include <algorithm>

#include "core/collectives/folding.hpp"

namespace mpix::core::collectives {
namespace {

class Stages {
 public:
  Stages(TeamSync& sync, const Buffer& from, const Buffer& into, const Reduction& reduction,
         const Scope& scope)
      : sync_(sync),
        team_(sync.own_team()),
        from_(from),
        into_(into),
        scope_(scope),
        folder_(reduction),
        items_(Lane::stage_bytes / from.type->size()) {}

  std::size_t chunks() const { return (from_.count + items_ - 1) / items_; }
  // A scan needs each member's own operand, so its members do not work together.
  bool uses_cliques() const { return !scope_.scans() && team_.cliques() < sync_.size(); }

  // At the first meeting, whose cells do not last.
  void learn_operands() {
    const int clique = team_.clique_of(sync_.member());
    first_sibling_ = team_.clique_start(clique);
    for (int member = first_sibling_; member < team_.clique_start(clique + 1); ++member)
      siblings_.push_back(sync_.cell(member).get<Operands>().from);
  }

  // Before the chunk's meeting.
  void stage(std::size_t chunk) {
    const Buffer items = items_of(chunk);
    const Buffer stage = operand_stage(first_sibling_, chunk);
    if (siblings_.size() > 1) {
      const int count = static_cast<int>(siblings_.size());
      const auto operands = [&](int index) { return siblings_[index]; };
      return fold(operands, count, chunk * items_,
                  Slice::of(items, sync_.member() - first_sibling_, count), stage);
    }
    // The slice that this member folds itself need not be copied.
    const Slice own = scope_.scans() ? Slice{0, 0} : own_slice(chunk);
    for (const Slice part : {Slice{0, own.first}, Slice{own.end, items.count}})
      copy_for_other(items, bytes(part.first), stage, bytes(part.first),
                     bytes(part.end - part.first));
  }

  // After it.
  void reduce(std::size_t chunk) {
    const auto operands = [&](int index) {
      const int member = writer_of(index);
      const bool skipped = member == sync_.member() && siblings_.size() <= 1 && !scope_.scans();
      return skipped ? items_of(chunk) : operand_stage(member, chunk);
    };
    const Slice slice = own_slice(chunk);
    const int count = uses_cliques() ? team_.cliques() : sync_.size();
    const Buffer stage = result_stage(sync_.member() == 0, chunk);
    if (keeps_own_slice(chunk)) {
      const Buffer own =
          into_.slice(chunk * items_ + slice.first - scope_.first, slice.end - slice.first);
      slice.for_pieces(from_, [&](std::size_t first, const Buffer& model) {
        const Buffer result = own.slice(first - slice.first, model.count);
        folder_.fold_into(operands, count, first, model, result,
                          from_.slice(chunk * items_ + first, 0).origin == result.origin);
      });
      if (scope_.kind == Scope::whole && scope_.root == everyone)
        copy_for_other(own, 0, stage, bytes(slice.first), own.bytes());
      return;
    }
    if (!scope_.scans()) return fold(operands, count, 0, slice, stage);
    slice.for_pieces(from_, [&](std::size_t first, const Buffer& model) {
      const auto results = [&](int member) {
        return operands(member).slice(bytes(first), model.bytes());
      };
      folder_.scan(operands, results, sync_.size(), scope_.kind == Scope::scan, first, model);
    });
  }

  // After the next one.
  void collect(std::size_t chunk) const {
    if (!scope_.includes(sync_.member())) return;
    const std::size_t start = chunk * items_;
    const Slice wanted{std::max(start, scope_.first),
                       std::min(start + items_, scope_.first + into_.count)};
    const auto take = [&](const Buffer& stage, Slice part) {
      const std::size_t first = std::max(start + part.first, wanted.first);
      const std::size_t end = std::min(start + part.end, wanted.end);
      if (first < end)
        copy_for_self(stage, bytes(first - start), into_, bytes(first - scope_.first),
                      bytes(end - first));
    };
    if (scope_.scans()) return take(operand_stage(sync_.member(), chunk), {0, items_});
    const Slice first = Slice::of(items_of(chunk), 0, sync_.size());
    const Slice kept = keeps_own_slice(chunk) ? own_slice(chunk) : Slice{items_, items_};
    if (kept.first != 0) take(result_stage(true, chunk), first);
    take(result_stage(false, chunk), {first.end, kept.first});
    take(result_stage(false, chunk), {kept.end, items_});
  }

 private:
  std::size_t bytes(std::size_t items) const { return items * from_.type->size(); }
  Buffer items_of(std::size_t chunk) const {
    return from_.slice(chunk * items_, std::min(items_, from_.count - chunk * items_));
  }
  Slice own_slice(std::size_t chunk) const {
    return Slice::of(items_of(chunk), sync_.member(), sync_.size());
  }
  // Whether the member wants all of the slice that it folds, and so folds it into its own buffer.
  bool keeps_own_slice(std::size_t chunk) const {
    const Slice slice = own_slice(chunk);
    return !scope_.scans() && scope_.includes(sync_.member()) &&
           chunk * items_ + slice.first >= scope_.first &&
           chunk * items_ + slice.end <= scope_.first + into_.count;
  }
  Buffer operand_stage(int member, std::size_t chunk) const {
    return bytes_at(sync_.lane().stage(member, first_stage_ + chunk), Lane::stage_bytes);
  }
  // Whose stage holds an operand of the fold.
  int writer_of(int operand) const {
    return uses_cliques() ? team_.clique_start(operand) : operand;
  }
  // A result replaces an operand that came from another core, whose lines this one has just
  // fetched.
  Buffer result_stage(bool of_first_slice, std::size_t chunk) const {
    return operand_stage(writer_of(of_first_slice ? 1 : 0), chunk);
  }

  // Folds a slice of a chunk, which begins at item `start` of the operands, into a stage. Others
  // have read the stage's lines, and a kernel's stores would have to fetch each of them back.
  void fold(PartOf operands, int count, std::size_t start, Slice slice, const Buffer& stage) {
    slice.for_pieces(from_, [&](std::size_t first, const Buffer& model) {
      const Buffer result = room_.like(model);
      folder_.fold(operands, count, start + first, result);
      copy_for_other(result, 0, stage, bytes(first), model.bytes());
    });
  }

  TeamSync& sync_;
  const Team& team_;
  const Buffer& from_;
  const Buffer& into_;
  const Scope& scope_;
  Folder folder_;
  Scratch room_;
  std::size_t items_;  // in a chunk
  std::uint64_t first_stage_ = sync_.stages_used;
  int first_sibling_ = sync_.member();
  std::vector<Buffer> siblings_;  // the operands of its clique
};

// For items that are too large for a stage. After round k, `partial` covers the 2^k members that
// end with this one.
Task reduce_by_doubling(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                        Scope scope) {
  Scratch partial_room;
  Scratch room;
  Buffer partial = partial_room.like(from);
  const Buffer theirs = room.like(from);
  copy(from, partial, 0, from.bytes());
  int distance = 1;
  const auto out = [&](int member) {
    return member == sync.member() + distance ? partial : no_buffer();
  };
  const auto in = [&](int member) {
    return member == sync.member() - distance ? theirs : no_buffer();
  };
  for (; distance < sync.size(); distance *= 2) {
    co_await team_alltoall(sync, out, in);
    if (sync.member() >= distance) reduction.apply(theirs.origin, partial.origin, partial.count);
  }
  if (scope.kind == Scope::exscan) {
    distance = 1;
    co_await team_alltoall(sync, out, in);
    partial = theirs;
  } else if (scope.kind != Scope::scan) {
    co_await team_broadcast(sync, partial, sync.size() - 1);
  }
  if (scope.includes(sync.member()))
    copy(partial.slice(scope.first, into.count), into, 0, into.bytes());
}

}  // namespace

// A stage is filled before one meeting, folded after it, and collected after the next. Every member
// waits at every meeting, so three in rotation are enough.
Task reduce_in_stages(TeamSync& sync, Buffer from, Buffer into, const Reduction& reduction,
                      Scope scope) {
  Stages stages(sync, from, into, reduction, scope);
  const bool fits = from.type->size() <= Lane::stage_bytes;
  co_await sync.room();
  // A clique can begin only when its members have met.
  if (fits && !stages.uses_cliques()) stages.stage(0);
  sync.open(Purpose::reduce, from.bytes()).put(Operands{from, nullptr, scope.kind, scope.root});
  sync.post();
  co_await sync.all();
  if (!same_shapes(sync)) co_return;
  if (!fits) {
    co_await reduce_by_doubling(sync, from, into, reduction, scope);
    co_return;
  }
  sync.stages_used += stages.chunks();
  const auto begin = [&] {
    stages.learn_operands();
    stages.stage(0);
  };
  if (stages.uses_cliques()) co_await meet_after(sync, begin);
  for (std::size_t chunk = 0; chunk < stages.chunks(); ++chunk) {
    const auto share = [&] {
      stages.reduce(chunk);
      if (chunk + 1 < stages.chunks()) stages.stage(chunk + 1);
    };
    co_await meet_after(sync, share);
    stages.collect(chunk);
  }
}

}  // namespace mpix::core::collectives
