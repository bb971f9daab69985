// The standard's portable representation: where a datatype's values lie in it, and their
// conversion.
#pragma once

#include <span>
#include <vector>

#include "core/datatype/scratch.hpp"

namespace mpix::core::file {

// A type of the base's that has the layout which `native` has in an external32 file. Displacements
// that count items follow the sizes in the file, and those that count bytes stay as they are.
class ExternalType {
 public:
  explicit ExternalType(MPI_Datatype native);
  MPI_Datatype handle() const { return handle_; }

 private:
  struct Made {
    ~Made();
    std::vector<MPI_Datatype> types;
  };

  MPI_Datatype translate(MPI_Datatype native, int depth);

  Made made_;
  MPI_Datatype handle_;
};

// `count` numbers or characters of one kind.
struct Scalars {
  using Convert = void(const std::byte* from, std::byte* into, std::size_t count);

  Convert* encode;
  Convert* decode;
  std::size_t memory_bytes;  // of one
  std::size_t file_bytes;
  std::size_t count = 1;
};

// Converts a buffer piece by piece, from its start.
class Converter {
 public:
  explicit Converter(const Buffer& memory);

  std::size_t file_bytes() const { return file_bytes_; }
  // How much of the buffer has been converted.
  std::size_t memory_bytes() const { return place_.memory; }

  // The size in the file of as many of the next scalars as fit into `limit`.
  std::size_t next_bytes(std::size_t limit) const;
  // `into` has a size that next_bytes() gave.
  void encode(std::span<std::byte> into);
  // Ignores a last scalar that is incomplete.
  void decode(std::span<const std::byte> from);

 private:
  struct Place {
    std::size_t field = 0;
    std::size_t scalar = 0;  // within the field
    std::size_t memory = 0;
    std::size_t file = 0;
  };

  template <class Visit>
  Place walk(std::size_t limit, Visit visit) const;

  Buffer memory_;
  std::vector<Scalars> fields_;  // the packed buffer repeats these
  std::size_t file_bytes_ = 0;
  Place place_;
  Scratch packed_;
};

}  // namespace mpix::core::file
