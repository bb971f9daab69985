// Gives each thread that starts a thread communicator one of its endpoints.
#include "core/models/thread_communicator.hpp"

#include <dlfcn.h>

#include <condition_variable>
#include <unordered_map>

#include "core/diagnosis/attachments.hpp"
#include "core/diagnosis/stall.hpp"
#include "core/progress/progress_thread.hpp"
#include "core/runtime.hpp"
#include "threads/placement.hpp"

// Null unless the program has an OpenMP run-time, so that the library needs none.
extern "C" [[gnu::weak, gnu::visibility("default")]] int omp_get_num_threads();
extern "C" [[gnu::weak, gnu::visibility("default")]] int omp_get_thread_num();

namespace mpix::core {
namespace {

using TeamQuery = int (*)();

// A run-time that dlopen brought in, as it does under mpix-run, came too late for the weak symbol.
TeamQuery team_query(TeamQuery linked, const char* name) {
  if (linked != nullptr) return linked;
  for (const char* library : {"libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so"}) {
    if (void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD))
      return reinterpret_cast<TeamQuery>(dlsym(loaded, name));
  }
  return nullptr;
}

struct RankSlot : ThreadRank {
  bool taken = false;
};

// The link to this thread's slot in that communicator, or else the null link at the end.
ThreadRank*& link_to(MPI_Comm handle) {
  ThreadRank** link = &thread_ranks;
  while (*link != nullptr && (*link)->handle != handle) link = &(*link)->next;
  return *link;
}

class Threadcomm {
 public:
  Threadcomm(const NewEndpoints& made, const ErrorHandler::Pointer& handler)
      : handle_(communicator_handles.add(nullptr)) {
    for (std::size_t i = 0; i < made.endpoints.size(); ++i) {
      Communicator& communicator =
          Communicator::create(*made.endpoints[i], made.membership(i), handler, handle_);
      communicator.of_threads = true;
      slots_.push_back({{handle_, &communicator}});
    }
  }
  ~Threadcomm() {
    for (const RankSlot& slot : slots_) slot.communicator->release();
    communicator_handles.remove(handle_);
  }
  Threadcomm(const Threadcomm&) = delete;
  Threadcomm& operator=(const Threadcomm&) = delete;

  MPI_Comm handle() const { return handle_; }
  Communicator& first() const { return *slots_[0].communicator; }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw RoutedError({MPI_ERR_COMM, cause}, handle_, first().error_handler());
  }

  RankSlot& take() {
    std::unique_lock lock(mutex_);
    refuse_if_abandoned(lock);
    if (team_size_ == nullptr || team_size_() != std::ssize(slots_)) {
      return take_in_order_of_arrival(lock);
    }
    RankSlot& slot = slots_[thread_number_()];
    if (slot.taken) {
      lock.unlock();
      refuse(fmt::format("another thread with the number {} has started it and not finished",
                         thread_number_()));
    }
    return occupy(slot);
  }

  void leave(RankSlot& slot) {
    const std::lock_guard lock(mutex_);
    slot.taken = false;
    if (--taken_ == 0) changed_.notify_all();
  }

  // For a thread that exits while it holds a slot. The other ranks cannot know how far it had come.
  void abandon(RankSlot& slot) {
    const std::lock_guard lock(mutex_);
    slot.taken = false;
    --taken_;
    abandoned_ = true;
    changed_.notify_all();
  }

  bool in_use() {
    const std::lock_guard lock(mutex_);
    return taken_ > 0;
  }

 private:
  void refuse_if_abandoned(std::unique_lock<std::mutex>& lock) const {
    if (!abandoned_) return;
    lock.unlock();
    refuse(
        "a thread that had started it ended without MPIX_Threadcomm_finish: it can only be freed");
  }

  RankSlot& occupy(RankSlot& slot) {
    slot.taken = true;
    ++taken_;
    return slot;
  }

  // Waits for the others. Otherwise a quick thread could finish, start again, and take the place
  // of one that has not come yet.
  RankSlot& take_in_order_of_arrival(std::unique_lock<std::mutex>& lock) {
    await(lock, [&] { return arrived_ > 0 || taken_ == 0 || abandoned_; });
    refuse_if_abandoned(lock);
    RankSlot& slot = occupy(slots_[arrived_++]);
    const std::uint64_t round = rounds_;
    if (arrived_ == slots_.size()) {
      arrived_ = 0;
      ++rounds_;
      changed_.notify_all();
    }
    await(lock, [&] { return rounds_ != round; });
    return slot;
  }

