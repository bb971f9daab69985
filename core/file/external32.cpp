// Takes datatypes apart into scalars, and converts those. The base is not asked to: MPICH aborts on
// several types, 3.4 swaps the halves of a double, and 4.0 the parts of Fortran's complex.
#include "core/file/external32.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/datatype/decode.hpp"
#include "core/datatype/quadruple.hpp"
#include "core/datatype/registry.hpp"
#include "core/error.hpp"
#include "net/base.hpp"

namespace mpix::core::file {
namespace {

using Fields = std::vector<Scalars>;

// How a derived type was made.
struct Recipe {
  Recipe(MPI_Datatype handle, const TypeEnvelope& envelope, int depth) : parts(envelope.datatypes) {
    constexpr int deepest = 256;
    if (depth > deepest)
      fail(MPI_ERR_TYPE, "in external32, datatypes may be nested only {} deep", deepest);
    std::vector<int> integers(envelope.integers);
    std::vector<MPI_Aint> addresses(envelope.addresses);
    std::vector<MPI_Count> counts(envelope.counts);
    envelope.read_contents(handle, integers.data(), addresses.data(), counts.data(), parts.data());
    numbers.assign(integers.begin(), integers.end());
    numbers.insert(numbers.end(), addresses.begin(), addresses.end());
    const int first_count = envelope.combiner == MPI_COMBINER_SUBARRAY ? 1
                            : envelope.combiner == MPI_COMBINER_DARRAY ? 3
                                                                       : 0;
    numbers.insert(numbers.begin() + first_count, counts.begin(), counts.end());
  }
  ~Recipe() {
    for (MPI_Datatype part : parts) {
      if (find_predefined_datatype(part) == nullptr) MPIX_BASE(Type_free)(&part);
    }
  }
  Recipe(const Recipe&) = delete;
  Recipe& operator=(const Recipe&) = delete;

