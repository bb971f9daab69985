// One rule for each datatype constructor.
#include "core/datatype/decode.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "net/base.hpp"

namespace mpix::core {
namespace {

// A view of some of a constructor's numbers, in the width that the base gave them.
class Numbers {
 public:
  template <class Number>
  Numbers(const std::vector<Number>& all)
      : start_(reinterpret_cast<const std::byte*>(all.data())),
        width_(sizeof(Number)),
        size_(all.size()) {
    static_assert(sizeof(Number) == sizeof(int) || sizeof(Number) == sizeof(MPI_Count));
  }

  std::size_t size() const { return size_; }
  MPI_Count operator[](std::size_t index) const {
    return width_ == sizeof(int) ? read<int>(index) : read<MPI_Count>(index);
  }
  Numbers remove_first(std::size_t count) {
    Numbers first = *this;
    first.size_ = count;
    start_ += count * width_;
    size_ -= count;
    return first;
  }

 private:
  template <class Number>
  Number read(std::size_t index) const {
    Number number = 0;
    std::memcpy(&number, start_ + index * sizeof number, sizeof number);
    return number;
  }

  const std::byte* start_;
  std::size_t width_;
  std::size_t size_;
};

// A constructor's arguments, in the order of its parameters, whichever form of it was called.
class Arguments {
 public:
  Arguments(MPI_Datatype handle, const TypeEnvelope& envelope)
      : combiner(envelope.combiner),
        integers_(envelope.integers),
        addresses_(envelope.addresses),
        counts_(envelope.counts),
        types_(envelope.datatypes),
        rest_{integers_, counts_, integers_, addresses_} {
    envelope.read_contents(handle, integers_.data(), addresses_.data(), counts_.data(),
                           types_.data());
    // Only the two array constructors mix integers with large counts.
    const std::size_t before_counts = combiner == MPI_COMBINER_SUBARRAY ? 1
                                      : combiner == MPI_COMBINER_DARRAY ? 3
                                                                        : 0;
    rest_[0] = rest_[2].remove_first(before_counts);
    // The parent keeps its parts alive, so the references that came with them can go at once.
    for (MPI_Datatype type : types_) {
      if (find_built_in_datatype(type) == nullptr && TypeEnvelope(type).derived())
        check_code(MPIX_BASE(Type_free)(&type));
    }
  }

  // No parameter lies partly in one of the base's arrays and partly in another.
  Numbers take(std::size_t count) {
    while (rest_[current_].size() < count) ++current_;
    return rest_[current_].remove_first(count);
  }
  MPI_Count take() { return take(1)[0]; }
  MPI_Datatype type(std::size_t index = 0) const { return types_[index]; }
  std::size_t type_count() const { return types_.size(); }

  int combiner;

 private:
  std::vector<int> integers_;
  std::vector<MPI_Aint> addresses_;
  std::vector<MPI_Count> counts_;
  std::vector<MPI_Datatype> types_;
  std::array<Numbers, 4> rest_;
  std::size_t current_ = 0;
};

struct Item {
  Piece layout;
  std::ptrdiff_t extent;
  MPI_Datatype element = MPI_DATATYPE_NULL;
  mutable const Piece* kept = nullptr;  // the store's copy of `layout`, once one is needed
};

enum class Unit { extents, bytes };
enum class BlockRule { equal, of_own_length, of_own_length_and_type };

class Decoder {
 public:
  explicit Decoder(LayoutStore& store) : store_(store) {}

  // Parts are decoded before the types that hold them, and each only once. The stack is on the
  // heap, since types may nest deeper than a thread's stack allows.
  DecodedType decode(MPI_Datatype root) {
    visit(root);
    while (!unfinished_.empty()) {
      Unfinished& top = unfinished_.back();
      if (top.visited_parts < top.arguments.type_count()) {
        visit(top.arguments.type(top.visited_parts++));
      } else {
        element_.reset();
        const Piece piece = layout(top.arguments);
        const bool one_part = top.arguments.type_count() == 1;
        remember(top.handle, piece,
                 one_part ? item(top.arguments.type()).element : element_.value_or(MPI_BYTE));
        unfinished_.pop_back();
      }
    }
    return {item(root).layout, item(root).element};
  }

 private:
  struct Unfinished {
    Unfinished(MPI_Datatype handle, const TypeEnvelope& envelope)
        : handle(handle), arguments(handle, envelope) {}

    MPI_Datatype handle;
    Arguments arguments;
    std::size_t visited_parts = 0;
  };

