// Seats threads at a thread communicator's endpoints.
#include "core/models/thread_communicator.hpp"

#include <dlfcn.h>

#include <condition_variable>
#include <unordered_map>

#include "core/diagnosis/attachments.hpp"
#include "core/diagnosis/stall.hpp"
#include "core/process/progress.hpp"
#include "core/process/runtime.hpp"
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

struct Seat : ThreadRank {
  bool taken = false;
};

// The link that leads to the thread's seat there, or else the null one at the end.
ThreadRank*& link_to(MPI_Comm handle) {
  ThreadRank** link = &thread_ranks;
  while (*link != nullptr && (*link)->handle != handle) link = &(*link)->next;
  return *link;
}

class Table {
 public:
  Table(const NewEndpoints& made, const ErrorHandler::Pointer& handler)
      : handle_(communicator_handles.add(nullptr)) {
    for (std::size_t i = 0; i < made.endpoints.size(); ++i) {
      Communicator& communicator =
          Communicator::create(*made.endpoints[i], made.membership(i), handler, handle_);
      communicator.of_threads = true;
      seats_.push_back({{handle_, &communicator}});
    }
  }
  ~Table() {
    for (const Seat& seat : seats_) seat.communicator->release();
    communicator_handles.remove(handle_);
  }
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  MPI_Comm handle() const { return handle_; }
  Communicator& first() const { return *seats_[0].communicator; }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw RoutedError({MPI_ERR_COMM, cause}, handle_, first().error_handler());
  }

  Seat& take() {
    std::unique_lock lock(mutex_);
    refuse_if_abandoned(lock);
    if (team_size_ == nullptr || team_size_() != std::ssize(seats_)) {
      return take_in_order_of_arrival(lock);
    }
    Seat& seat = seats_[thread_number_()];
    if (seat.taken) {
      lock.unlock();
      refuse(text("another thread with the number {} has started it and not finished",
                  thread_number_()));
    }
    return occupy(seat);
  }

  void leave(Seat& seat) {
    const std::lock_guard lock(mutex_);
    seat.taken = false;
    if (--taken_ == 0) changed_.notify_all();
  }

  // For a thread that ends in its seat. The other ranks cannot know how far it had come.
  void abandon(Seat& seat) {
    const std::lock_guard lock(mutex_);
    seat.taken = false;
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

  Seat& occupy(Seat& seat) {
    seat.taken = true;
    ++taken_;
    return seat;
  }

  // Waits for the others. Otherwise a quick thread could finish, start again, and take the place
  // of one that has not come yet.
  Seat& take_in_order_of_arrival(std::unique_lock<std::mutex>& lock) {
    await(lock, [&] { return arrived_ > 0 || taken_ == 0 || abandoned_; });
    refuse_if_abandoned(lock);
    Seat& seat = occupy(seats_[arrived_++]);
    const std::uint64_t round = rounds_;
    if (arrived_ == seats_.size()) {
      arrived_ = 0;
      ++rounds_;
      changed_.notify_all();
    }
    await(lock, [&] { return rounds_ != round; });
    return seat;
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
  std::vector<Seat> seats_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t taken_ = 0;
  std::size_t arrived_ = 0;
  std::uint64_t rounds_ = 0;
  bool abandoned_ = false;
};

struct Tables {
  std::mutex mutex;
  std::unordered_map<MPI_Comm, std::shared_ptr<Table>> by_handle;
  std::once_flag freed_at_finalize;
};

Tables& tables() {
  static auto* const instance = new Tables;
  return *instance;
}

std::shared_ptr<Table> find_table(MPI_Comm handle) {
  const std::lock_guard lock(tables().mutex);
  const auto found = tables().by_handle.find(handle);
  return found != tables().by_handle.end() ? found->second : nullptr;
}

std::shared_ptr<Table> checked_table(MPI_Comm handle) {
  auto table = find_table(handle);
  if (!table)
    fail(MPI_ERR_COMM, "{:#x} is not a handle that MPIX_Threadcomm_init returned", handle);
  return table;
}

// Notices a thread that ends without having finished. It keeps its own list, since MPI_Finalize
// may have freed the seats by then.
struct StartedByThread {
  ~StartedByThread() {
    for (const auto& [weak, seat] : seats) {
      if (const auto table = weak.lock()) table->abandon(*seat);
    }
  }
  std::vector<std::pair<std::weak_ptr<Table>, Seat*>> seats;
};
thread_local StartedByThread started;

}  // namespace

MPI_Comm create_thread_communicator(const Parent& parent, const Wish& wish,
                                    const ErrorHandler::Pointer& handler) {
  const auto table = std::make_shared<Table>(create_endpoints(parent, wish), handler);
  std::call_once(tables().freed_at_finalize, [] {
    runtime().at_finalize([] {
      thread_ranks = nullptr;
      tables().by_handle.clear();
    });
  });
  const std::lock_guard lock(tables().mutex);
  tables().by_handle[table->handle()] = table;
  return table->handle();
}

void start_thread_communicator(MPI_Comm handle) {
  const auto table = checked_table(handle);
  if (link_to(handle) != nullptr) table->refuse("this thread has started it already");
  Seat& seat = table->take();
  seat.next = std::exchange(thread_ranks, &seat);
  started.seats.emplace_back(table, &seat);
  threads::bind_thread(seat.communicator->endpoint().home());
  note_attachment(seat.communicator->endpoint().card().address);
}

void finish_thread_communicator(MPI_Comm handle) {
  const auto table = checked_table(handle);
  auto* const seat = static_cast<Seat*>(link_to(handle));
  if (seat == nullptr) table->refuse("this thread has not started it");
  // As in MPICH, attributes end here: the next thread in this seat may be another.
  seat->communicator->attributes.discard(handle);
  link_to(handle) = seat->next;
  std::erase_if(started.seats, [&](const auto& each) { return each.second == seat; });
  note_detachment(seat->communicator->endpoint().card().address);
  table->leave(*seat);
}

void free_thread_communicator(MPI_Comm handle) {
  const auto table = checked_table(handle);
  if (table->in_use()) table->refuse("a thread has started it and not finished");
  const std::lock_guard lock(tables().mutex);
  tables().by_handle.erase(handle);
}

Communicator* resolve_thread_communicator(MPI_Comm handle, Use use) {
  if (const ThreadRank* seat = link_to(handle)) [[likely]]
    return seat->communicator;
  const auto table = find_table(handle);
  if (table && use != Use::size) {
    table->refuse("this thread has no rank in it yet: call MPIX_Threadcomm_start first");
  }
  return table ? &table->first() : nullptr;
}

}  // namespace mpix::core
