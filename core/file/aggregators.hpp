// The ranks that read and write for all others in a collective access.
#pragma once

#include <span>
#include <vector>

#include "core/file/hints.hpp"
#include "net/card.hpp"

namespace mpix::core::file {

// `nodes` has each rank's node. Neighbours in the result lie on different nodes where that is
// possible, so that an access of few blocks still uses many adapters.
std::vector<int> choose_aggregators(std::span<const net::Process> nodes, const Hints& hints);

}  // namespace mpix::core::file
