// Prints the median time of an 8-byte write with its flush, through the transport's own interface.
#include <cstdio>

#include "tests/verbs/rig.hpp"

using namespace mpix::net;
using namespace mpix::net::verbs;

int main() {
  using Clock = std::chrono::steady_clock;
  Rig rig(Options{});
  std::array<std::byte, 8> memory{};
  const auto window = rig[1].port->register_window(memory);
  if (!window) return 1;
  rig.connect(rig[0], rig[1]);
  Link& link = rig[0].link(rig[1]);
  std::vector<std::chrono::duration<double, std::micro>> times(3000);
  for (std::size_t i = 0; i < times.size(); ++i) {
    Ends ends;
    const std::span<const std::byte> data = pattern(i, memory.size());
    const auto start = Clock::now();
    if (link.write(window->key(), 0, data, ends) != Started::posted ||
        link.flush(window->key(), ends) != Started::posted) {
      return 1;
    }
    while (ends.count() < 2) rig[0].port->poll(rig[0]);
    times[i] = Clock::now() - start;
    if (ends.failures > 0 || !std::ranges::equal(memory, data)) return 1;
  }
  std::ranges::sort(times);
  std::printf("%.2f us\n", times[times.size() / 2].count());
}
