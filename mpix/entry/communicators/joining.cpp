// MPI_Intercomm_create. The leaders may meet on a communicator of ours or of the base's, whichever
// kind their groups are; both sides learn there whether the kinds agree.
#include "core/runtime.hpp"
#include "mpix/entry/communicators/arguments.hpp"
#include "net/base_bytes.hpp"

namespace mpix::entry {
namespace {

core::Error mixed_kinds() {
  return {MPI_ERR_COMM, "the local communicators must both be of endpoints, or both of processes"};
}

// Over a new intercommunicator of the base's: whether the other side stands for endpoints.
bool greet(MPI_Comm link, bool endpoints) {
  const int own = endpoints ? 1 : 0;
  int other = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  core::check_code(MPIX_BASE(Iallreduce)(&own, &other, 1, MPI_INT, MPI_MAX, link, &request));
  core::wait_for_base(request);
  return other != 0;
}

void check_remote_leader(int rank, int size, int tag) {
  if (rank < 0 || rank >= size) {
    core::fail(MPI_ERR_RANK, "the remote leader is {}, but peer_comm has {} ranks", rank, size);
  }
  if (tag < 0) core::fail(MPI_ERR_TAG, "the tag is {}, but must not be negative", tag);
}

class EndpointBridge final : public core::Bridge {
 public:
  EndpointBridge(Communicator& peer, int leader, int tag, bool endpoints)
      : peer_(peer), leader_(leader), tag_(tag) {
    check_remote_leader(leader, peer.peer_count(), tag);
    if (!peer.inter() && leader == peer.rank()) {
      core::fail(MPI_ERR_RANK, "the remote leader is the local one, rank {} of peer_comm", leader);
    }
    bool other = false;
    swap(core::span_of(endpoints), core::span_of(other));
    if (other != endpoints) throw mixed_kinds();
    if (!endpoints) core::fail(MPI_ERR_COMM, "a peer_comm of endpoints joins only endpoints");
  }

  void swap(std::span<const std::byte> out, std::span<std::byte> in) override {
    run(peer_, swap_bytes(peer_, {leader_, tag_, core::ContextKind::tagged_construction}, out, in));
  }

 private:
  Communicator& peer_;
  int leader_;
  int tag_;
};

// An intercommunicator of the base's between the two leaders. Making it matches what a group of
// processes on the other side does, and it keeps our messages away from the user's receives.
class BaseBridge final : public core::Bridge {
 public:
  BaseBridge(MPI_Comm peer, int leader, int tag) {
    require_base_communicator(peer, "peer_comm");
    MPI_Comm alone = duplicate_self();
    const int code = MPIX_BASE(Intercomm_create)(alone, 0, peer, leader, tag, &link_);
    MPIX_BASE(Comm_free)(&alone);
    core::check_code(code);
    if (greet(link_, true)) return;
    MPIX_BASE(Comm_free)(&link_);
    throw mixed_kinds();
  }
  ~BaseBridge() override { MPIX_BASE(Comm_free)(&link_); }
  BaseBridge(const BaseBridge&) = delete;
  BaseBridge& operator=(const BaseBridge&) = delete;

  void swap(std::span<const std::byte> out, std::span<std::byte> in) override {
    std::array<MPI_Request, 2> requests{};
    const net::BaseBytes coming(in.size());
    const net::BaseBytes going(out.size());
    core::check_code(
        MPIX_BASE_LARGE(Irecv)(in.data(), coming.count, coming.type, 0, 0, link_, &requests[0]));
    core::check_code(
        MPIX_BASE_LARGE(Isend)(out.data(), going.count, going.type, 0, 0, link_, &requests[1]));
    for (const MPI_Request request : requests) core::wait_for_base(request);
  }

 private:
  // Several leaders of one process may be here at once, and the base allows one collective at a
  // time.
  static MPI_Comm duplicate_self() {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    MPI_Comm alone = MPI_COMM_NULL;
    core::check_code(MPIX_BASE(Comm_dup)(core::runtime().private_self(), &alone));
    MPIX_BASE(Comm_set_errhandler)(alone, MPI_ERRORS_RETURN);
    return alone;
  }

  MPI_Comm link_ = MPI_COMM_NULL;
};

void join(Communicator& local, int leader, MPI_Comm peer, int remote_leader, int tag,
          MPI_Comm* result) {
  auto local_error = begin_construction(result, [] {});
  require_intra(local);
  if (leader < 0 || leader >= local.size()) {
    core::fail(MPI_ERR_RANK, "the local leader is {}, but there are {} ranks", leader,
               local.size());
  }
  std::unique_ptr<core::Bridge> bridge;
  const auto unreachable = core::local_error_of([&] {
    if (local.rank() != leader) return;
    if (Communicator* ours = core::resolve(peer, Use::communicate)) {
      bridge = std::make_unique<EndpointBridge>(*ours, remote_leader, tag, true);
    } else {
      bridge = std::make_unique<BaseBridge>(peer, remote_leader, tag);
    }
  });
  *result =
      core::join(local, leader, bridge.get(), local_error ? local_error : unreachable).handle();
}

// Only the leader knows the peer communicator. If that is ours, it tells the other side and its
// own.
core::LocalError check_peer(MPI_Comm local, bool leads, int leader, MPI_Comm peer,
                            int remote_leader, int tag) {
  auto local_error = core::local_error_of([&] {
    Communicator* ours = leads ? core::resolve(peer, Use::communicate) : nullptr;
    if (leads && ours == nullptr) require_base_communicator(peer, "peer_comm");
    if (ours != nullptr) const EndpointBridge refusal(*ours, remote_leader, tag, false);
  });
  int error_class = local_error ? local_error->error_class() : MPI_SUCCESS;
  MPI_Request request = MPI_REQUEST_NULL;
  core::check_code(MPIX_BASE(Ibcast)(&error_class, 1, MPI_INT, leader, local, &request));
  core::wait_for_base(request);
  if (!leads && error_class != MPI_SUCCESS) {
    local_error.emplace(error_class, "the leader's peer_comm cannot join a group of processes");
  }
  return local_error;
}

int join_on_base(Forward base, MPI_Comm local, int leader, MPI_Comm peer, int remote_leader,
                 int tag, MPI_Comm* result) {
  require_base_communicator(local, "local_comm");
  if (result == nullptr || !core::Runtime::running()) return base();
  int inter = 0;
  int rank = 0;
  int size = 0;
  if (const int code = MPIX_BASE(Comm_test_inter)(local, &inter); code != MPI_SUCCESS) return code;
  MPIX_BASE(Comm_rank)(local, &rank);
  MPIX_BASE(Comm_size)(local, &size);
  if (inter != 0 || leader < 0 || leader >= size) return base();

  *result = MPI_COMM_NULL;
  const auto local_error = check_peer(local, rank == leader, leader, peer, remote_leader, tag);
  if (local_error) raise_on_base(local, *local_error);
  const int code = base();
  if (code != MPI_SUCCESS || !greet(*result, false)) return code;
  MPIX_BASE(Comm_free)(result);
  raise_on_base(local, mixed_kinds());
}

}  // namespace

MPIX_ENTRY(Intercomm_create, 6, OnEither<join, join_on_base>)

}  // namespace mpix::entry
