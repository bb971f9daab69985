// Keeps the unfinished line of each rank's two streams.
#include "mpix/tools/launcher/output.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

namespace mpix::launcher {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A longer line goes out in pieces. Only the pages that a line has reached take memory.
constexpr std::size_t longest_line = 1 << 20;

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t step = write(descriptor, bytes.data(), bytes.size());
    if (step < 0 && errno != EINTR) return false;
    if (step > 0) bytes.remove_prefix(step);
  }
  return true;
}

struct Line {
  bool flush() { return write_all(descriptor, {text.get(), std::exchange(length, 0)}); }

  bool append(std::string_view bytes) {
    if (length + bytes.size() > longest_line) return flush() && write_all(descriptor, bytes);
    if (length == 0 && !bytes.empty()) begun = Clock::now();
    length += bytes.copy(&text[length], bytes.size());
    return true;
  }

  int descriptor = 0;
  Clock::duration patience{};
  // Not a string, since a signal handler may write.
  std::unique_ptr<char[]> text{new char[longest_line]};
  std::size_t length = 0;
  Clock::time_point begun;
};

std::span<Line> lines;  // two for each rank
std::atomic<bool> holds_back{false};

// One for both streams, which are often one pipe, where long writes would mix.
std::timed_mutex mutex;
// Tells a signal handler that it has interrupted the lock's holder.
thread_local bool writing = false;

struct Turn {
  Turn() {
    writing = true;
    lock.lock();
  }
  explicit Turn(std::chrono::milliseconds longest_wait) {
    writing = true;
    std::ignore = lock.try_lock_for(longest_wait);
  }
  ~Turn() {
    if (lock) lock.unlock();
    writing = false;
  }

  std::unique_lock<std::timed_mutex> lock{mutex, std::defer_lock};
};

}  // namespace

void begin_output(int ranks) {
  lines = {new Line[2 * ranks], std::size_t{2} * ranks};
  for (std::size_t index = 0; index < lines.size(); ++index) {
    lines[index].descriptor = STDOUT_FILENO + index % 2;
    // Somebody at a terminal may be waiting for a prompt.
    lines[index].patience = isatty(lines[index].descriptor) != 0 ? 200ms : 2s;
  }
  holds_back = true;
}

ssize_t write_lines(int rank, int descriptor, std::string_view bytes) {
  if (writing || !holds_back) return write(descriptor, bytes.data(), bytes.size());
  const Turn turn;
  Line& line = lines[2 * rank + descriptor - STDOUT_FILENO];
  const std::size_t whole = bytes.rfind('\n') + 1;
  const bool written = (whole == 0 || (line.append(bytes.substr(0, whole)) && line.flush())) &&
                       line.append(bytes.substr(whole));
  return written ? std::ssize(bytes) : -1;
}

void flush_lines(int rank) {
  if (writing) return;
  const Turn turn;
  for (Line& line : lines.subspan(2 * rank, 2)) line.flush();
}

void flush_old_lines() {
  const Turn turn(0ms);
  if (!turn.lock) return;
  for (Line& line : lines) {
    if (line.length > 0 && Clock::now() - line.begun > line.patience) line.flush();
  }
}

void end_output() {
  if (writing || !holds_back.exchange(false)) return;
  const Turn turn(100ms);
  if (!turn.lock) return;
  for (Line& line : lines) line.flush();
}

}  // namespace mpix::launcher
