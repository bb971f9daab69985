// The calls that begin and end epochs, and the flushes.
#include "mpix/entry/communicators/group_arguments.hpp"
#include "mpix/entry/windows/on_window.hpp"

namespace mpix::entry {
namespace {

// Says whether MPI_MODE_NOCHECK is absent. Like MPICH, takes any assertion in any call.
bool needs_check(int assertions) {
  constexpr int all = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                      MPI_MODE_NOSUCCEED;
  if ((assertions & ~all) != 0)
    core::fail(MPI_ERR_ASSERT, "{} is not a combination of a window's MPI_MODE_ assertions",
               assertions);
  return (assertions & MPI_MODE_NOCHECK) == 0;
}

void fence(int assertions, Window& window) {
  window.epochs().fence(assertions, core::local_error_of([&] { needs_check(assertions); }));
}

// A window of the base's may be given a group of ours.
template <bool exposes>
int open_epoch(Forward base, MPI_Group handle, int assertions, MPI_Win window_handle) {
  if (Window* window = resolve_window(window_handle)) {
    return guarded(base.call(), &window->communicator(), [&] {
      std::optional<core::Group> converted;
      const core::Group& group = is_our_group(handle)
                                     ? our_group(handle)
                                     : converted.emplace(core::Group::of_base(handle, {}));
      exposes ? window->epochs().post(group, needs_check(assertions))
              : window->epochs().start(group, needs_check(assertions));
    });
  }
  const BaseGroup group(handle);
  if (group.local_error) {
    MPIX_BASE(Win_call_errhandler)(window_handle, MPI_ERR_GROUP);
    return group.local_error->code_for(base.call().name);
  }
  return (exposes ? MPIX_BASE(Win_post) : MPIX_BASE(Win_start))(group.handle(), assertions,
                                                                window_handle);
}

void complete(Window& window) { window.epochs().complete(); }
void wait(Window& window) { window.epochs().end_exposure(true); }
void test(Window& window, int* flag) {
  int& result = required(flag, "flag");
  result = window.epochs().end_exposure(false) ? 1 : 0;
}

void lock(int type, int rank, int assertions, Window& window) {
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
    core::fail(MPI_ERR_LOCKTYPE, "the lock type is {}, not MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE",
               type);
  const bool checked = needs_check(assertions);
  if (is_target(window, rank)) window.epochs().lock(rank, type == MPI_LOCK_EXCLUSIVE, checked);
}

void unlock(int rank, Window& window) {
  if (is_target(window, rank)) window.epochs().unlock(rank);
}
void lock_all(int assertions, Window& window) { window.epochs().lock_all(needs_check(assertions)); }
void unlock_all(Window& window) { window.epochs().unlock_all(); }

struct QuickFlush {
  [[gnu::always_inline]] static bool run(int rank, MPI_Win handle) {
    Window* window = core::window_handles.find(handle);
    if (window == nullptr || !window->epochs().is_locked_directly(rank)) return false;
    window->flush_stores();
    return true;
  }
};

template <bool at_target>
void flush(int rank, Window& window) {
  if (is_target(window, rank)) window.epochs().flush(rank, at_target);
}
template <bool at_target>
void flush_all(Window& window) {
  window.epochs().flush_all(at_target);
}

// The standard allows it only under a lock, but it is harmless anywhere.
void sync(Window& window) { window.synchronize(); }

}  // namespace

MPIX_ENTRY(Win_fence, 2, OnWindow<fence>)
MPIX_ENTRY(Win_post, 3, Custom<open_epoch<true>>)
MPIX_ENTRY(Win_start, 3, Custom<open_epoch<false>>)
MPIX_ENTRY(Win_complete, 1, OnWindow<complete>)
MPIX_ENTRY(Win_wait, 1, OnWindow<wait>)
MPIX_ENTRY(Win_test, 2, OnWindow<test>)
MPIX_ENTRY(Win_lock, 4, OnWindow<lock>)
MPIX_ENTRY(Win_unlock, 2, OnWindow<unlock>)
MPIX_ENTRY(Win_lock_all, 2, OnWindow<lock_all>)
MPIX_ENTRY(Win_unlock_all, 1, OnWindow<unlock_all>)
MPIX_ENTRY(Win_flush, 2, Shortcut<QuickFlush, OnWindow<flush<true>>>)
MPIX_ENTRY(Win_flush_local, 2, Shortcut<QuickFlush, OnWindow<flush<false>>>)
MPIX_ENTRY(Win_flush_all, 1, OnWindow<flush_all<true>>)
MPIX_ENTRY(Win_flush_local_all, 1, OnWindow<flush_all<false>>)
MPIX_ENTRY(Win_sync, 1, OnWindow<sync>)

}  // namespace mpix::entry
