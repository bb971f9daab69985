// What the MPICH ABI says of the handles that the base issues, and a table indexed by them.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace mpix::core {

constexpr std::size_t built_in_size(MPI_Datatype handle) { return (handle >> 8) & 0xff; }

// Whether the base could have issued the handle for an object of the kind whose null is given.
constexpr bool has_kind_of(int handle, int null_handle) {
  constexpr int kind_bits = 0x3c000000;
  return (handle & kind_bits) == null_handle && static_cast<std::uint32_t>(handle) >> 30 != 0;
}

// The same, but false for built-in handles.
constexpr bool is_allocated_by_base(int handle, int null_handle) {
  return handle < 0 && has_kind_of(handle, null_handle);
}

// One slot for each object that the base may allocate of the kind whose null handle is given.
// Reading takes no lock. Slots never move and are never freed.
template <class Slot, int null_handle>
class BaseHandleTable {
 public:
  static bool covers(int handle) { return is_allocated_by_base(handle, null_handle); }

  Slot* find(int handle) const {
    if (!covers(handle)) return nullptr;
    Slot* chunk = chunks_[key(handle) / chunk_size].load(std::memory_order_acquire);
    return chunk ? chunk + key(handle) % chunk_size : nullptr;
  }

  // For a handle that the table covers.
  Slot& make(int handle) {
    if (find(handle) == nullptr) {
      Slot* absent = nullptr;
      Slot* chunk = new Slot[chunk_size];
      if (!chunks_[key(handle) / chunk_size].compare_exchange_strong(absent, chunk)) delete[] chunk;
    }
    return *find(handle);
  }

 private:
  static constexpr std::uint32_t index_bits = 0x03ffffff;
  static constexpr std::uint32_t indirect_bit = 0x40000000;
  static constexpr std::size_t chunk_size = 2048;

  static std::size_t key(std::uint32_t handle) {
    return (handle & index_bits) * 2 + ((handle & indirect_bit) != 0);
  }

  std::array<std::atomic<Slot*>, (index_bits + 1) * 2 / chunk_size> chunks_{};
};

}  // namespace mpix::core
