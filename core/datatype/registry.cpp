// The table of derived datatypes. A layout is learnt when an endpoint first uses the type.
#include "core/datatype/registry.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "core/datatype/decode.hpp"
#include "core/datatype/hold_count.hpp"
#include "core/error.hpp"
#include "core/handle_table.hpp"
#include "net/base.hpp"

namespace mpix::core {

struct LearntDatatype : Datatype {
  LearntDatatype(MPI_Datatype handle, bool counted, Arithmetic arithmetic = {})
      : root(decode_datatype(handle, store)) {
    static_cast<Datatype&>(*this) = Datatype(handle, root.layout, query_bounds(handle), arithmetic);
    counted_ = counted;
  }

  LayoutStore store;
  DecodedType root;
  mutable HoldCount holds;  // the table is the owner
  mutable const LearntDatatype* next_released = nullptr;
};

namespace {

// The counts and flags are guarded by the table's mutex.
struct TypeSlot {
  std::atomic<const LearntDatatype*> type{nullptr};
  std::mutex learning;
  int references = 0;  // the user's
  int lingering = 0;   // references that have passed to operations
  bool committed = false;
  bool permanent = false;
};

constinit BaseHandleTable<TypeSlot, abi::Datatype> slots;
constinit std::mutex mutex;
constinit std::atomic<const LearntDatatype*> released{nullptr};

template <class Change>
void change_slot(MPI_Datatype handle, const Change& change) {
  if (!slots.covers(handle)) return;
  TypeSlot& slot = slots.make(handle);
  const std::lock_guard lock(mutex);
  if (!slot.permanent) change(slot);
}

void add_permanent(MPI_Datatype handle, Arithmetic arithmetic) {
  change_slot(handle, [&](TypeSlot& slot) {
    slot.type.store(new LearntDatatype(handle, false, arithmetic), std::memory_order_release);
    slot.permanent = true;
  });
}

const LearntDatatype& learnt(const Datatype* type) {
  return *static_cast<const LearntDatatype*>(type);
}

void note_released(const LearntDatatype& type) {
  type.next_released = released.load();
  while (!released.compare_exchange_weak(type.next_released, &type)) {
  }
}

[[gnu::cold]] const Datatype& learn(MPI_Datatype handle, TypeSlot* slot) {
  if (handle == MPI_DATATYPE_NULL) fail(MPI_ERR_TYPE, "the datatype is MPI_DATATYPE_NULL");
  const auto shown = abi::number_of(handle);
  {
    const std::lock_guard lock(mutex);
    if (slot == nullptr || slot->references == 0)
      fail(MPI_ERR_TYPE, "{:#x} is not a datatype, or it was freed", shown);
    if (!slot->committed)
      fail(MPI_ERR_TYPE, "datatype {:#x} is not committed; call MPI_Type_commit first", shown);
  }
  // Endpoints tend to meet a new type together, and its layout may be large.
  const std::lock_guard lock(slot->learning);
  if (slot->type.load() == nullptr) slot->type.store(new LearntDatatype(handle, true));
  return *slot->type.load();
}

}  // namespace

const Datatype* Datatype::learnt_element() const {
  const MPI_Datatype element = learnt(this).root.element;
  return element != MPI_DATATYPE_NULL ? &find_datatype(element) : nullptr;
}

Datatype::Holder Datatype::new_holder() {
  static constinit std::atomic<std::uint32_t> made{0};
  return Holder{++made | 1U << 31};
}

void Datatype::add_hold() const { learnt(this).holds.add(); }
void Datatype::add_hold(Holder holder) const {
  learnt(this).holds.add(static_cast<std::uint32_t>(holder));
}

void Datatype::drop_hold() const {
  if (learnt(this).holds.drop()) note_released(learnt(this));
}
void Datatype::drop_hold(Holder holder) const {
  if (learnt(this).holds.drop(static_cast<std::uint32_t>(holder))) note_released(learnt(this));
}

void free_released_datatypes() {
  if (released.load(std::memory_order_relaxed) == nullptr) return;
  for (const LearntDatatype* next = released.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<const LearntDatatype> type(std::exchange(next, next->next_released));
    MPI_Datatype handle = type->handle();
    change_slot(handle, [](TypeSlot& slot) { --slot.lingering; });
    MPIX_BASE(Type_free)(&handle);
  }
}

void learn_predefined_datatypes() {
  add_permanent(MPI_SHORT_INT, {Number::short_int});
  add_permanent(MPI_LONG_INT, {Number::long_int});
  add_permanent(MPI_FLOAT_INT, {Number::float_int});
  add_permanent(MPI_DOUBLE_INT, {Number::double_int});
  add_permanent(MPI_LONG_DOUBLE_INT, {Number::long_double_int});
}

const Datatype& find_derived_datatype(MPI_Datatype handle) {
  TypeSlot* slot = slots.find(handle);
  const Datatype* type = slot ? slot->type.load(std::memory_order_acquire) : nullptr;
  return type ? *type : learn(handle, slot);
}

bool is_live_datatype(MPI_Datatype handle) {
  if (find_predefined_datatype(handle) != nullptr) return true;
  const TypeSlot* slot = slots.find(handle);
  const std::lock_guard lock(mutex);
  return slot != nullptr && slot->references + slot->lingering > 0;
}

const Datatype* find_predefined_datatype(MPI_Datatype handle) {
  if (const Datatype* built_in = find_built_in_datatype(handle)) return built_in;
  const TypeSlot* slot = slots.find(handle);
  if (slot == nullptr) return nullptr;
  const std::lock_guard lock(mutex);
  return slot->permanent ? slot->type.load() : nullptr;
}

void note_constructed(MPI_Datatype handle) {
  change_slot(handle, [](TypeSlot& slot) {
    slot.references = 1;
    slot.committed = false;
  });
}

void note_committed(MPI_Datatype handle) {
  change_slot(handle, [](TypeSlot& slot) {
    // A duplicate, or the work of a constructor that only a later base has.
    if (slot.references == 0) slot.references = 1;
    slot.committed = true;
  });
}

void note_parameterised(MPI_Datatype handle) {
  if (!slots.covers(handle)) return;
  const int combiner = TypeEnvelope(handle).combiner;
  const int type_class = combiner == MPI_COMBINER_F90_INTEGER ? MPI_TYPECLASS_INTEGER
                         : combiner == MPI_COMBINER_F90_REAL  ? MPI_TYPECLASS_REAL
                                                              : MPI_TYPECLASS_COMPLEX;
  MPI_Datatype named = MPI_DATATYPE_NULL;
  check_code(MPIX_BASE(Type_match_size)(type_class, static_cast<int>(query_bounds(handle).extent),
                                        &named));
  add_permanent(handle, find_datatype(named).arithmetic());
}

void note_contents(MPI_Datatype parent, const MPI_Datatype* parts) {
  for (const MPI_Datatype part : std::span(parts, TypeEnvelope(parent).datatypes))
    change_slot(part, [](TypeSlot& slot) { ++slot.references; });
}

bool note_free(MPI_Datatype handle) {
  TypeSlot* slot = slots.find(handle);
  if (slot == nullptr) return true;
  const std::lock_guard lock(mutex);
  if (slot->references == 0 && slot->lingering > 0)
    fail(MPI_ERR_TYPE, "datatype {:#x} was already freed", abi::number_of(handle));
  if (slot->references == 0 || --slot->references > 0) return true;
  const LearntDatatype* type = slot->type.exchange(nullptr);
  if (type != nullptr && !type->holds.drop_owners()) {
    ++slot->lingering;
    return false;
  }
  delete type;
  return true;
}

}  // namespace mpix::core
