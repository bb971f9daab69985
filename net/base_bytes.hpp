// Any number of bytes, as a count and a datatype that every base takes.
#pragma once

#include <array>
#include <utility>

#include "net/base.hpp"

namespace mpix::net {

// It may end before the operation that it was given to.
class BaseBytes {
 public:
  explicit BaseBytes(std::size_t bytes) : count(static_cast<LargeCount>(bytes)) {
    if (std::in_range<LargeCount>(bytes)) return;
    constexpr std::size_t block = 1 << 30;
    std::array types{MPI_BYTE, MPI_BYTE};
    const std::array lengths{static_cast<int>(bytes / block), static_cast<int>(bytes % block)};
    const std::array places{MPI_Aint{0}, static_cast<MPI_Aint>(bytes - bytes % block)};
    MPIX_BASE(Type_contiguous)(block, MPI_BYTE, types.data());
    MPIX_BASE(Type_create_struct)(2, lengths.data(), places.data(), types.data(), &type);
    MPIX_BASE(Type_commit)(&type);
    MPIX_BASE(Type_free)(types.data());
    count = 1;
  }
  ~BaseBytes() {
    if (type != MPI_BYTE) MPIX_BASE(Type_free)(&type);
  }
  BaseBytes(const BaseBytes&) = delete;
  BaseBytes& operator=(const BaseBytes&) = delete;

  LargeCount count;
  MPI_Datatype type = MPI_BYTE;
};

}  // namespace mpix::net
