// What the layer knows of a datatype. It is learnt from the base once, and kept.
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>

#include "core/datatype/arithmetic.hpp"
#include "core/datatype/layout.hpp"

namespace mpix::core {

struct Bounds {
  std::ptrdiff_t extent = 0;
  std::ptrdiff_t true_lower_bound = 0;
  std::ptrdiff_t true_extent = 0;
  std::ptrdiff_t lower_bound = 0;
};

class alignas(64) Datatype {
 public:
  constexpr Datatype() = default;
  // One gapless value.
  constexpr Datatype(MPI_Datatype handle, std::size_t size, Arithmetic arithmetic = {})
      : handle_(handle),
        arithmetic_(arithmetic),
        size_(size),
        bounds_{static_cast<std::ptrdiff_t>(size), 0, static_cast<std::ptrdiff_t>(size)} {}
  // `layout` must outlive the type.
  Datatype(MPI_Datatype handle, const Piece& layout, Bounds bounds, Arithmetic arithmetic = {});

  constexpr MPI_Datatype handle() const { return handle_; }
  std::size_t size() const { return size_; }
  std::ptrdiff_t lower_bound() const { return bounds_.lower_bound; }
  std::ptrdiff_t extent() const { return bounds_.extent; }
  std::ptrdiff_t true_lower_bound() const { return bounds_.true_lower_bound; }
  std::ptrdiff_t true_extent() const { return bounds_.true_extent; }
  // Any number of items lie in one gapless, ascending run that starts at the true lower bound.
  bool dense() const { return dense_; }
  // One item does.
  bool gapless() const { return gapless_; }
  // Null for a type that is one value.
  const Piece* layout() const { return layout_; }
  Arithmetic arithmetic() const { return arithmetic_; }
  bool predefined() const { return !counted_; }
  // The predefined type that all its data has, or null if it mixes several.
  const Datatype* element() const { return counted_ ? learnt_element() : this; }

  // An operation that outlives its call holds the type; its handle then stays valid too.
  // Both cost nothing for predefined types, and may be called under an endpoint's lock.
  void retain() const {
    if (counted_) [[unlikely]]
      add_hold();
  }
  void release() const {
    if (counted_) [[unlikely]]
      drop_hold();
  }

  // The same for the messages of an endpoint, which is a holder. Holders count on cache lines of
  // their own, so that those who share a type do not contend for it.
  enum class Holder : std::uint32_t {};
  static Holder new_holder();
  void retain(Holder holder) const {
    if (counted_) add_hold(holder);
  }
  void release(Holder holder) const {
    if (counted_) drop_hold(holder);
  }

 private:
  friend struct LearntDatatype;
  const Datatype* learnt_element() const;
  void add_hold() const;
  void drop_hold() const;
  void add_hold(Holder holder) const;
  void drop_hold(Holder holder) const;

  MPI_Datatype handle_{};
  bool dense_ = true;
  bool gapless_ = true;
  bool counted_ = false;
  Arithmetic arithmetic_;
  std::size_t size_ = 0;
  Bounds bounds_;
  const Piece* layout_ = nullptr;
};

// The base's built-in types, by abi::built_in_index(). An unused entry holds a handle with another
// index, so one comparison tells whether a handle is built in.
[[gnu::visibility("hidden")]] extern const std::array<Datatype, abi::built_in_indexes>
    built_in_datatypes;

// Adds the predefined types that are not built in: the pairs for MPI_MINLOC. Called once, when
// the base has been initialised.
void learn_predefined_datatypes();

// Hands back to the base the types that the user freed while operations held them, and that are
// now released. Runs users' delete callbacks, so hold no lock. Call it before finalizing the base.
void free_released_datatypes();

const Datatype& find_derived_datatype(MPI_Datatype handle);

inline const Datatype* find_built_in_datatype(MPI_Datatype handle) {
  const Datatype& built_in = built_in_datatypes[abi::built_in_index(handle)];
  return built_in.handle() == handle ? &built_in : nullptr;
}

// Throws MPI_ERR_TYPE unless the type is valid and committed. Takes no lock once it is known.
inline const Datatype& find_datatype(MPI_Datatype handle) {
  if (const Datatype* built_in = find_built_in_datatype(handle)) [[likely]]
    return *built_in;
  return find_derived_datatype(handle);
}

inline const Datatype& byte_datatype() { return built_in_datatypes[abi::built_in_index(MPI_BYTE)]; }

}  // namespace mpix::core
