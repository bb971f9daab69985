// Moves large data between members that cannot follow each other's pointers.
//
// A writer packs all that it has for the others into one stream, which passes through its ring of
// chunks in the lane. A chunk counts the readers that have still to copy from it, so a writer need
// not wait for them unless its ring is full.
#pragma once

#include "core/collectives/in_team.hpp"

namespace mpix::core::collectives {

// One member's streams in one collective.
class Streams {
 public:
  explicit Streams(TeamSync& sync) : sync_(sync) {}

  // Appends a part to the member's own stream, which begins at its next chunk.
  void write(const Buffer& part, int readers);
  // Takes `bytes` from `offset` on of a writer's stream. What does not fit is dropped.
  void read(int writer, std::uint64_t first_chunk, std::size_t offset, std::size_t bytes,
            const Buffer& into);

  // Does what can be done without waiting.
  void advance();
  Task complete();

 private:
  struct Outgoing {
    Buffer part;
    int readers;
  };
  struct Incoming {
    std::uint64_t chunk() const { return first_chunk + (offset + done) / Lane::chunk_bytes; }

    int writer;
    std::uint64_t first_chunk;
    std::size_t offset;
    std::size_t bytes;
    Buffer into;
    std::size_t done = 0;
  };

  bool can_write() const;
  bool can_read(const Incoming& incoming) const;
  void write_chunk();
  void read_chunk(Incoming& incoming);

  TeamSync& sync_;
  std::vector<Outgoing> outgoing_;
  std::size_t part_ = 0;     // the first that is not wholly written
  std::size_t written_ = 0;  // of that part
  std::vector<Incoming> incoming_;
};

}  // namespace mpix::core::collectives
