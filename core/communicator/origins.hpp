// Which rank of the parent made each rank of a new set of endpoints.
#pragma once

#include <vector>

namespace mpix::core {

// Parents that follow one another with the same count share an entry, so a regular job needs one.
class Origins {
 public:
  struct Origin {
    int parent_rank = 0;
    int index = 0;  // among that parent's endpoints
  };

  // The parent's next rank has made this many endpoints.
  void add(int count);

  // Both throw for an argument that is out of range.
  int rank_of(Origin origin) const;
  Origin origin_of(int rank) const;

 private:
  struct Run {
    int first_parent = 0;
    int first_rank = 0;
    int count = 0;  // for each parent
  };

  std::vector<Run> runs_;
  int parents_ = 0;
  int ranks_ = 0;
};

}  // namespace mpix::core
