// The checks that the collectives' arguments share. Error classes are those that MPICH gives.
#pragma once

#include "core/collectives/operation.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {

// An array of counts or displacements, of the int form or of the large-count form.
class CountArray {
 public:
  CountArray(const int* values) : narrow_(values) {}
  // MPI_Count and MPI_Aint are one type in some bases, and two in others.
  CountArray(const long* values) : wide_(values) {}
  CountArray(const long long* values) : widest_(values) {}

  const void* address() const {
    if (narrow_ != nullptr) return narrow_;
    return wide_ != nullptr ? static_cast<const void*>(wide_) : widest_;
  }
  MPI_Count operator[](int index) const {
    return narrow_ ? narrow_[index] : wide_ ? wide_[index] : widest_[index];
  }
  // The indexes of those of the first `count` that are not zero, or nothing if they exceed `most`.
  std::optional<std::vector<int>> find_few(int count, int most) const;

 private:
  const int* narrow_ = nullptr;
  const long* wide_ = nullptr;
  const long long* widest_ = nullptr;
};

// One side of a collective, as the user gave it: equal parts, or those of a v or w form.
class Side {
 public:
  Side(const void* address, MPI_Count count, MPI_Datatype type)
      : address_(address), count_(count), type_(type) {}
  Side(const void* address, CountArray counts, CountArray displacements, MPI_Datatype type)
      : address_(address), type_(type), arrays_({counts, displacements, nullptr, false}) {}
  Side(const void* address, CountArray counts, CountArray displacements, const MPI_Datatype* types)
      : address_(address), arrays_({counts, displacements, types, true}) {}

  bool in_place() const { return address_ == MPI_IN_PLACE; }
  core::Variant variant() const {
    if (!arrays_) return core::Variant::regular;
    return arrays_->own_types ? core::Variant::w : core::Variant::v;
  }
  // Checks the side, and copies its arrays. With `may_thin`, few parts among many are kept alone.
  core::Parts parts(int count, bool may_thin = false) const;

  // Whether it is `count` valid parts of one built-in type, none of them huge.
  [[gnu::always_inline]] bool is_plain(int count) const {
    const core::Datatype* type = core::find_built_in_datatype(type_);
    if (type == nullptr || !type->dense() || address_ == nullptr || in_place()) return false;
    if (!arrays_) return count_ >> 31 == 0;
    if (arrays_->own_types || arrays_->counts.address() == nullptr ||
        arrays_->displacements.address() == nullptr) {
      return false;
    }
    MPI_Count bits = 0;
    for (int i = 0; i < count; ++i) bits |= arrays_->counts[i];
    return bits >> 31 == 0;
  }
  // For a plain side: a function from a number to the Region of that part.
  [[gnu::always_inline]] auto plain_parts() const {
    const std::size_t size = core::built_in_datatypes[abi::built_in_index(type_)].size();
    return [ *this, size ](int index) __attribute__((always_inline)) {
      const std::size_t first = arrays_ ? arrays_->displacements[index] : index * count_;
      const auto start = reinterpret_cast<std::uintptr_t>(address_) + first * size;
      return core::Region(reinterpret_cast<std::byte*>(start),
                          (arrays_ ? arrays_->counts[index] : count_) * size);
    };
  }

 private:
  struct Arrays {
    CountArray counts;
    CountArray displacements;  // in bytes if each part has its own type, and otherwise in extents
    const MPI_Datatype* types;
    bool own_types;
  };

  const void* address_;
  MPI_Count count_ = 0;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::optional<Arrays> arrays_;
};

// A buffer that cannot be MPI_IN_PLACE.
[[gnu::always_inline]] inline core::Buffer real_buffer(const void* address, MPI_Count count,
                                                       MPI_Datatype type) {
  const core::Buffer buffer = core::checked_buffer(address, count, type);
  if (address == MPI_IN_PLACE && count > 0) [[unlikely]]
    core::fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer on this rank");
  return buffer;
}

// On an intercommunicator MPI_IN_PLACE has no meaning, and real_buffer() refuses it.
inline bool means_in_place(const Communicator& communicator, const void* address) {
  return address == MPI_IN_PLACE && !communicator.inter();
}

[[gnu::always_inline]] inline void check_distinct(const Communicator& communicator,
                                                  const core::Buffer& from,
                                                  const core::Buffer& into) {
  if (from.origin == into.origin && from.type == into.type && from.bytes() != 0 &&
      into.bytes() != 0 && !communicator.inter()) [[unlikely]] {
    core::fail(MPI_ERR_BUFFER, "the send and receive buffers are the same: use MPI_IN_PLACE");
  }
}

// What a rank does in a collective with a root. On an intercommunicator it may do neither.
struct Role {
  bool root;
  bool leaf;  // it has data of its own to give to the root, or to get from it
};
Role role_for(const Communicator& communicator, int root);

}  // namespace mpix::entry
