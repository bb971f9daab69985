// A seeded random program of one-sided calls, held against a model of every rank's memory.
//
// All ranks draw the same plan. In each round every zone of every window is either summed into by
// all ranks, or belongs to one origin. That origin puts, gets, or accumulates several times.
#include <list>
#include <random>

#include "tests/behaviour/windows.hpp"

namespace {

using namespace windows;
using Words = std::vector<unsigned>;

class RandomWindow {
 public:
  RandomWindow(MPI_Comm comm, int rank, int size, int flavor, unsigned seed)
      : comm_(comm),
        rank_(rank),
        size_(size),
        zone_(std::max(64, 24000 / size / size)),
        window_(comm, flavor, zones * zone_),
        model_(size, Words(zones * zone_)),
        random_(seed) {}

  void play_round() {
    const Style style = static_cast<Style>(below(4));
    open(style);
    for (int target = 0; target < size_; ++target) {
      if (style == Style::locks) EXPECT_MPI(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window_));
      for (int zone = 0; zone < zones; ++zone) play_zone(target, zone * zone_);
      if (style == Style::locks) EXPECT_MPI(MPI_Win_unlock(target, window_));
    }
    close(style);
    for (const Transfer& transfer : transfers_) EXPECT_TRUE(transfer.result == transfer.expected);
    transfers_.clear();
    EXPECT_TRUE(window_.settled() == model_[rank_]);
  }

 private:
  enum class Style { fence, pscw, locks, lock_all };
  enum class Call { put, get, accumulate, get_accumulate };
  static constexpr int zones = 3;

  struct Transfer {
    Words operand, result, expected;
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }

  void open(Style style) {
    if (style == Style::fence) EXPECT_MPI(MPI_Win_fence(0, window_));
    if (style == Style::lock_all) EXPECT_MPI(MPI_Win_lock_all(0, window_));
    if (style != Style::pscw) return;
    EXPECT_MPI(MPI_Win_post(group_of(comm_), 0, window_));
    EXPECT_MPI(MPI_Win_start(group_of(comm_), 0, window_));
  }

  void close(Style style) {
    if (style == Style::fence) EXPECT_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, window_));
    if (style == Style::lock_all) EXPECT_MPI(MPI_Win_unlock_all(window_));
    if (style != Style::pscw) return;
    EXPECT_MPI(MPI_Win_complete(window_));
    EXPECT_MPI(MPI_Win_wait(window_));
  }

  void play_zone(int target, int first) {
    const int origin = below(size_);
    switch (below(4)) {
      case 0: return play(Call::put, MPI_REPLACE, origin, target, first);
      case 1: return play(Call::get, MPI_NO_OP, origin, target, first);
      case 2:
        for (int i = 0; i < std::min(size_, 5); ++i)
          play(Call::accumulate, MPI_SUM, (origin + i) % size_, target, first);
        return;
      default:
        for (int left = 3; left > 0; --left) {
          const MPI_Op op = std::array{MPI_SUM, MPI_BXOR, MPI_REPLACE, MPI_NO_OP}[below(4)];
          play(op != MPI_NO_OP && below(2) == 0 ? Call::accumulate : Call::get_accumulate, op,
               origin, target, first);
        }
    }
  }

  // `count` ascending places below `span`: one run, equal blocks at a stride, or irregular ones.
  Ints draw_places(int count, int span) {
    const int kind = below(3);
    const int block = 1 + below(5);
    Ints places;
    for (int i = 0, spare = span - count, skipped = 0; i < count; ++i) {
      if (skipped < spare && (kind == 1 ? i % block == 0 : kind == 2 && below(3) == 0)) ++skipped;
      places.push_back(i + skipped);
    }
    return places;
  }

  static Type type_of(const Ints& places) {
    return committed(MPI_Type_create_indexed_block, static_cast<int>(places.size()), 1,
                     places.data(), MPI_UNSIGNED);
  }

  void play(Call call, MPI_Op op, int origin, int target, int first) {
    const int count = 1 + below(std::array{1, 20, zone_}[below(3)]);
    const int shift = below(zone_ - count + 1);
    const Ints there = draw_places(count, zone_ - shift);
    const Ints here = draw_places(count, 2 * count);
    Transfer transfer{Words(2 * count), Words(2 * count), Words(2 * count)};
    for (int i = 0; i < count; ++i) {
      unsigned& word = model_[target][first + shift + there[i]];
      const unsigned operand = transfer.operand[here[i]] = random_();
      if (call == Call::get || call == Call::get_accumulate) transfer.expected[here[i]] = word;
      word = op == MPI_SUM       ? word + operand
             : op == MPI_BXOR    ? word ^ operand
             : op == MPI_REPLACE ? operand
                                 : word;
    }
    if (origin != rank_) return;
    Transfer& kept = transfers_.emplace_back(std::move(transfer));
    const Type own = type_of(here);
    const Type theirs = type_of(there);
    const MPI_Aint at = window_.at(target, first + shift);
    const void* from = kept.operand.data();
    void* into = kept.result.data();
    switch (call) {
      case Call::put: ASSERT_MPI(MPI_Put(from, 1, own, target, at, 1, theirs, window_)); break;
      case Call::get: ASSERT_MPI(MPI_Get(into, 1, own, target, at, 1, theirs, window_)); break;
      case Call::accumulate:
        ASSERT_MPI(MPI_Accumulate(from, 1, own, target, at, 1, theirs, op, window_));
        break;
      default:
        ASSERT_MPI(
            MPI_Get_accumulate(from, 1, own, into, 1, own, target, at, 1, theirs, op, window_));
    }
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
  int zone_;
  Window<unsigned> window_;
  std::vector<Words> model_;
  std::minstd_rand random_;
  std::list<Transfer> transfers_;
};

RANKS_TEST(WindowRandom, MatchesAModelOfMemory) {
  for (const int flavor : flavors) {
    const unsigned seed = 17 * size + flavor;
    RandomWindow program(comm, rank, size, flavor, seed);
    for (int round = 0; round < harness::rounds(30); ++round) {
      SCOPED_TRACE("seed " + std::to_string(seed) + ", round " + std::to_string(round));
      program.play_round();
    }
  }
}

}  // namespace
