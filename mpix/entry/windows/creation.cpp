// The calls that make and free windows, and that attach and find their memory.
#include <algorithm>
#include <utility>

#include "mpix/entry/communicators/arguments.hpp"
#include "mpix/entry/infos.hpp"
#include "mpix/entry/windows/hints.hpp"
#include "mpix/entry/windows/on_window.hpp"

namespace mpix::entry {
namespace {

using core::fail;
using core::rma::Flavor;

void check_memory(const void* base, MPI_Aint size, bool brought) {
  if (size < 0) fail(MPI_ERR_SIZE, "the size is {}", size);
  if (brought && base == nullptr && size > 0)
    fail(MPI_ERR_BASE, "the base is a null pointer, but the size is {}", size);
}

// Where the call allocates, `base` is where the user wants the address.
void make(Flavor flavor, void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info,
          Communicator& parent, MPI_Win* result) {
  require_intra(parent);
  const bool allocates = flavor == Flavor::allocate || flavor == Flavor::shared;
  core::WindowArguments arguments{flavor, {static_cast<std::uint64_t>(size), unit}, base};
  WindowHints hints;
  const auto local_error = core::local_error_of([&] {
    required(result, "win") = MPI_WIN_NULL;
    check_memory(base, size, flavor == Flavor::create);
    if (unit < 1) fail(MPI_ERR_DISP, "disp_unit is {}, but must be positive", unit);
    if (allocates) required(static_cast<void**>(base), "baseptr");
    hints = hints_for_creation(info, arguments);
  });
  Window& window = core::create_window(parent, arguments, local_error);
  window.hints = std::move(hints);
  if (allocates) *static_cast<void**>(base) = window.own().at(0);
  *result = window.handle();
}

void create(void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info, Communicator& parent,
            MPI_Win* result) {
  make(Flavor::create, base, size, unit, info, parent, result);
}

template <Flavor flavor>
void allocate(MPI_Aint size, MPI_Aint unit, MPI_Info info, Communicator& parent, void* base,
              MPI_Win* result) {
  make(flavor, base, size, unit, info, parent, result);
}

void create_dynamic(MPI_Info info, Communicator& parent, MPI_Win* result) {
  make(Flavor::dynamic, nullptr, 0, 1, info, parent, result);
}

int free(Forward base, MPI_Win* handle) {
  Window* window = resolve_window(required(handle, "win"));
  if (window == nullptr) return base();
  return guarded(base.call(), &window->communicator(), [&] {
    core::free_window(*window, {});
    *handle = MPI_WIN_NULL;
  });
}

core::rma::AttachedMemory& attached_memory(Window& window) {
  if (!window.own().attached)
    fail(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
  return *window.own().attached;
}

void attach(Window& window, void* base, MPI_Aint size) {
  auto& memory = attached_memory(window);
  check_memory(base, size, true);
  if (!memory.attach({reinterpret_cast<std::uintptr_t>(base), static_cast<std::uint64_t>(size)}))
    fail(MPI_ERR_RMA_ATTACH, "the {} bytes at {} overlap memory that is attached already", size,
         base);
}

void detach(Window& window, const void* base) {
  if (!attached_memory(window).detach(reinterpret_cast<std::uintptr_t>(base)))
    fail(MPI_ERR_BASE, "no attached memory starts at {}", base);
}

template <class Unit>
void shared_query(Window& window, int rank, MPI_Aint* size, Unit* unit, void* base) {
  const core::rma::Table& table = window.table();
  // Since MPI 4.1 the call also tells what can be reached of other windows.
  constexpr bool any_memory = MPIX_MPI_VERSION >= 41;
  if (any_memory ? table.flavor() == Flavor::dynamic : table.flavor() != Flavor::shared)
    fail(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_allocate_shared");
  if (!is_target(window, rank)) {
    const auto first =
        std::ranges::find_if(table.members(), [](const auto& member) { return member.size > 0; });
    rank = (first != table.members().end() ? *first : table.members().front()).rank;
  }
  const core::rma::Exposure* member = table.member(rank);
  if (!std::in_range<Unit>(table.shape(rank).unit))
    fail(MPI_ERR_ARG, "disp_unit is {}, which needs MPI_Win_shared_query_c",
         table.shape(rank).unit);
  required(size, "size") = member != nullptr ? static_cast<MPI_Aint>(member->size) : 0;
  required(unit, "disp_unit") = static_cast<Unit>(table.shape(rank).unit);
  required(static_cast<void**>(base), "baseptr") = member != nullptr ? member->at(0) : nullptr;
}

}  // namespace

MPIX_ENTRY_WITH_LARGE(Win_create, 6, ReadsInfo<3, OnCommunicator<create>>)
MPIX_ENTRY_WITH_LARGE(Win_allocate, 6, ReadsInfo<2, OnCommunicator<allocate<Flavor::allocate>>>)
MPIX_ENTRY_WITH_LARGE(Win_allocate_shared, 6,
                      ReadsInfo<2, OnCommunicator<allocate<Flavor::shared>>>)
MPIX_ENTRY(Win_create_dynamic, 3, ReadsInfo<0, OnCommunicator<create_dynamic>>)
MPIX_ENTRY(Win_free, 1, Custom<free>)
MPIX_ENTRY(Win_attach, 3, OnWindow<attach>)
MPIX_ENTRY(Win_detach, 2, OnWindow<detach>)
MPIX_ENTRY(Win_shared_query, 5, OnWindow<shared_query<int>>)
MPIX_ENTRY(Win_shared_query_c, 5, OnWindow<shared_query<MPI_Aint>>)

}  // namespace mpix::entry
