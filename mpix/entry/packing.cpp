// The packing calls on endpoint communicators. The packed form is the base's: the bytes alone.
#include <utility>

#include "core/datatype/buffer.hpp"
#include "mpix/entry/on_communicator.hpp"

namespace mpix::entry {
namespace {

// Takes the next `bytes` of the packed buffer, and moves the position past them.
template <class Count>
std::span<std::byte> advance(const void* packed, Count size, Count* position, std::size_t bytes,
                             int class_if_short) {
  Count& at = required(position, "position");
  if (size < 0) core::fail(MPI_ERR_COUNT, "the packed buffer's size is negative ({})", size);
  if (at < 0 || at > size)
    core::fail(MPI_ERR_ARG, "position {} is outside the packed buffer of {} bytes", at, size);
  if (bytes > static_cast<std::size_t>(size - at)) {
    core::fail(class_if_short, "the items take {} bytes, but the packed buffer has {} left", bytes,
               size - at);
  }
  if (bytes == 0) return {};
  if (packed == nullptr) core::fail(MPI_ERR_ARG, "the packed buffer is a null pointer");
  return {core::bytes_at(packed, size).origin + std::exchange(at, at + bytes), bytes};
}

template <class Count>
void pack(const void* address, Count count, MPI_Datatype type, void* packed, Count size,
          Count* position, Communicator& /*communicator*/) {
  const core::Buffer from = core::checked_buffer(address, count, type);
  core::pack(from, 0, advance(packed, size, position, from.bytes(), MPI_ERR_ARG));
}

template <class Count>
void unpack(const void* packed, Count size, Count* position, void* address, Count count,
            MPI_Datatype type, Communicator& /*communicator*/) {
  const core::Buffer into = core::checked_buffer(address, count, type);
  core::unpack(advance(packed, size, position, into.bytes(), MPI_ERR_TRUNCATE), into, 0);
}

template <class Count>
void pack_size(Count count, MPI_Datatype type, Communicator& /*communicator*/, Count* size) {
  Count& result = required(size, "size");
  const std::size_t bytes = core::checked_buffer(size, count, type).bytes();
  result = std::in_range<Count>(bytes) ? static_cast<Count>(bytes) : Count{MPI_UNDEFINED};
}

}  // namespace

MPIX_ENTRY(Pack, 7, OnCommunicator<pack<int>, Use::local>)
MPIX_ENTRY(Pack_c, 7, OnCommunicator<pack<MPI_Count>, Use::local>)
MPIX_ENTRY(Unpack, 7, OnCommunicator<unpack<int>, Use::local>)
MPIX_ENTRY(Unpack_c, 7, OnCommunicator<unpack<MPI_Count>, Use::local>)
MPIX_ENTRY(Pack_size, 4, OnCommunicator<pack_size<int>, Use::local>)
MPIX_ENTRY(Pack_size_c, 4, OnCommunicator<pack_size<MPI_Count>, Use::local>)

}  // namespace mpix::entry
