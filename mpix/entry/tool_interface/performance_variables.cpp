// The figures of MPIX_STATS as performance variables. A handle is bound to a communicator, and
// reads the figure of the endpoint behind it.
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "core/diagnosis/statistics.hpp"
#include "core/models/resolve.hpp"
#include "core/progress/registry.hpp"
#include "mpix/entry/tool_interface/catalogue.hpp"

namespace mpix::entry::tool_interface {
namespace {

using core::Figure;
using Session = MPI_T_pvar_session;
using Handle = MPI_T_pvar_handle;
using Value = unsigned long long;

Figure figure_at(int index) { return core::figures_of(nullptr)[index]; }

// A sum counts from when its handle was made or reset. A maximum is the endpoint's own, over its
// whole life, which is not what the standard's class for a watermark means.
int class_of(const Figure& figure) {
  switch (figure.kind) {
    case Figure::Kind::events: return MPI_T_PVAR_CLASS_COUNTER;
    case Figure::Kind::bytes: return MPI_T_PVAR_CLASS_AGGREGATE;
    default: return MPI_T_PVAR_CLASS_GENERIC;
  }
}

class Reading {
 public:
  // A communicator of the base's has no endpoint, and its figures stay zero.
  Reading(Session session, int figure, std::optional<net::Address> endpoint)
      : session(session),
        read_only(figure_at(figure).kind == Figure::Kind::maximum),
        figure_(figure),
        endpoint_(endpoint) {
    if (!read_only) exchange(0);
  }

  Value read() { return total() - zero_; }
  Value exchange(Value value) {
    const Value now = total();
    return now - std::exchange(zero_, now - value);
  }

  const Session session;
  const bool read_only;

 private:
  // Once the endpoint has gone, the figure stays as it was last read.
  Value total() {
    const bool may_exist = endpoint_ && core::Runtime::running();
    if (const auto endpoint = may_exist ? core::find_endpoint(*endpoint_) : nullptr) {
      const core::Endpoint::Guard guard(endpoint->lock());
      last_ = core::figures_of(endpoint.get())[figure_].value;
    }
    return last_;
  }

