// Puts, gets and accumulates: checks their arguments, and turns them into operations.
#include "core/collectives/operation.hpp"
#include "core/messages/messages.hpp"
#include "mpix/entry/windows/on_window.hpp"
#include "mpix/entry/windows/quick.hpp"

namespace mpix::entry {
namespace {

using core::Buffer;
using core::Datatype;
using core::fail;
using core::no_buffer;
using core::rma::Action;
using core::rma::Update;
using core::rma::Verb;

// A buffer's three arguments, not yet checked.
struct Side {
  const void* address = nullptr;
  MPI_Count count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
};

struct Arguments {
  Verb verb;
  Side operand;
  Side result;
  int rank;
  MPI_Aint displacement;
  MPI_Count count;
  MPI_Datatype type;
  MPI_Op op = MPI_OP_NULL;
  const void* compared = nullptr;
  bool compares = false;
};

// With MPI_PROC_NULL as the target, a buffer may be null.
Buffer checked_side(const Side& side, bool used) {
  if (used) return core::checked_buffer(side.address, side.count, side.type);
  const Buffer shape = core::checked_buffer(&side, side.count, side.type);
  return {nullptr, shape.count, shape.type};
}

Action checked_action(const Arguments& given) {
  if (!is_atomic(given.verb)) return given.verb == Verb::put ? Action::replace : Action::no_op;
  if (given.compares) return Action::compare_and_swap;
  const auto action = action_of(given.op);
  if (!action)
    fail(MPI_ERR_OP, "the op must be a predefined one, but is {:#x}", abi::number_of(given.op));
  if (action == Action::no_op && given.verb == Verb::accumulate)
    fail(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch");
  return *action;
}

const Datatype& element_of(const Buffer& buffer, const char* name) {
  const Datatype* element = buffer.type->element();
  if (element == nullptr)
    fail(MPI_ERR_TYPE, "the {} datatype is built from more than one predefined type", name);
  return *element;
}

// Names such as MPI_LONG and MPI_INT64_T are taken as one type.
void choose_update(core::rma::OneSidedOperation& operation, Action action) {
  const Datatype& element = element_of(operation.target, "target");
  for (const auto& [buffer, name] :
       {std::pair{&operation.operand, "origin"}, {&operation.result, "result"}}) {
    if (buffer->bytes() == 0 || action == Action::compare_and_swap) continue;
    const Datatype& other = element_of(*buffer, name);
    if (other.size() != element.size() || other.arithmetic().number != element.arithmetic().number)
      fail(MPI_ERR_TYPE, "the {} and target datatypes are built from different predefined types",
           name);
  }
  const auto update = Update::of(action, element.arithmetic());
  if (!update && action == Action::compare_and_swap)
    fail(MPI_ERR_TYPE, "only an integer, a logical value or a byte can be compared and swapped");
  if (!update) {
    fail(MPI_ERR_OP, "MPI_{} is not defined on datatype {:#x}",
         core::predefined_op_name(static_cast<core::Op>(action)), abi::number_of(element.handle()));
  }
  operation.update = *update;
  operation.unit = element.size();
}

// As in a message, the data may be shorter than the buffer that takes it.
std::size_t bytes_moved(const core::rma::OneSidedOperation& operation, Action action) {
  const std::size_t room = operation.target.bytes();
  const std::size_t sent = action == Action::no_op || action == Action::compare_and_swap
                               ? room
                               : operation.operand.bytes();
  if (sent > room)
    fail(MPI_ERR_TRUNCATE, "the origin has {} bytes, but the target's buffer only {}", sent, room);
  if (fetches(operation.verb) && sent > operation.result.bytes())
    fail(MPI_ERR_TRUNCATE, "{} bytes are fetched, but their buffer has only {}", sent,
         operation.result.bytes());
  return sent;
}

core::Request* issue(Window& window, const Arguments& given, bool wants_request) {
  const bool used = is_target(window, given.rank);
  const Action action = checked_action(given);
  core::rma::OneSidedOperation operation{
      given.verb,
      Update(action),
      action != Action::no_op ? checked_side(given.operand, used) : no_buffer(),
      fetches(given.verb) ? checked_side(given.result, used) : no_buffer(),
      given.rank,
      given.displacement,
      checked_side({nullptr, given.count, given.type}, false),
      0};
  if (!used) return wants_request ? &core::completed_request(window.communicator()) : nullptr;
  if (given.displacement < 0 && !window.own().attached) {
    fail(MPI_ERR_DISP, "the displacement is {} in the window of rank {}, whose size is {}",
         given.displacement, given.rank, window.table().shape(given.rank).size);
  }
  operation.bytes = bytes_moved(operation, action);
  if (is_atomic(given.verb) && operation.bytes != 0) choose_update(operation, action);
  if (!given.compares) return window.issue(operation, wants_request);
  const ValuePair pair(given.operand.address,
                       checked_side({given.compared, 1, given.type}, true).origin, operation.bytes);
  operation.operand = core::bytes_at(pair.bytes.data(), 2 * operation.bytes);
  return window.issue(operation, false);
}

// A short way for a few items of one built-in type. Like those of quick.hpp, it leaves all that is
// unusual or wrong to issue().
[[gnu::always_inline]] inline bool send_small(Window& window, const Arguments& given) {
  const Datatype* type = core::find_built_in_datatype(given.type);
  const auto fits = [&](const Side& side) {
    return side.type == given.type && side.count == given.count && side.address != nullptr;
  };
  const bool has_operand = given.verb != Verb::get && given.op != MPI_NO_OP;
  if (type == nullptr || given.compares || static_cast<std::size_t>(given.count) - 1 >= 64 ||
      (has_operand && !fits(given.operand)) || (fetches(given.verb) && !fits(given.result))) {
    return false;
  }
  std::optional<Update> update(has_operand ? Action::replace : Action::no_op);
  if (is_atomic(given.verb)) {
    const auto action = action_of(given.op);
    if (!action || !(has_operand || fetches(given.verb))) return false;
    update = Update::of(*action, type->arithmetic());
  }
  return update && window.send_small(given.verb, *update, given.operand.address,
                                     const_cast<void*>(given.result.address), given.rank,
                                     given.displacement, given.count * type->size());
}

// `request` is the last parameter of the request forms, and absent in the others.
[[gnu::always_inline]] inline void start(Window& window, const Arguments& given) {
  if (!send_small(window, given)) issue(window, given, false);
}
void start(Window& window, const Arguments& given, MPI_Request* request) {
  MPI_Request& result = required(request, "request") = MPI_REQUEST_NULL;
  result = issue(window, given, true)->handle();
}

template <class... Request>
void put(const void* from, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, Window& window, Request... request) {
  start(window, {Verb::put, {from, count, type}, {}, rank, displacement, target_count, target_type},
        request...);
}

template <class... Request>
void get(void* into, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, Window& window, Request... request) {
  start(window, {Verb::get, {}, {into, count, type}, rank, displacement, target_count, target_type},
        request...);
}

template <class... Request>
void accumulate(const void* from, MPI_Count count, MPI_Datatype type, int rank,
                MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                Window& window, Request... request) {
  start(window,
        {Verb::accumulate,
         {from, count, type},
         {},
         rank,
         displacement,
         target_count,
         target_type,
         op},
        request...);
}

template <class... Request>
void get_accumulate(const void* from, MPI_Count count, MPI_Datatype type, void* into,
                    MPI_Count result_count, MPI_Datatype result_type, int rank,
                    MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                    MPI_Op op, Window& window, Request... request) {
  start(window,
        {Verb::get_accumulate,
         {from, count, type},
         {into, result_count, result_type},
         rank,
         displacement,
         target_count,
         target_type,
         op},
        request...);
}

void require_predefined(MPI_Datatype type) {
  if (!core::find_datatype(type).predefined())
    fail(MPI_ERR_TYPE, "the datatype must be a predefined one");
}

void fetch_and_op(const void* from, void* into, MPI_Datatype type, int rank, MPI_Aint displacement,
                  MPI_Op op, Window& window) {
  require_predefined(type);
  get_accumulate(from, 1, type, into, 1, type, rank, displacement, 1, type, op, window);
}

void compare_and_swap(const void* value, const void* compared, void* into, MPI_Datatype type,
                      int rank, MPI_Aint displacement, Window& window) {
  require_predefined(type);
  start(window, {Verb::get_accumulate,
                 {value, 1, type},
                 {into, 1, type},
                 rank,
                 displacement,
                 1,
                 type,
                 MPI_OP_NULL,
                 compared,
                 true});
}

template <bool puts, auto body>
using Move = Shortcut<QuickMove<puts, true>, Shortcut<QuickMove<puts, false>, OnWindow<body>>>;

}  // namespace

MPIX_ENTRY_WITH_LARGE(Put, 8, Move<true, put<>>)
MPIX_ENTRY_WITH_LARGE(Get, 8, Move<false, get<>>)
MPIX_ENTRY_WITH_LARGE(Accumulate, 9, Shortcut<QuickAccumulate, OnWindow<accumulate<>>>)
MPIX_ENTRY_WITH_LARGE(Get_accumulate, 12, OnWindow<get_accumulate<>>)
MPIX_ENTRY(Fetch_and_op, 7, Shortcut<QuickFetchAndOp, OnWindow<fetch_and_op>>)
MPIX_ENTRY(Compare_and_swap, 7, Shortcut<QuickCompareAndSwap, OnWindow<compare_and_swap>>)
MPIX_ENTRY_WITH_LARGE(Rput, 9, OnWindow<put<MPI_Request*>>)
MPIX_ENTRY_WITH_LARGE(Rget, 9, OnWindow<get<MPI_Request*>>)
MPIX_ENTRY_WITH_LARGE(Raccumulate, 10, OnWindow<accumulate<MPI_Request*>>)
MPIX_ENTRY_WITH_LARGE(Rget_accumulate, 13, OnWindow<get_accumulate<MPI_Request*>>)

}  // namespace mpix::entry
