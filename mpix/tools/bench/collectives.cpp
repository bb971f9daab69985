// The workloads for the collectives in their three forms, and for the constructors.
#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "mpix/tools/bench/bytes.hpp"
#include "mpix/tools/bench/workloads.hpp"

// Open MPI 5 has the persistent collectives, though it reports MPI 3.1.
#if MPI_VERSION >= 4 || defined(OPEN_MPI)
#define MPIX_FORMS(Name, name) MPI_##Name, MPI_I##name, MPI_##Name##_init
#else
#define MPIX_FORMS(Name, name) MPI_##Name, MPI_I##name, nullptr
#endif

namespace mpix::bench {
namespace {

enum class Form { blocking, nonblocking, persistent };
using Call = std::function<void()>;

template <class Handle>
std::shared_ptr<Handle> owned(int (*free)(Handle*)) {
  return {new Handle, [free](Handle* handle) {
            free(handle);
            delete handle;
          }};
}

template <class Blocking, class Start, class Init, class... Arguments>
Call bound(Form form, Blocking blocking, Start start, Init init, Arguments... arguments) {
  if (form == Form::blocking) return [=] { blocking(arguments...); };
  if (form == Form::nonblocking) {
    return [=] {
      MPI_Request request = MPI_REQUEST_NULL;
      start(arguments..., &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    };
  }
  if constexpr (std::is_null_pointer_v<Init>) {
    throw std::runtime_error("this MPI library has no persistent collectives");
  } else {
    const auto request = owned(MPI_Request_free);
    init(arguments..., MPI_INFO_NULL, request.get());
    return [request] {
      MPI_Start(request.get());
      MPI_Wait(request.get(), MPI_STATUS_IGNORE);
    };
  }
}

// A rank's buffers, with room for a part of `bytes` for every rank, and the arrays for the v forms.
struct Scene {
  Scene(const Rank& rank, std::size_t size, Form form, std::size_t parts)
      : rank(rank),
        form(form),
        bytes(static_cast<int>(size)),
        out_room(size * parts),
        in_room(size * parts),
        counts(parts, bytes),
        offsets(parts),
        types(parts, MPI_BYTE) {
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
  }

  // Roots take turns, so that one call cannot run ahead of the next.
  void bind_for_roots(const std::function<Call(int root)>& bind, bool rooted) {
    for (int root = 0; root < (rooted ? std::min(rank.size, 8) : 1); ++root)
      calls.push_back(bind(root));
  }
  int next_root() { return root = root + 1 < std::ssize(calls) ? root + 1 : 0; }

  Rank rank;
  Form form;
  int bytes;
  Bytes out_room;
  Bytes in_room;
  Stamp* out = out_room.data();
  Stamp* in = in_room.data();
  std::vector<int> counts;
  std::vector<int> offsets;
  std::vector<MPI_Datatype> types;
  MPI_Comm comm = rank.comm;
  std::shared_ptr<void> made;  // an op or communicator that the calls need
  std::vector<Call> calls;
  int root = 0;
  Stamp stamp = 0;
};

// ---- Collectives that move data. Senders write all of it, and receivers read all of it. ----

enum class Pattern { broadcast, scatter, gather, allgather, alltoall, ring, sparse };

bool is_neighbour(const Rank& rank, int other) {
  return other == (rank.rank + 1) % rank.size || rank.rank == (other + 1) % rank.size;
}

void move_once(Scene& scene, Pattern pattern) {
  const Rank& rank = scene.rank;
  const int root = scene.next_root();
  const std::size_t bytes = scene.bytes;
  const auto stamp_of = [&, stamp = ++scene.stamp](int source) { return Stamp(stamp + source); };
  const auto write = [&](int part, int parts = 1) {
    std::memset(scene.out + part * bytes, stamp_of(rank.rank), parts * bytes);
  };
  const auto check = [&](const Stamp* part, int source) {
    verify(part[0] == stamp_of(source) && std::memcmp(part, part + 1, bytes - 1) == 0);
  };
  const int left = (rank.rank + rank.size - 1) % rank.size;
  const int right = (rank.rank + 1) % rank.size;
  if (pattern == Pattern::sparse) {
    for (const int target : {left, right}) write(target);
  } else if (pattern > Pattern::scatter || rank.rank == root) {
    const bool to_each = pattern == Pattern::scatter || pattern == Pattern::alltoall;
    write(0, to_each ? rank.size : pattern == Pattern::ring ? 2 : 1);
  }
  scene.calls[root]();
  switch (pattern) {
    case Pattern::broadcast: return rank.rank == root ? void() : check(scene.out, root);
    case Pattern::scatter: return check(scene.in, root);
    case Pattern::ring: return check(scene.in, left), check(scene.in + bytes, right);
    case Pattern::sparse:
      for (const int source : {left, right}) check(scene.in + source * bytes, source);
      return;
    default:
      if (pattern == Pattern::gather && rank.rank != root) return;
      for (int source = 0; source < rank.size; ++source) check(scene.in + source * bytes, source);
  }
}

std::shared_ptr<MPI_Comm> make_ring(const Rank& rank) {
  auto ring = owned(MPI_Comm_free);
  const int periodic = 1;
  MPI_Cart_create(rank.comm, 1, &rank.size, &periodic, 0, ring.get());
  return ring;
}

using Bind = Call (*)(Scene& scene, int root);

Loop movement(const Rank& rank, std::size_t size, Form form, Pattern pattern, Bind bind) {
  const int parts = pattern == Pattern::broadcast ? 1 : pattern == Pattern::ring ? 2 : rank.size;
  const auto scene = std::make_shared<Scene>(rank, size, form, parts);
  if (pattern == Pattern::ring) {
    const auto ring = make_ring(rank);
    scene->comm = *ring;
    scene->made = ring;
  }
  for (int other = 0; pattern == Pattern::sparse && other < rank.size; ++other)
    scene->counts[other] *= is_neighbour(rank, other) ? 1 : 0;
  scene->bind_for_roots([&](int root) { return bind(*scene, root); }, pattern <= Pattern::gather);
  return {[scene, pattern] { move_once(*scene, pattern); }};
}

Call bind_alltoallv(Scene& at, int /*root*/) {
  return bound(at.form, MPIX_FORMS(Alltoallv, alltoallv), at.out, at.counts.data(),
               at.offsets.data(), MPI_BYTE, at.in, at.counts.data(), at.offsets.data(), MPI_BYTE,
               at.comm);
}

struct Movement {
  Family family;
  Pattern pattern;
  Bind bind;
};

const std::vector<Movement> movements{
    {{"bcast", "One call; the root moves round"},
     Pattern::broadcast,
     [](Scene& at, int root) {
       return bound(at.form, MPIX_FORMS(Bcast, bcast), at.out, at.bytes, MPI_BYTE, root, at.comm);
     }},
    {{"scatter", "The same, with N bytes for each rank"},
     Pattern::scatter,
     [](Scene& at, int root) {
       return bound(at.form, MPIX_FORMS(Scatter, scatter), at.out, at.bytes, MPI_BYTE, at.in,
                    at.bytes, MPI_BYTE, root, at.comm);
     }},
    {{"scatterv", "Likewise"},
     Pattern::scatter,
     [](Scene& at, int root) {
       return bound(at.form, MPIX_FORMS(Scatterv, scatterv), at.out, at.counts.data(),
                    at.offsets.data(), MPI_BYTE, at.in, at.bytes, MPI_BYTE, root, at.comm);
     }},
    {{"gather", "Likewise"},
     Pattern::gather,
     [](Scene& at, int root) {
       return bound(at.form, MPIX_FORMS(Gather, gather), at.out, at.bytes, MPI_BYTE, at.in,
                    at.bytes, MPI_BYTE, root, at.comm);
     }},
    {{"gatherv", "Likewise"},
     Pattern::gather,
     [](Scene& at, int root) {
       return bound(at.form, MPIX_FORMS(Gatherv, gatherv), at.out, at.bytes, MPI_BYTE, at.in,
                    at.counts.data(), at.offsets.data(), MPI_BYTE, root, at.comm);
     }},
    {{"allgather", "One call, with N bytes from each rank"},
     Pattern::allgather,
     [](Scene& at, int) {
       return bound(at.form, MPIX_FORMS(Allgather, allgather), at.out, at.bytes, MPI_BYTE, at.in,
                    at.bytes, MPI_BYTE, at.comm);
     }},
    {{"allgatherv", "Likewise"},
     Pattern::allgather,
     [](Scene& at, int) {
       return bound(at.form, MPIX_FORMS(Allgatherv, allgatherv), at.out, at.bytes, MPI_BYTE, at.in,
                    at.counts.data(), at.offsets.data(), MPI_BYTE, at.comm);
     }},
    {{"alltoall", "One call, with N bytes for each pair"},
     Pattern::alltoall,
     [](Scene& at, int) {
       return bound(at.form, MPIX_FORMS(Alltoall, alltoall), at.out, at.bytes, MPI_BYTE, at.in,
                    at.bytes, MPI_BYTE, at.comm);
     }},
    {{"alltoallv", "Likewise"}, Pattern::alltoall, bind_alltoallv},
    {{"alltoallw", "Likewise"},
     Pattern::alltoall,
     [](Scene& at, int) {
       return bound(at.form, MPIX_FORMS(Alltoallw, alltoallw), at.out, at.counts.data(),
                    at.offsets.data(), at.types.data(), at.in, at.counts.data(), at.offsets.data(),
                    at.types.data(), at.comm);
     }},
    {{"sparse", "An Alltoallv with N bytes for the two ring neighbours alone"},
     Pattern::sparse,
     bind_alltoallv},
    {{"neighbours", "A Neighbor_alltoall on a ring"},
     Pattern::ring,
     [](Scene& at, int) {
       return bound(at.form, MPIX_FORMS(Neighbor_alltoall, neighbor_alltoall), at.out, at.bytes,
                    MPI_BYTE, at.in, at.bytes, MPI_BYTE, at.comm);
     }},
};

// ---- Sums of doubles. Only the two ends of each part are written and read. ----

enum class Sum { reduce, allreduce, user_op, scan, exscan, scattered, between_groups };

// NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature.
void add(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) static_cast<double*>(right)[i] += static_cast<double*>(left)[i];
}

std::shared_ptr<MPI_Comm> join_halves(const Rank& rank) {
  if (rank.size == 1) throw std::runtime_error("an intercommunicator needs two ranks");
  const auto half = owned(MPI_Comm_free);
  auto both = owned(MPI_Comm_free);
  MPI_Comm_split(rank.comm, rank.leads() ? 0 : 1, 0, half.get());
  MPI_Intercomm_create(*half, 0, rank.comm, rank.leads() ? rank.pairs() : 0, 0, both.get());
  return both;
}

Call bind_sum(Scene& at, Sum sum, int root) {
  const auto with = [&](auto blocking, auto start, auto init, MPI_Op op, auto... rest) {
    return bound(at.form, blocking, start, init, at.out, at.in, at.bytes / 8, MPI_DOUBLE, op,
                 rest...);
  };
  if (sum == Sum::user_op) {
    const auto op = owned(MPI_Op_free);
    MPI_Op_create(add, 1, op.get());
    at.made = op;
    return with(MPIX_FORMS(Allreduce, allreduce), *op, at.comm);
  }
  if (sum == Sum::between_groups) {
    const auto both = join_halves(at.rank);
    at.made = both;
    at.comm = *both;
  }
  switch (sum) {
    case Sum::reduce: return with(MPIX_FORMS(Reduce, reduce), MPI_SUM, root, at.comm);
    case Sum::scan: return with(MPIX_FORMS(Scan, scan), MPI_SUM, at.comm);
    case Sum::exscan: return with(MPIX_FORMS(Exscan, exscan), MPI_SUM, at.comm);
    case Sum::scattered:
      return with(MPIX_FORMS(Reduce_scatter_block, reduce_scatter_block), MPI_SUM, at.comm);
    default: return with(MPIX_FORMS(Allreduce, allreduce), MPI_SUM, at.comm);
  }
}

int terms_for(const Rank& rank, Sum sum) {
  switch (sum) {
    case Sum::scan: return rank.rank + 1;
    case Sum::exscan: return rank.rank;
    case Sum::between_groups: return rank.leads() ? rank.size - rank.pairs() : rank.pairs();
    default: return rank.size;
  }
}

Loop reduction(const Rank& rank, std::size_t size, Form form, Sum sum) {
  const std::size_t count = (size + 7) / 8;
  const std::size_t parts = sum == Sum::scattered ? rank.size : 1;
  const auto scene = std::make_shared<Scene>(rank, count * 8, form, parts);
  scene->bind_for_roots([&](int root) { return bind_sum(*scene, sum, root); }, sum == Sum::reduce);
  return {[=, terms = terms_for(rank, sum), stamp = 0.0]() mutable {
    auto* const own = reinterpret_cast<double*>(scene->out);
    const auto* const total = reinterpret_cast<double*>(scene->in);
    stamp += 1;
    for (std::size_t part = 0; part < parts; ++part)
      own[part * count] = own[(part + 1) * count - 1] = stamp;
    const int root = scene->next_root();
    scene->calls[root]();
    if (terms > 0 && (sum != Sum::reduce || rank.rank == root))
      verify(total[0] == stamp * terms && total[count - 1] == total[0]);
  }};
}

const std::vector<std::pair<Family, Sum>> sums{
    {{"reduce", "One sum of doubles; the root moves round"}, Sum::reduce},
    {{"allreduce", "One sum of doubles"}, Sum::allreduce},
    {{"userop", "The same, by a user's op"}, Sum::user_op},
    {{"inter", "The same, on an intercommunicator"}, Sum::between_groups},
    {{"scan", "One call"}, Sum::scan},
    {{"exscan", "One call"}, Sum::exscan},
    {{"redscat", "A Reduce_scatter_block with N bytes for each rank"}, Sum::scattered},
};

// ---- Constructors ----

using Construct = void (*)(const Rank& rank, MPI_Comm* made);

void create_from_group(const Rank& rank, MPI_Comm* made) {
  const auto group = owned(MPI_Group_free);
  MPI_Comm_group(rank.comm, group.get());
  MPI_Comm_create(rank.comm, *group, made);
}

template <Construct construct>
Loop construction(const Rank& rank, std::size_t /*size*/) {
  return {[rank] {
    MPI_Comm made = MPI_COMM_NULL;
    construct(rank, &made);
    int own = 0;
    MPI_Comm_rank(made, &own);
    verify(own == rank.rank);
    MPI_Comm_free(&made);
  }};
}

void split(const Rank& rank, MPI_Comm* made) { MPI_Comm_split(rank.comm, 0, rank.rank, made); }
void duplicate(const Rank& rank, MPI_Comm* made) { MPI_Comm_dup(rank.comm, made); }
void duplicate_and_use(const Rank& rank, MPI_Comm* made) {
  duplicate(rank, made);
  MPI_Barrier(*made);
}

}  // namespace

std::vector<Timed> collective_workloads() {
  std::vector<Timed> all;
  const auto add_forms = [&](const Family& family, auto prepare) {
    for (const auto& [form, prefix] :
         {std::pair(Form::blocking, ""), {Form::nonblocking, "i"}, {Form::persistent, "p"}}) {
      all.push_back(
          {{prefix + family.name, form == Form::blocking ? family.help : "", family.sized},
           [prepare, form = form](const Rank& rank, std::size_t size) {
             return prepare(rank, size, form);
           }});
    }
  };
  add_forms({"barrier", "One call. Before any collective, i or p means its other forms", false},
            [](const Rank& rank, std::size_t, Form form) {
              return Loop { bound(form, MPIX_FORMS(Barrier, barrier), rank.comm) };
            });
  for (const Movement& each : movements) {
    add_forms(each.family, [&each](const Rank& rank, std::size_t size, Form form) {
      return movement(rank, size, form, each.pattern, each.bind);
    });
  }
  for (const auto& each : sums) {
    add_forms(each.first, [&each](const Rank& rank, std::size_t size, Form form) {
      return reduction(rank, size, form, each.second);
    });
  }
  all.insert(all.end(),
             {{{"split", "Comm_split and Comm_free", false}, construction<split>},
              {{"dup", "Comm_dup and Comm_free", false}, construction<duplicate>},
              {{"dup-barrier", "The same, with a barrier on the duplicate", false},
               construction<duplicate_and_use>},
              {{"subgroup", "Comm_create and Comm_free", false}, construction<create_from_group>}});
  return all;
}

}  // namespace mpix::bench
