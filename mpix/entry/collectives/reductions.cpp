// The collectives that combine data.
#include <climits>

#include "core/collectives/at_once.hpp"
#include "mpix/entry/collectives/arguments.hpp"
#include "mpix/entry/collectives/forms.hpp"

namespace mpix::entry {
namespace {

using core::Buffer;
using core::Collective;
using core::Operation;
using core::Reduction;
using core::collectives::Scope;

// The operand of a rank that also gets a result.
[[gnu::always_inline]] inline Buffer operand_for(const Communicator& communicator, const void* from,
                                                 const Buffer& result) {
  if (means_in_place(communicator, from)) return result;
  // The count and the type have passed already.
  const Buffer operand =
      from == nullptr || from == MPI_IN_PLACE
          ? real_buffer(from, static_cast<MPI_Count>(result.count), result.type->handle())
          : Buffer{core::bytes_at(from, 0).origin, result.count, result.type};
  check_distinct(communicator, operand, result);
  return operand;
}

Operation reduce(Communicator& communicator, const void* from, void* into, MPI_Count count,
                 MPI_Datatype type, MPI_Op op, int root) {
  const Role role = role_for(communicator, root);
  Operation operation{Collective::reduce, {}, {}, root};
  if (!role.root && !role.leaf) return operation;
  operation.reduction.emplace(op, core::find_datatype(type));
  if (role.root) operation.receive = real_buffer(into, count, type);
  if (role.leaf) {
    operation.send = role.root ? operand_for(communicator, from, operation.receive.first)
                               : real_buffer(from, count, type);
  }
  return operation;
}

template <Collective kind>
[[gnu::always_inline]] inline Operation unrooted(Communicator& communicator, const void* from,
                                                 void* into, MPI_Count count, MPI_Datatype type,
                                                 MPI_Op op) {
  if (kind != Collective::allreduce && communicator.inter()) {
    core::fail(MPI_ERR_COMM, "scans are not defined on intercommunicators");
  }
  if (kind == Collective::exscan && communicator.rank() == 0 && into == nullptr &&
      from != MPI_IN_PLACE) {
    // That rank has no result, so it needs no buffer for one.
    const Buffer operand = real_buffer(from, count, type);
    return {kind, operand, {}, 0, Reduction(op, *operand.type)};
  }
  const Buffer result = real_buffer(into, count, type);
  return {kind, operand_for(communicator, from, result), result, 0, Reduction(op, *result.type)};
}

// `counts` is null for equal parts. On an intercommunicator both are the local group's.
Operation reduce_scatter(Communicator& communicator, const void* from, void* into,
                         const CountArray* counts, MPI_Count count, MPI_Datatype type, MPI_Op op) {
  const auto count_of = [&](int rank) { return counts != nullptr ? (*counts)[rank] : count; };
  MPI_Count total = 0;
  for (int rank = 0; rank < communicator.size(); ++rank) {
    if (count_of(rank) < 0 || __builtin_add_overflow(total, count_of(rank), &total)) {
      core::fail(MPI_ERR_COUNT, "the count for rank {} is {}", rank, count_of(rank));
    }
  }
  const bool in_place = means_in_place(communicator, from);
  const Buffer operand = real_buffer(in_place ? into : from, total, type);
  const Buffer result = real_buffer(into, count_of(communicator.rank()), type);
  if (!in_place) check_distinct(communicator, operand, result);

  core::Parts parts(operand.slice(0, count));
  std::ptrdiff_t first = 0;
  for (int rank = 0; counts != nullptr && rank < communicator.size(); first += count_of(rank++)) {
    parts.list.push_back(operand.slice(first, count_of(rank)));
  }
  return {Collective::reduce_scatter,
          std::move(parts),
          result,
          0,
          Reduction(op, *result.type),
          in_place,
          counts != nullptr ? core::Variant::v : core::Variant::regular};
}

template <Collective kind>
struct Operands {
  [[gnu::always_inline]] Operation operation(Communicator& communicator) const {
    if (kind == Collective::reduce) return reduce(communicator, from, into, count, type, op, root);
    if (kind != Collective::reduce_scatter)
      return unrooted<kind>(communicator, from, into, count, type, op);
    if (counts && counts->address() == nullptr)
      core::fail(MPI_ERR_ARG, "the array of counts is a null pointer");
    return reduce_scatter(communicator, from, into, counts ? &*counts : nullptr, count, type, op);
  }

  [[gnu::always_inline]] bool run_at_once(Communicator& communicator) const {
    constexpr bool scatters = kind == Collective::reduce_scatter;
    const bool gets_result = kind != Collective::reduce || root == communicator.rank();
    const core::Datatype* built_in = core::find_built_in_datatype(type);
    if (built_in == nullptr || count < 1 || count > INT_MAX || from == nullptr ||
        (gets_result && (into == nullptr || into == from || into == MPI_IN_PLACE)) ||
        (from == MPI_IN_PLACE && (scatters || !gets_result))) {
      return false;
    }
    const core::Kernel kernel = find_kernel(abi::op_of(op), built_in->arithmetic());
    const auto items = static_cast<std::size_t>(count);
    const Buffer result{static_cast<std::byte*>(into), items, built_in};
    std::byte* const operand = core::bytes_at(from == MPI_IN_PLACE ? into : from, 0).origin;
    if (kind == Collective::allreduce && kernel != nullptr &&
        core::collectives::allreduce_at_once(communicator, operand, result, kernel)) {
      return true;
    }
    if (core::checking || communicator.inter() || root < 0 || root >= communicator.size())
      return false;
    const Scope scope{kind == Collective::scan     ? Scope::scan
                      : kind == Collective::exscan ? Scope::exscan
                      : scatters                   ? Scope::scattered
                                                   : Scope::whole,
                      kind == Collective::reduce ? root : core::collectives::everyone,
                      scatters ? communicator.rank() * items : 0};
    return reduce_at_once(communicator,
                          {operand, scatters ? communicator.size() * items : items, built_in},
                          result, Reduction(op, *built_in), scope);
  }

  const void* from;
  void* into;
  MPI_Count count;
  MPI_Datatype type;
  MPI_Op op;
  int root = 0;
  std::optional<CountArray> counts{};  // in the place of `count`
};

// ---- The standard's lists of parameters ----

Operands<Collective::reduce> with_root(const void* from, void* into, MPI_Count count,
                                       MPI_Datatype type, MPI_Op op, int root) {
  return {from, into, count, type, op, root};
}

template <Collective kind>
Operands<kind> with_count(const void* from, void* into, MPI_Count count, MPI_Datatype type,
                          MPI_Op op) {
  return {from, into, count, type, op};
}

Operands<Collective::reduce_scatter> with_counts(const void* from, void* into, CountArray counts,
                                                 MPI_Datatype type, MPI_Op op) {
  return {from, into, 0, type, op, 0, counts};
}

}  // namespace

MPIX_COLLECTIVE(Reduce, Ireduce, with_root, 7, 8, 9)
MPIX_COLLECTIVE(Allreduce, Iallreduce, with_count<Collective::allreduce>, 6, 7, 8)
MPIX_COLLECTIVE(Scan, Iscan, with_count<Collective::scan>, 6, 7, 8)
MPIX_COLLECTIVE(Exscan, Iexscan, with_count<Collective::exscan>, 6, 7, 8)
MPIX_COLLECTIVE(Reduce_scatter, Ireduce_scatter, with_counts, 6, 7, 8)
MPIX_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, with_count<Collective::reduce_scatter>,
                6, 7, 8)

}  // namespace mpix::entry