  void visit(MPI_Datatype handle) {
    if (known_.contains(handle)) return;
    if (const TypeEnvelope envelope(handle); envelope.derived()) {
      unfinished_.emplace_back(handle, envelope);
    } else {
      remember(handle, predefined(handle), handle);
    }
  }

  void remember(MPI_Datatype handle, const Piece& layout, MPI_Datatype element) {
    known_.emplace(handle, Item{layout, query_bounds(handle).extent, element});
  }
  const Item& item(MPI_Datatype handle) const { return known_.at(handle); }

  Piece layout(Arguments& arguments) {
    switch (arguments.combiner) {
      case MPI_COMBINER_DUP:
      case MPI_COMBINER_RESIZED: return item(arguments.type()).layout;
      case MPI_COMBINER_CONTIGUOUS: return items(item(arguments.type()), arguments.take());
      case MPI_COMBINER_VECTOR: return vector(arguments, Unit::extents);
      case MPI_COMBINER_HVECTOR: return vector(arguments, Unit::bytes);
      case MPI_COMBINER_INDEXED: return indexed(arguments, Unit::extents, BlockRule::of_own_length);
      case MPI_COMBINER_HINDEXED: return indexed(arguments, Unit::bytes, BlockRule::of_own_length);
      case MPI_COMBINER_INDEXED_BLOCK: return indexed(arguments, Unit::extents, BlockRule::equal);
      case MPI_COMBINER_HINDEXED_BLOCK: return indexed(arguments, Unit::bytes, BlockRule::equal);
      case MPI_COMBINER_STRUCT:
        return indexed(arguments, Unit::bytes, BlockRule::of_own_length_and_type);
      case MPI_COMBINER_SUBARRAY: return subarray(arguments);
      case MPI_COMBINER_DARRAY: return distributed_array(arguments);
      default:
        fail(MPI_ERR_TYPE, "the datatype was made by an unknown constructor (combiner {})",
             arguments.combiner);
    }
  }

  // The only predefined types with a hole are pairs of a value and an int.
  Piece predefined(MPI_Datatype handle) {
    MPI_Count size = 0;
    check_code(MPIX_BASE(Type_size_x)(handle, &size));
    const std::ptrdiff_t end = query_bounds(handle).true_extent;
    if (end <= size) return Piece::run(size);
    return store_.sequence(
        {Piece::run(size - sizeof(int)), Piece::run(sizeof(int), end - sizeof(int))});
  }

  Piece items(const Item& old, MPI_Count count) {
    Piece result = repeat_in_place(old.layout, count, old.extent);
    if (result.size() != 0)
      element_ = element_.value_or(old.element) == old.element ? old.element : MPI_DATATYPE_NULL;
    if (result.children != &old.layout) return result;
    if (old.kept == nullptr) old.kept = &store_.keep(old.layout);
    result.children = old.kept;
    return result;
  }

  Piece vector(Arguments& arguments, Unit unit) {
    const Item& old = item(arguments.type());
    const MPI_Count count = arguments.take();
    const Piece block = items(old, arguments.take());
    return store_.repeat(block, count, arguments.take() * (unit == Unit::bytes ? 1 : old.extent));
  }

  Piece indexed(Arguments& arguments, Unit unit, BlockRule blocks) {
    const auto count = static_cast<std::size_t>(arguments.take());
    const Numbers lengths = arguments.take(blocks == BlockRule::equal ? 1 : count);
    const Numbers displacements = arguments.take(count);
    const Item* common =
        blocks == BlockRule::of_own_length_and_type ? nullptr : &item(arguments.type());
    return store_.sequence(count, [&](std::size_t index) {
      const Item& old = common != nullptr ? *common : item(arguments.type(index));
      return items(old, lengths[blocks == BlockRule::equal ? 0 : index])
          .shifted(displacements[index] * (unit == Unit::bytes ? 1 : old.extent));
    });
  }

  // Builds an array from its fastest dimension outwards. `select(dimension, row)` gives the rows
  // that belong to the type.
  template <class Select>
  Piece array(Item row, Numbers sizes, MPI_Count order, const Select& select) {
    for (std::size_t step = 0; step < sizes.size(); ++step) {
      const std::size_t dimension = order == MPI_ORDER_C ? sizes.size() - 1 - step : step;
      row = {select(dimension, row), static_cast<std::ptrdiff_t>(row.extent * sizes[dimension])};
    }
    return row.layout;
  }

  Piece subarray(Arguments& arguments) {
    const MPI_Count dimensions = arguments.take();
    const Numbers sizes = arguments.take(dimensions);
    const Numbers lengths = arguments.take(dimensions);
    const Numbers starts = arguments.take(dimensions);
    return array(item(arguments.type()), sizes, arguments.take(),
                 [&](std::size_t dimension, const Item& row) {
                   return items(row, lengths[dimension]).shifted(starts[dimension] * row.extent);
                 });
  }

