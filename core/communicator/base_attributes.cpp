// The one attribute that the base holds, and its callbacks.
#include "core/communicator/base_attributes.hpp"

#include <unordered_map>

#include "core/error.hpp"
#include "net/base.hpp"

namespace mpix::core {
namespace {

struct BaseAttributes {
  std::mutex mutex;  // also held while the base reads or changes a list of its own
  int keyval = MPI_KEYVAL_INVALID;
  std::size_t communicators = 0;  // the keyval lives while there are any
  // The base cannot be asked about a communicator whose attributes it is deleting.
  std::unordered_map<MPI_Comm, Attributes*> being_freed;
};

BaseAttributes& base_attributes() {
  static auto* const instance = new BaseAttributes;
  return *instance;
}

int on_duplicate(MPI_Comm handle, int /*keyval*/, void* /*state*/, void* original, void* result,
                 int* flag) {
  std::unique_ptr<Attributes> copies;
  try {
    copies = std::make_unique<Attributes>();
    static_cast<Attributes*>(original)->copy_to(handle, *copies);
  } catch (...) {
    return current_error().code_for("MPI_Comm_dup");
  }
  *flag = copies->empty() ? 0 : 1;
  if (*flag == 0) return MPI_SUCCESS;
  const std::lock_guard lock(base_attributes().mutex);
  ++base_attributes().communicators;
  *static_cast<void**>(result) = copies.release();
  return MPI_SUCCESS;
}

int on_free(MPI_Comm handle, int /*keyval*/, void* value, void* /*state*/) {
  BaseAttributes& all = base_attributes();
  auto* attributes = static_cast<Attributes*>(value);
  int code = MPI_SUCCESS;
  try {
    std::unique_lock lock(all.mutex);
    all.being_freed[handle] = attributes;
    lock.unlock();
    attributes->erase_all(handle);
  } catch (...) {
    code = current_error().code_for("MPI_Comm_free");
  }
  const std::lock_guard lock(all.mutex);
  all.being_freed.erase(handle);
  if (code != MPI_SUCCESS) return code;
  delete attributes;
  if (--all.communicators == 0) MPIX_BASE(Comm_free_keyval)(&all.keyval);
  return MPI_SUCCESS;
}

Attributes* find_under_lock(const BaseAttributes& all, MPI_Comm handle) {
  if (const auto found = all.being_freed.find(handle); found != all.being_freed.end())
    return found->second;
  Attributes* attributes = nullptr;
  int found = 0;
  if (all.communicators > 0) MPIX_BASE(Comm_get_attr)(handle, all.keyval, &attributes, &found);
  return found != 0 ? attributes : nullptr;
}

}  // namespace

Attributes* find_attributes_of_base(MPI_Comm handle) {
  const std::lock_guard lock(base_attributes().mutex);
  return find_under_lock(base_attributes(), handle);
}

Attributes& attributes_of_base(MPI_Comm handle) {
  BaseAttributes& all = base_attributes();
  const std::lock_guard lock(all.mutex);
  if (Attributes* found = find_under_lock(all, handle)) return *found;
  auto made = std::make_unique<Attributes>();
  if (all.keyval == MPI_KEYVAL_INVALID)
    check_code(MPIX_BASE(Comm_create_keyval)(on_duplicate, on_free, &all.keyval, nullptr));
  check_code(MPIX_BASE(Comm_set_attr)(handle, all.keyval, made.get()));
  ++all.communicators;
  return *made.release();
}

}  // namespace mpix::core