  std::vector<MPI_Count> numbers;  // in the order of the constructor's parameters
  std::vector<MPI_Datatype> parts;
};

// Calls the constructor again, with other parts.
int construct(int combiner, const std::vector<MPI_Count>& all, const MPI_Datatype* parts,
              MPI_Datatype* made) {
  // Each number fits the type of the parameter that it came from.
  const std::vector<int> integers(all.begin(), all.end());
  const std::vector<net::LargeCount> counts(all.begin(), all.end());
  const std::vector<net::LargeDisplacement> bytes(all.begin(), all.end());
  const net::LargeCount count = counts[0];
  const net::LargeCount* const lengths = counts.data() + 1;
  switch (combiner) {
    case MPI_COMBINER_CONTIGUOUS: return MPIX_BASE_LARGE(Type_contiguous)(count, *parts, made);
    case MPI_COMBINER_RESIZED:
      return MPIX_BASE_LARGE(Type_create_resized)(*parts, bytes[0], bytes[1], made);
    case MPI_COMBINER_VECTOR:
      return MPIX_BASE_LARGE(Type_vector)(count, *lengths, counts[2], *parts, made);
    case MPI_COMBINER_HVECTOR:
      return MPIX_BASE_LARGE(Type_create_hvector)(count, *lengths, bytes[2], *parts, made);
    case MPI_COMBINER_INDEXED:
      return MPIX_BASE_LARGE(Type_indexed)(count, lengths, lengths + count, *parts, made);
    case MPI_COMBINER_HINDEXED:
      return MPIX_BASE_LARGE(Type_create_hindexed)(count, lengths, bytes.data() + 1 + count, *parts,
                                                   made);
    case MPI_COMBINER_INDEXED_BLOCK:
      return MPIX_BASE_LARGE(Type_create_indexed_block)(count, *lengths, lengths + 1, *parts, made);
    case MPI_COMBINER_HINDEXED_BLOCK:
      return MPIX_BASE_LARGE(Type_create_hindexed_block)(count, *lengths, bytes.data() + 2, *parts,
                                                         made);
    case MPI_COMBINER_STRUCT:
      return MPIX_BASE_LARGE(Type_create_struct)(count, lengths, bytes.data() + 1 + count, parts,
                                                 made);
    case MPI_COMBINER_SUBARRAY:
      return MPIX_BASE_LARGE(Type_create_subarray)(integers[0], lengths, lengths + count,
                                                   lengths + 2 * count, integers.back(), *parts,
                                                   made);
    case MPI_COMBINER_DARRAY: {
      const auto list = [&](std::size_t index) { return &integers[3 + index * integers[2]]; };
      return MPIX_BASE_LARGE(Type_create_darray)(integers[0], integers[1], integers[2], &counts[3],
                                                 list(1), list(2), list(3), *list(4), *parts, made);
    }
    default:
      fail(MPI_ERR_TYPE, "the datatype was made by an unknown constructor (combiner {})", combiner);
  }
}

template <class Value>
using BytesOf = std::array<std::byte, sizeof(Value)>;

// Turns a value's bytes from the order of memory into that of the file, or back.
template <class Value>
BytesOf<Value> reordered(BytesOf<Value> bytes) {
  if (std::endian::native == std::endian::little) std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

template <class InMemory, class InFile>
void encode_as(const std::byte* from, std::byte* into, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    InMemory value{};
    std::memcpy(&value, from + index * sizeof value, sizeof value);
    const auto bytes =
        reordered<InFile>(std::bit_cast<BytesOf<InFile>>(static_cast<InFile>(value)));
    std::memcpy(into + index * sizeof bytes, &bytes, sizeof bytes);
  }
}

template <class InMemory, class InFile>
void decode_as(const std::byte* from, std::byte* into, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    BytesOf<InFile> bytes{};
    std::memcpy(&bytes, from + index * sizeof bytes, sizeof bytes);
    const auto value = static_cast<InMemory>(std::bit_cast<InFile>(reordered<InFile>(bytes)));
    std::memcpy(into + index * sizeof value, &value, sizeof value);
  }
}

template <class InMemory, class InFile = InMemory>
Scalars scalars_of(std::size_t count = 1) {
  return {encode_as<InMemory, InFile>, decode_as<InMemory, InFile>, sizeof(InMemory),
          sizeof(InFile), count};
}

// Only the order of these bytes changes.
Scalars plain(std::size_t bytes, std::size_t count = 1) {
  switch (bytes) {
    case 1: return scalars_of<std::uint8_t>(count);
    case 2: return scalars_of<std::uint16_t>(count);
    case 4: return scalars_of<std::uint32_t>(count);
    case 8: return scalars_of<std::uint64_t>(count);
    default: return scalars_of<__uint128_t>(count);
  }
}

Scalars long_integer() { return scalars_of<long, std::int32_t>(); }
Scalars long_doubles(std::size_t count) { return scalars_of<long double, Quadruple>(count); }

Fields fields_of_predefined(const Datatype& type) {
  const MPI_Datatype handle = type.handle();
  if (type.size() == 0) return {};
  if (handle == MPI_LONG) return {long_integer()};
  if (handle == MPI_UNSIGNED_LONG) return {scalars_of<unsigned long, std::uint32_t>()};
  if (handle == MPI_WCHAR) return {scalars_of<wchar_t, std::uint16_t>()};
  switch (type.arithmetic().number) {
    case Number::long_double: return {long_doubles(1)};
    case Number::complex_long_double: return {long_doubles(2)};
    case Number::long_double_int: return {long_doubles(1), plain(sizeof(int))};
    case Number::long_int: return {long_integer(), plain(sizeof(int))};
    case Number::short_int:
    case Number::double_int: return {plain(type.size() - sizeof(int)), plain(sizeof(int))};
    case Number::complex16:
    case Number::complex32:
    case Number::complex64:
    case Number::complex128:
    case Number::int_int:
    case Number::float_int:
    case Number::float_float:
    case Number::double_double: return {plain(type.size() / 2, 2)};
    default: return {plain(type.size())};
  }
}

std::size_t sum_of(const Fields& fields, std::size_t Scalars::*bytes) {
  return std::accumulate(
      fields.begin(), fields.end(), std::size_t{0},
      [&](std::size_t sum, const Scalars& field) { return sum + field.count * field.*bytes; });
}

// Repeats `period` until it has added `bytes` of memory.
void append(Fields& fields, Fields period, std::size_t bytes) {
  std::size_t repeats = bytes / sum_of(period, &Scalars::memory_bytes);
  if (period.size() == 1) period[0].count *= std::exchange(repeats, 1);
  for (; repeats > 0; --repeats) {
    for (const Scalars& field : period) {
      if (!fields.empty() && fields.back().encode == field.encode &&
          fields.back().decode == field.decode) {
        fields.back().count += field.count;
      } else {
        fields.push_back(field);
      }
    }
  }
}

// The type's signature is some number of repetitions of the result.
Fields fields_of(MPI_Datatype handle, int depth) {
  if (const Datatype* type = find_predefined_datatype(handle)) return fields_of_predefined(*type);
  const Recipe recipe(handle, TypeEnvelope(handle), depth);
  if (recipe.parts.size() == 1) return fields_of(recipe.parts[0], depth + 1);
  Fields fields;
  for (std::size_t index = 0; index < recipe.parts.size(); ++index) {
    MPI_Count size = 0;
    check_code(MPIX_BASE(Type_size_x)(recipe.parts[index], &size));
    if (const MPI_Count bytes = size * recipe.numbers[1 + index]; bytes > 0)
      append(fields, fields_of(recipe.parts[index], depth + 1), bytes);
  }
  return fields;
}

constexpr auto only_count = [](const Scalars&, std::size_t, std::size_t) {};

}  // namespace

