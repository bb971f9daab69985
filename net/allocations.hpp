// The blocks that MPI_Alloc_mem has handed out. The library sees such a block's whole life, so a
// transport can keep a registration with it that cannot go stale. Any thread may call these.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace mpix::net {

// Without memory for the note, the block counts as ordinary memory.
void note_allocation(std::span<std::byte> block) noexcept;
// Destroys what is attached to the block, and so may block. Any other address is ignored.
void forget_allocation(const void* start) noexcept;

// What `owner` has attached to the block that holds all of `part`; null if there is no such block.
// The first call attaches what `make` returns for the whole block, even if that is null.
using MakeAttachment = std::function<std::shared_ptr<void>(std::span<std::byte> block)>;
void* attachment_of(std::span<const std::byte> part, const void* owner, const MakeAttachment& make);
// Destroys all that `owner` has attached.
void detach_all(const void* owner) noexcept;

}  // namespace mpix::net
