// Reads and writes a user's info, which other threads may be changing.
#pragma once

#include <mpi.h>

#include <optional>
#include <string>

namespace mpix::entry {

// Nothing for MPI_INFO_NULL, or a key that it lacks.
std::optional<std::string> info_value(MPI_Info info, const char* key);
void set_info_value(MPI_Info info, const char* key, const char* value);

}  // namespace mpix::entry
