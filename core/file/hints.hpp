// The hints that a file follows, under ROMIO's names.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>

namespace mpix::core::file {

using HintValues = std::map<std::string, std::string, std::less<>>;

// mpix-run replaces this, since each of its ranks has an environment of its own.
inline char* (*read_variable)(const char* name) = std::getenv;

// The info is null, or one that no other thread changes.
HintValues values_in(MPI_Info info);
// Adds those that are missing from the site's list: the file ROMIO_HINTS, or /etc/romio-hints.
void add_site_hints(HintValues& values);
// Whether a file system could use any of them to lay out a new file.
bool has_layout_hints(const HintValues& values);

enum class Choice : std::uint8_t { automatic, enable, disable };

// Plain bytes, since all ranks follow those of rank 0. An integer of 0 is one that is not set.
struct Hints {
  // As the standard asks, a value that makes no sense is ignored. So are, once the file is open,
  // those that choose aggregators or stripes.
  void update(const HintValues& values, bool opening);
  HintValues in_use() const;

  int collective_buffer_bytes = 16 << 20;
  int sieve_bytes = 4 << 20;
  int aggregators = 0;
  int aggregators_in_node = 0;
  int striping_unit = 0;
  int striping_factor = 0;
  Choice aggregate_reads = Choice::automatic;
  Choice aggregate_writes = Choice::automatic;
  Choice sieve_reads = Choice::automatic;
  bool only_collective = false;
};

}  // namespace mpix::core::file
