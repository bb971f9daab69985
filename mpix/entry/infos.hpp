// Reads and writes a user's info, which other threads may be changing.
#pragma once

#include <mpi.h>

#include <optional>
#include <string>
#include <utility>

#include "mpix/entry/entry.hpp"

namespace mpix::entry {

// All three throw MPI_ERR_INFO for a handle that is no info, or was lately freed.
// The first two also take MPI_INFO_NULL.
void check_info(MPI_Info info);
// Nothing for a key that the info lacks.
std::optional<std::string> info_value(MPI_Info info, const char* key);
void set_info_value(MPI_Info info, const char* key, const char* value);

// What an info holds at this moment, for the base to read without our lock.
class InfoSnapshot {
 public:
  // Throws for an invalid info, if the base would not refuse it.
  explicit InfoSnapshot(MPI_Info original);
  ~InfoSnapshot();
  InfoSnapshot(const InfoSnapshot&) = delete;
  InfoSnapshot& operator=(const InfoSnapshot&) = delete;

  // Null for a null original. For an invalid one, a handle that the base will refuse.
  MPI_Info handle() const { return handle_; }

 private:
  MPI_Info handle_ = MPI_INFO_NULL;
};

// For a call whose parameter at `position` is an info that it only reads: the base gets a snapshot.
template <std::size_t position, class Route>
struct ReadsInfo {
  template <class Base, class... Arguments>
  [[gnu::always_inline]] static int route(Call call, const Base& base, Arguments... arguments) {
    const auto on_base = [&](Arguments... same) {
      std::tuple all(same...);
      try {
        const InfoSnapshot snapshot(std::get<position>(all));
        std::get<position>(all) = snapshot.handle();
        return std::apply(base, all);
      } catch (const core::Error&) {
        return report_exception(call.name, nullptr);
      }
    };
    return Route::route(call, on_base, arguments...);
  }
};

}  // namespace mpix::entry
