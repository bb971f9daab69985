// Seeded random datatypes from every constructor, each beside its naive model.
#pragma once

#include <mpi.h>

#include <array>
#include <string>

#include "tests/datatype/model.hpp"
#include "tests/harness/large_counts.h"

namespace model {

struct Type {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  Offsets offsets;
  std::string recipe;

  MPI_Aint extent() const {
    MPI_Aint lower_bound = 0, result = 0;
    MPI_Type_get_extent(handle, &lower_bound, &result);
    return result;
  }
  bool uses_darray_or_struct() const {
    return recipe.find('6') != std::string::npos || recipe.find("11") != std::string::npos;
  }
  Offsets items(std::size_t count) const { return repeated(offsets, count, extent()); }
};

// Makes committed types of one predefined type, and frees them when it goes.
class TypeMaker {
 public:
  static constexpr int constructors = 12;

  TypeMaker(Dice& dice, MPI_Datatype element) : dice_(dice) {
    int size = 0;
    MPI_Aint lower_bound = 0, end = 0;
    MPI_Type_size(element, &size);
    MPI_Type_get_true_extent(element, &lower_bound, &end);
    element_ = {element, run(size), "element"};
    // The int of a pair is at its end.
    for (int index = size - 4; end > size && index < size; ++index)
      element_.offsets[index] += end - size;
  }
  TypeMaker(const TypeMaker&) = delete;
  ~TypeMaker() {
    for (MPI_Datatype& type : made_) MPI_Type_free(&type);
  }

  Type any(int depth) { return depth == 0 ? element_ : make(roll(0, constructors - 1), depth); }

  Type make(int constructor, int depth) {
    const Type old = any(roll(0, depth - 1));
    const bool large = roll(0, 1);
    Type made = build(constructor, large, old, depth);
    made.recipe = std::to_string(constructor) + (large ? "_c(" : "(") + old.recipe + ")";
    MPI_Type_commit(&made.handle);
    made_.push_back(made.handle);
    return made;
  }

 private:
  // The same numbers in each width that a constructor takes.
  struct List {
    std::vector<int> ints;
    std::vector<MPI_Aint> addresses;
    std::vector<LargeCount> counts;
    std::vector<LargeDisplacement> displacements;

    void add(MPI_Aint value) {
      ints.push_back(static_cast<int>(value));
      addresses.push_back(value);
      counts.push_back(value);
      displacements.push_back(value);
    }
  };

  int roll(int low, int high) { return dice_.roll(low, high); }

  Type build(int constructor, bool large, const Type& old, int depth) {
    Type made;
    MPI_Datatype* out = &made.handle;
    const int count = roll(0, 15) ? roll(1, 6) : 0;
    const int length = roll(1, 3);
    const int stride = roll(-5, 7);
    const MPI_Aint extent = old.extent();
    const MPI_Aint byte_stride = stride * extent + 8 * roll(0, 1);
    switch (constructor) {
      case 0:
        large ? MPI_Type_contiguous_c(count, old.handle, out)
              : MPI_Type_contiguous(count, old.handle, out);
        made.offsets = old.items(count);
        return made;
      case 1:
        large ? MPI_Type_vector_c(count, length, stride, old.handle, out)
              : MPI_Type_vector(count, length, stride, old.handle, out);
        made.offsets = repeated(old.items(length), count, stride * extent);
        return made;
      case 2:
        large ? MPI_Type_create_hvector_c(count, length, byte_stride, old.handle, out)
              : MPI_Type_create_hvector(count, length, byte_stride, old.handle, out);
        made.offsets = repeated(old.items(length), count, byte_stride);
        return made;
      case 3:
        large ? MPI_Type_create_resized_c(old.handle, 8 * length, byte_stride, out)
              : MPI_Type_create_resized(old.handle, -8 * length, byte_stride, out);
        made.offsets = old.offsets;
        return made;
      case 4:
        MPI_Type_dup(old.handle, out);
        made.offsets = old.offsets;
        return made;
      case 5:
      case 6: return array(constructor == 6, large, old);
      default: return blocks(constructor - 7, large, old, std::max(count, 1), depth);
    }
  }