ExternalType::ExternalType(MPI_Datatype native) : handle_(translate(native, 0)) {}

ExternalType::Made::~Made() {
  for (MPI_Datatype& type : types) MPIX_BASE(Type_free)(&type);
}

// Values become bytes, which also takes away the padding that aligns a struct in memory.
MPI_Datatype ExternalType::translate(MPI_Datatype native, int depth) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  if (const Datatype* type = find_predefined_datatype(native)) {
    if (type->size() == 0) return native;
    const std::size_t bytes = sum_of(fields_of_predefined(*type), &Scalars::file_bytes);
    check_code(MPIX_BASE_LARGE(Type_contiguous)(bytes, MPI_BYTE, &made));
  } else {
    const TypeEnvelope envelope(native);
    const Recipe recipe(native, envelope, depth);
    std::vector<MPI_Datatype> parts;
    for (std::size_t index = 0; index < recipe.parts.size(); ++index) {
      const bool repeated = index > 0 && recipe.parts[index] == recipe.parts[index - 1];
      parts.push_back(repeated ? parts.back() : translate(recipe.parts[index], depth + 1));
    }
    if (envelope.combiner == MPI_COMBINER_DUP) return parts[0];
    check_code(construct(envelope.combiner, recipe.numbers, parts.data(), &made));
  }
  return made_.types.emplace_back(made);
}

Converter::Converter(const Buffer& memory) : memory_(memory) {
  if (memory.bytes() == 0) return;
  fields_ = fields_of(memory.type->handle(), 0);
  const std::size_t repeats = memory.bytes() / sum_of(fields_, &Scalars::memory_bytes);
  file_bytes_ = repeats * sum_of(fields_, &Scalars::file_bytes);
  if (fields_.size() == 1) fields_[0].count *= repeats;
}

// Calls visit(scalars, bytes of memory before them, bytes of file before them) for the next whole
// scalars within `limit` bytes of the file, and returns the place after those.
template <class Visit>
Converter::Place Converter::walk(std::size_t limit, Visit visit) const {
  const std::size_t end = std::min(place_.file + limit, file_bytes_);
  Place place = place_;
  while (place.file < end) {
    Scalars scalars = fields_[place.field];
    scalars.count = std::min(scalars.count - place.scalar, (end - place.file) / scalars.file_bytes);
    if (scalars.count == 0) break;
    visit(scalars, place.memory - place_.memory, place.file - place_.file);
    place.memory += scalars.count * scalars.memory_bytes;
    place.file += scalars.count * scalars.file_bytes;
    place.scalar += scalars.count;
    if (place.scalar < fields_[place.field].count) continue;
    place.scalar = 0;
    place.field = (place.field + 1) % fields_.size();
  }
  return place;
}

std::size_t Converter::next_bytes(std::size_t limit) const {
  return walk(limit, only_count).file - place_.file;
}

void Converter::encode(std::span<std::byte> into) {
  const std::size_t bytes = walk(into.size(), only_count).memory - place_.memory;
  std::byte* packed = packed_.bytes(bytes).origin;
  pack(memory_, place_.memory, {packed, bytes});
  place_ = walk(into.size(), [&](const Scalars& scalars, std::size_t memory, std::size_t file) {
    scalars.encode(packed + memory, &into[file], scalars.count);
  });
}

void Converter::decode(std::span<const std::byte> from) {
  const std::size_t bytes = walk(from.size(), only_count).memory - place_.memory;
  std::byte* packed = packed_.bytes(bytes).origin;
  const Place after =
      walk(from.size(), [&](const Scalars& scalars, std::size_t memory, std::size_t file) {
        scalars.decode(&from[file], packed + memory, scalars.count);
      });
  unpack({packed, bytes}, memory_, place_.memory);
  place_ = after;
}

}  // namespace mpix::core::file
