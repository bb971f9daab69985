// The process's standard output and error, which get whole lines from each rank.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace mpix::launcher {

void begin_output(int ranks);

// As write(2) for descriptor 1 or 2, but holds back the start of a line until its end comes.
ssize_t write_lines(int rank, int descriptor, std::string_view bytes);

// Writes what that rank holds back.
void flush_lines(int rank);
// Writes what has been held back for long, such as a prompt. Does not wait for another writer.
void flush_old_lines();
// Writes all that is held back, and holds nothing back afterwards. Safe in a signal handler.
void end_output();

}  // namespace mpix::launcher