  // Every distribution is a cyclic one with the right block length.
  Piece distributed_array(Arguments& arguments) {
    arguments.take();  // the number of processes, which the grid implies
    MPI_Count rank = arguments.take();
    const MPI_Count dimensions = arguments.take();
    const Numbers sizes = arguments.take(dimensions);
    const Numbers distributions = arguments.take(dimensions);
    const Numbers lengths = arguments.take(dimensions);
    const Numbers grid = arguments.take(dimensions);
    std::vector<MPI_Count> coordinates(dimensions);
    for (MPI_Count dimension = dimensions; dimension-- > 0; rank /= grid[dimension])
      coordinates[dimension] = rank % grid[dimension];

    const auto select = [&](std::size_t dimension, const Item& row) {
      const MPI_Count size = sizes[dimension];
      MPI_Count length = lengths[dimension];
      if (length == MPI_DISTRIBUTE_DFLT_DARG || distributions[dimension] == MPI_DISTRIBUTE_NONE) {
        const MPI_Count share = (size + grid[dimension] - 1) / grid[dimension];
        length = distributions[dimension] == MPI_DISTRIBUTE_CYCLIC ? 1 : share;
      }
      const MPI_Count first = coordinates[dimension] * length;
      if (first >= size) return Piece{};
      const MPI_Count period = grid[dimension] * length;
      const MPI_Count whole = (size - first + period - length) / period;
      const MPI_Count last = first + whole * period;
      return store_.sequence(
          {store_.repeat(items(row, length), whole, period * row.extent)
               .shifted(first * row.extent),
           items(row, std::max<MPI_Count>(size - last, 0)).shifted(last * row.extent)});
    };
    return array(item(arguments.type()), sizes, arguments.take(), select);
  }

  LayoutStore& store_;
  std::optional<MPI_Datatype> element_;  // of the blocks of the current type that hold data
  std::unordered_map<MPI_Datatype, Item> known_;
  std::list<Unfinished> unfinished_;
};

}  // namespace

#if MPI_VERSION >= 4
TypeEnvelope::TypeEnvelope(MPI_Datatype handle) {
  check_code(MPIX_BASE(Type_get_envelope_c)(handle, &integers, &addresses, &counts, &datatypes,
                                            &combiner));
  combiner = abi::standard_combiner(combiner);
}

void TypeEnvelope::read_contents(MPI_Datatype handle, int* to_integers, MPI_Aint* to_addresses,
                                 MPI_Count* to_counts, MPI_Datatype* to_datatypes) const {
  check_code(MPIX_BASE(Type_get_contents_c)(handle, integers, addresses, counts, datatypes,
                                            to_integers, to_addresses, to_counts, to_datatypes));
}
#else
TypeEnvelope::TypeEnvelope(MPI_Datatype handle) {
  std::array<int, 3> sizes{};
  check_code(MPIX_BASE(Type_get_envelope)(handle, &sizes[0], &sizes[1], &sizes[2], &combiner));
  std::tie(integers, addresses, datatypes) = std::tuple_cat(sizes);
  combiner = abi::standard_combiner(combiner);
}

void TypeEnvelope::read_contents(MPI_Datatype handle, int* to_integers, MPI_Aint* to_addresses,
                                 MPI_Count* /*to_counts*/, MPI_Datatype* to_datatypes) const {
  check_code(MPIX_BASE(Type_get_contents)(handle, integers, addresses, datatypes, to_integers,
                                          to_addresses, to_datatypes));
}
#endif

bool TypeEnvelope::derived() const {
  return combiner != MPI_COMBINER_NAMED && combiner != MPI_COMBINER_F90_INTEGER &&
         combiner != MPI_COMBINER_F90_REAL && combiner != MPI_COMBINER_F90_COMPLEX;
}

DecodedType decode_datatype(MPI_Datatype handle, LayoutStore& store) {
  return Decoder(store).decode(handle);
}

Bounds query_bounds(MPI_Datatype handle) {
  MPI_Aint lower_bound = 0, extent = 0, true_lower_bound = 0, true_extent = 0;
  check_code(MPIX_BASE(Type_get_extent)(handle, &lower_bound, &extent));
  check_code(MPIX_BASE(Type_get_true_extent)(handle, &true_lower_bound, &true_extent));
  return {extent, true_lower_bound, true_extent, lower_bound};
}

}  // namespace mpix::core
