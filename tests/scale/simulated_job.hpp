// Stands in for all processes of a job but the first. Each is alone on its node.
//
// Messages within the first process are real. One to any other is counted and dropped, and a
// receive from another gets what was scripted for it, or else zeros.
#pragma once

#include "core/models/creation.hpp"

namespace mpix::simulation {

inline constexpr int endpoints_in_process = 128;

// The parent of a creation. The other processes have cards like those of two RDMA adapters.
class SimulatedParent final : public core::Parent {
 public:
  explicit SimulatedParent(int processes);
  std::vector<std::byte> gather(std::span<const std::byte> own,
                                std::span<const int> sizes) const override;

 private:
  std::vector<std::vector<std::byte>> cards_;
  mutable int gathers_ = 0;
};

// The next message from that rank.
void script(int source, std::span<const std::byte> message);
// Likewise, for receive_sized().
void script_sized(int source, std::span<const std::byte> message);

// Between the first process and the others.
struct Traffic {
  int rounds = 0;  // the most partners that one endpoint sent to, or received from, in a row
  long messages = 0;
};
// Since the last call.
Traffic take_traffic();

}  // namespace mpix::simulation