  Type blocks(int form, bool large, const Type& old, int count, int depth) {
    const bool in_bytes = form == 1 || form >= 3;
    const bool equal = form == 2 || form == 3;
    const int length = roll(1, 3);
    Type made;
    List lengths, places;
    std::vector<MPI_Datatype> types;
    for (int index = 0, place = roll(-9, 3); index < count; ++index) {
      const Type part = form == 4 && roll(0, 1) ? any(depth - 1) : old;
      lengths.add(equal ? length : roll(index == 0, 3));
      places.add(in_bytes ? place * old.extent() : place);
      types.push_back(part.handle);
      append(made.offsets, part.items(lengths.ints.back()), place * old.extent());
      place += roll(0, 7) ? lengths.ints.back() + roll(0, 2) : -20;
    }
    MPI_Datatype* out = &made.handle;
    const int* ints = lengths.ints.data();
    const LargeCount* counts = lengths.counts.data();
    const LargeCount* at = places.counts.data();
    const LargeDisplacement* bytes = places.displacements.data();
    const MPI_Aint* addresses = places.addresses.data();
    if (form == 0) {
      large ? MPI_Type_indexed_c(count, counts, at, old.handle, out)
            : MPI_Type_indexed(count, ints, places.ints.data(), old.handle, out);
    } else if (form == 1) {
      large ? MPI_Type_create_hindexed_c(count, counts, bytes, old.handle, out)
            : MPI_Type_create_hindexed(count, ints, addresses, old.handle, out);
    } else if (form == 2) {
      large ? MPI_Type_create_indexed_block_c(count, length, at, old.handle, out)
            : MPI_Type_create_indexed_block(count, length, places.ints.data(), old.handle, out);
    } else if (form == 3) {
      large ? MPI_Type_create_hindexed_block_c(count, length, bytes, old.handle, out)
            : MPI_Type_create_hindexed_block(count, length, addresses, old.handle, out);
    } else {
      large ? MPI_Type_create_struct_c(count, counts, bytes, types.data(), out)
            : MPI_Type_create_struct(count, ints, addresses, types.data(), out);
    }
    return made;
  }

  // Walks the whole array in memory order, and keeps the items that belong.
  Type array(bool distributed, bool large, const Type& old) {
    const int dimensions = roll(1, 3);
    const int order = roll(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    List sizes, lengths, starts, grid, distributions, arguments;
    int rank = 0, ranks = 1, total = 1;
    for (int dimension = 0; dimension < dimensions; ++dimension) {
      const int size = roll(1, 12 / dimensions + 1);
      const int kind = distributed ? roll(0, 2) : 0;
      const int processes = kind == 0 ? 1 : roll(1, 3);
      const int share = (size + processes - 1) / processes;
      const bool by_default = kind == 0 || roll(0, 1);
      int length = kind == 2 ? (by_default ? 1 : roll(1, 3)) : share + !by_default;
      if (!distributed) length = roll(1, size);
      const int coordinate = roll(0, processes - 1);
      sizes.add(size);
      lengths.add(length);
      starts.add(distributed ? coordinate * length : roll(0, size - length));
      grid.add(processes);
      distributions.add(
          std::array{MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[kind]);
      arguments.add(by_default ? MPI_DISTRIBUTE_DFLT_DARG : length);
      rank = rank * processes + coordinate;
      ranks *= processes;
      total *= size;
    }
    Type made;
    for (int item = 0; item < total; ++item) {
      bool belongs = true;
      for (int step = 0, rest = item; step < dimensions; ++step) {
        const int dimension = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        int index = rest % sizes.ints[dimension];
        rest /= sizes.ints[dimension];
        if (distributed) index %= lengths.ints[dimension] * grid.ints[dimension];
        index -= starts.ints[dimension];
        belongs = belongs && index >= 0 && index < lengths.ints[dimension];
      }
      if (belongs) append(made.offsets, old.offsets, item * old.extent());
    }
    if (distributed) {
      const auto create = [&](auto function, const auto& global) {
        function(ranks, rank, dimensions, global.data(), distributions.ints.data(),
                 arguments.ints.data(), grid.ints.data(), order, old.handle, &made.handle);
      };
      large ? create(MPI_Type_create_darray_c, sizes.counts)
            : create(MPI_Type_create_darray, sizes.ints);
    } else {
      large ? MPI_Type_create_subarray_c(dimensions, sizes.counts.data(), lengths.counts.data(),
                                         starts.counts.data(), order, old.handle, &made.handle)
            : MPI_Type_create_subarray(dimensions, sizes.ints.data(), lengths.ints.data(),
                                       starts.ints.data(), order, old.handle, &made.handle);
    }
    return made;
  }

  Dice& dice_;
  Type element_;
  std::vector<MPI_Datatype> made_;
};

}  // namespace model