  template <class Condition>
  void await(std::unique_lock<std::mutex>& lock, Condition condition) {
    const auto start = std::chrono::steady_clock::now();
    while (!changed_.wait_for(lock, longest_tick, condition)) {
      lock.unlock();
      watch_for_stall(nullptr, std::chrono::steady_clock::now() - start);
      lock.lock();
    }
  }

  const TeamQuery team_size_ = team_query(omp_get_num_threads, "omp_get_num_threads");
  const TeamQuery thread_number_ = team_query(omp_get_thread_num, "omp_get_thread_num");
  MPI_Comm handle_;
  std::vector<RankSlot> slots_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t taken_ = 0;
  std::size_t arrived_ = 0;
  std::uint64_t rounds_ = 0;
  bool abandoned_ = false;
};

struct Threadcomms {
  std::mutex mutex;
  std::unordered_map<MPI_Comm, std::shared_ptr<Threadcomm>> by_handle;
  std::once_flag freed_at_finalize;
};

Threadcomms& threadcomms() {
  static auto* const instance = new Threadcomms;
  return *instance;
}

std::shared_ptr<Threadcomm> find_threadcomm(MPI_Comm handle) {
  const std::lock_guard lock(threadcomms().mutex);
  const auto found = threadcomms().by_handle.find(handle);
  return found != threadcomms().by_handle.end() ? found->second : nullptr;
}

std::shared_ptr<Threadcomm> checked_threadcomm(MPI_Comm handle) {
  auto threadcomm = find_threadcomm(handle);
  if (!threadcomm)
    fail(MPI_ERR_COMM, "{:#x} is not a handle that MPIX_Threadcomm_init returned",
         abi::number_of(handle));
  return threadcomm;
}

// Notices a thread that ends without having finished. It keeps its own list, since MPI_Finalize
// may have freed the slots by then.
struct StartedByThread {
  ~StartedByThread() {
    for (const auto& [weak, slot] : slots) {
      if (const auto threadcomm = weak.lock()) threadcomm->abandon(*slot);
    }
  }
  std::vector<std::pair<std::weak_ptr<Threadcomm>, RankSlot*>> slots;
};
thread_local StartedByThread started;

}  // namespace

MPI_Comm create_thread_communicator(const Parent& parent, const CreationArguments& arguments,
                                    const ErrorHandler::Pointer& handler) {
  const auto threadcomm =
      std::make_shared<Threadcomm>(create_endpoints(parent, arguments), handler);
  std::call_once(threadcomms().freed_at_finalize, [] {
    runtime().at_finalize([] {
      thread_ranks = nullptr;
      threadcomms().by_handle.clear();
    });
  });
  const std::lock_guard lock(threadcomms().mutex);
  threadcomms().by_handle[threadcomm->handle()] = threadcomm;
  return threadcomm->handle();
}

void start_thread_communicator(MPI_Comm handle) {
  const auto threadcomm = checked_threadcomm(handle);
  if (link_to(handle) != nullptr) threadcomm->refuse("this thread has started it already");
  RankSlot& slot = threadcomm->take();
  slot.next = std::exchange(thread_ranks, &slot);
  started.slots.emplace_back(threadcomm, &slot);
  threads::bind_thread(slot.communicator->endpoint().home());
  note_attachment(slot.communicator->endpoint().card().address);
}

void finish_thread_communicator(MPI_Comm handle) {
  const auto threadcomm = checked_threadcomm(handle);
  auto* const slot = static_cast<RankSlot*>(link_to(handle));
  if (slot == nullptr) threadcomm->refuse("this thread has not started it");
  // As in MPICH, attributes end here: the next thread in this slot may be another.
  slot->communicator->attributes.discard(handle);
  link_to(handle) = slot->next;
  std::erase_if(started.slots, [&](const auto& each) { return each.second == slot; });
  note_detachment(slot->communicator->endpoint().card().address);
  threadcomm->leave(*slot);
}

void free_thread_communicator(MPI_Comm handle) {
  const auto threadcomm = checked_threadcomm(handle);
  if (threadcomm->in_use()) threadcomm->refuse("a thread has started it and not finished");
  const std::lock_guard lock(threadcomms().mutex);
  threadcomms().by_handle.erase(handle);
}

Communicator* resolve_thread_communicator(MPI_Comm handle, Use use) {
  if (const ThreadRank* slot = link_to(handle)) [[likely]]
    return slot->communicator;
  const auto threadcomm = find_threadcomm(handle);
  if (threadcomm && use != Use::size) {
    threadcomm->refuse("this thread has no rank in it yet: call MPIX_Threadcomm_start first");
  }
  return threadcomm ? &threadcomm->first() : nullptr;
}

}  // namespace mpix::core