  int figure_;
  std::optional<net::Address> endpoint_;
  Value last_ = 0;
  Value zero_ = 0;
};

struct Readings {
  std::mutex mutex;
  std::map<Handle, std::unique_ptr<Reading>> by_handle;  // a handle is its reading's address
  std::set<Session> with_variables_of_base;
};

Readings& readings() {
  static auto* const instance = new Readings;
  return *instance;
}

// Returns what action(reading) does, or leaves a handle of the base's to the base.
template <class Action>
int with_reading(Forward base, Session session, Handle handle, Action action) {
  std::unique_lock lock(readings().mutex);
  const auto found = readings().by_handle.find(handle);
  if (found != readings().by_handle.end())
    return found->second->session == session ? action(*found->second) : MPI_T_ERR_INVALID_HANDLE;
  lock.unlock();
  return base();
}

int count_figures(Forward /*base*/, int* result) { return performance_variables().count(result); }

int find_figure(Forward base, const char* name, int wanted_class, int* index) {
  Catalogue& all = performance_variables();
  bool ours = false;
  for (int own = 0; name != nullptr && own < all.own_count(); ++own)
    ours |= all.own_name(own) == name && class_of(figure_at(own)) == wanted_class;
  return all.look_up(base, name, index, ours);
}

int describe_figure(Forward /*base*/, int index, char* name, int* name_length, int* verbosity,
                    int* variable_class, MPI_Datatype* type, MPI_T_enum* values, char* help,
                    int* help_length, int* binding, int* read_only, int* continuous, int* atomic) {
  if (performance_variables().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
  const auto place = performance_variables().find(index);
  if (!place.ours) {
    return MPIX_BASE(T_pvar_get_info)(place.index, name, name_length, verbosity, variable_class,
                                      type, values, help, help_length, binding, read_only,
                                      continuous, atomic);
  }
  const Figure figure = figure_at(place.index);
  give_text(performance_variables().own_name(place.index), name, name_length);
  give_text(figure.help, help, help_length);
  give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give(variable_class, class_of(figure));
  give(type, MPI_UNSIGNED_LONG_LONG);
  give(values, MPI_T_ENUM_NULL);
  give(binding, MPI_T_BIND_MPI_COMM);
  give(read_only, figure.kind == Figure::Kind::maximum);
  give(continuous, 1);
  give(atomic, figure.kind != Figure::Kind::maximum);
  return MPI_SUCCESS;
}

int open_figure(Forward /*base*/, Session session, int index, void* object, Handle* handle,
                int* count) {
  if (performance_variables().lacks(index)) return MPI_T_ERR_INVALID_INDEX;
  const auto place = performance_variables().find(index);
  if (!place.ours) {
    int binding = MPI_T_BIND_NO_OBJECT;
    MPIX_BASE(T_pvar_get_info)
    (place.index, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &binding,
     nullptr, nullptr, nullptr);
    if (binds_to_endpoint(binding, object)) return MPI_T_ERR_INVALID;
    const std::lock_guard lock(readings().mutex);
    readings().with_variables_of_base.insert(session);
    return MPIX_BASE(T_pvar_handle_alloc)(session, place.index, object, handle, count);
  }
  if (session == MPI_T_PVAR_SESSION_NULL) return MPI_T_ERR_INVALID_SESSION;
  if (object == nullptr || handle == nullptr || count == nullptr) return MPI_T_ERR_INVALID;
  const MPI_Comm bound = *static_cast<MPI_Comm*>(object);
  std::optional<net::Address> endpoint;
  try {
    if (const auto* communicator = core::resolve(bound, core::Use::local))
      endpoint = communicator->endpoint().card().address;
  } catch (const core::Error&) {
    return MPI_T_ERR_INVALID;
  }
  if (!endpoint && !abi::Comm::is_of_base(bound)) return MPI_T_ERR_INVALID;
  auto reading = std::make_unique<Reading>(session, place.index, endpoint);
  *handle = reinterpret_cast<Handle>(reading.get());
  *count = 1;
  const std::lock_guard lock(readings().mutex);
  readings().by_handle[*handle] = std::move(reading);
  return MPI_SUCCESS;
}

int close_figure(Forward base, Session session, Handle* handle) {
  if (handle == nullptr) return base();
  return with_reading(base, session, *handle, [&](Reading& /*reading*/) -> int {
    readings().by_handle.erase(std::exchange(*handle, MPI_T_PVAR_HANDLE_NULL));
    return MPI_SUCCESS;
  });
}

int free_session(Forward base, Session* session) {
  if (session != nullptr) {
    const std::lock_guard lock(readings().mutex);
    std::erase_if(readings().by_handle,
                  [&](const auto& each) { return each.second->session == *session; });
    readings().with_variables_of_base.erase(*session);
  }
  return base();
}

// MPICH 5.0.2's library for the standard ABI crashes on MPI_T_PVAR_ALL_HANDLES, so the base gets
// that only for a session in which it has handles.
bool means_all_of_ours_alone(Session session, Handle handle) {
  const std::lock_guard lock(readings().mutex);
  return handle == MPI_T_PVAR_ALL_HANDLES && session != MPI_T_PVAR_SESSION_NULL &&
         !readings().with_variables_of_base.contains(session);
}

// Ours are continuous.
int start_or_stop(Forward base, Session session, Handle handle) {
  if (means_all_of_ours_alone(session, handle)) return MPI_SUCCESS;
  return with_reading(base, session, handle,
                      [](Reading& /*reading*/) -> int { return MPI_T_ERR_PVAR_NO_STARTSTOP; });
}

int read_figure(Forward base, Session session, Handle handle, void* buffer) {
  return with_reading(base, session, handle, [&](Reading& reading) -> int {
    if (buffer == nullptr) return MPI_T_ERR_INVALID;
    *static_cast<Value*>(buffer) = reading.read();
    return MPI_SUCCESS;
  });
}

int replace(Reading& reading, const void* next, void* previous) {
  if (reading.read_only) return MPI_T_ERR_PVAR_NO_WRITE;
  if (next == nullptr || previous == nullptr) return MPI_T_ERR_INVALID;
  *static_cast<Value*>(previous) = reading.exchange(*static_cast<const Value*>(next));
  return MPI_SUCCESS;
}

int write_figure(Forward base, Session session, Handle handle, const void* buffer) {
  Value previous = 0;
  return with_reading(base, session, handle,
                      [&](Reading& reading) { return replace(reading, buffer, &previous); });
}

int read_and_reset(Forward base, Session session, Handle handle, void* buffer) {
  const Value zero = 0;
  return with_reading(base, session, handle,
                      [&](Reading& reading) { return replace(reading, &zero, buffer); });
}

int reset_figure(Forward base, Session session, Handle handle) {
  if (handle == MPI_T_PVAR_ALL_HANDLES) {
    const std::lock_guard lock(readings().mutex);
    for (const auto& [key, reading] : readings().by_handle) {
      if (reading->session == session && !reading->read_only) reading->exchange(0);
    }
  }
  if (means_all_of_ours_alone(session, handle)) return MPI_SUCCESS;
  Value previous = 0;
  return read_and_reset(base, session, handle, &previous);
}

}  // namespace

Catalogue& performance_variables() {
  static auto* const instance = [] {
    std::vector<std::string> names;
    for (const Figure& figure : core::figures_of(nullptr)) names.push_back("mpix_" + figure.name);
    return new Catalogue(MPIX_BASE(T_pvar_get_num), names);
  }();
  return *instance;
}

MPIX_ENTRY(T_pvar_get_num, 1, Custom<count_figures>)
MPIX_ENTRY(T_pvar_get_index, 3, Custom<find_figure>)
MPIX_ENTRY(T_pvar_get_info, 13, Custom<describe_figure>)
MPIX_ENTRY(T_pvar_handle_alloc, 5, Custom<open_figure>)
MPIX_ENTRY(T_pvar_handle_free, 2, Custom<close_figure>)
MPIX_ENTRY(T_pvar_session_free, 1, Custom<free_session>)
MPIX_ENTRY(T_pvar_start, 2, Custom<start_or_stop>)
MPIX_ENTRY(T_pvar_stop, 2, Custom<start_or_stop>)
MPIX_ENTRY(T_pvar_read, 3, Custom<read_figure>)
MPIX_ENTRY(T_pvar_write, 3, Custom<write_figure>)
MPIX_ENTRY(T_pvar_reset, 2, Custom<reset_figure>)
MPIX_ENTRY(T_pvar_readreset, 3, Custom<read_and_reset>)

}  // namespace mpix::entry::tool_interface
