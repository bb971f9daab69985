// Counts the cache lines of a meeting, from the tree that a team builds on hwloc's synthetic node
// of 2 x 128 cores. A barrier and a small allreduce read the same lines.
#pragma once

namespace mpix::simulation {

struct CacheLines {
  int on_longest_path = 0;  // that another core wrote last
  int across_sockets = 0;
};

struct MeetingCost {
  CacheLines allreduce;
  CacheLines broadcast;
};

// Half of the ranks are on each socket.
MeetingCost count_cache_lines(int ranks);

}  // namespace mpix::simulation
