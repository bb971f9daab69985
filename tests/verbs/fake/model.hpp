// The fake device's state, shared by its control calls and its data path. One lock guards it all.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "tests/verbs/fake/device.hpp"

namespace fake {

using Bytes = std::vector<char>;

// Anything that others are made on, and must outlive.
struct Parent {
  int children = 0;
};

struct Device : ibv_device {
  int index;
  bool infiniband;
  int mtu;
  int read_depth;
  int lane_speed;
  bool up = true;
};

struct Context : verbs_context, Parent {
  Device* device;
  std::deque<ibv_async_event> events;
};

// What has no lock on hardware. It is entered outside the device's lock.
struct Unlocked {
  void enter();
  void leave() { in_use = false; }

  std::atomic<bool> in_use{false};
};

class Inside {
 public:
  explicit Inside(Unlocked* object) : object_(object) {
    if (object_ != nullptr) object_->enter();
  }
  ~Inside() {
    if (object_ != nullptr) object_->leave();
  }

 private:
  Unlocked* object_;
};

struct ThreadDomain : ibv_td, Parent, Unlocked {};

struct XrcDomain : ibv_xrcd, Parent {};

struct Domain : ibv_pd, Parent {
  Domain* protection = this;  // another, for a parent domain
  ThreadDomain* thread = nullptr;
};

struct Region : ibv_mr, Parent {
  unsigned access;
  std::uint64_t charge;
};

struct Window : ibv_mw {
  ibv_mw_bind_info binding;  // its region is null while it is unbound
  std::uint32_t bound_key;
  std::uint32_t queue_pair;
};

struct Handle : ibv_ah {
  ibv_ah_attr path;
};

struct Qp;
struct Cq;

struct Channel : ibv_comp_channel, Parent {
  std::deque<Cq*> events;
};

struct Entry {
  ibv_wc completion;
  Qp* qp = nullptr;               // null for an XRC receive
  std::uint64_t frees_sends = 0;  // of its QP, up to this count
};

// An extended CQ begins like a plain one, and is used as both.
struct Cq : ibv_cq_ex, Parent, Unlocked {
  static Cq& of(ibv_cq* cq) { return *static_cast<Cq*>(reinterpret_cast<ibv_cq_ex*>(cq)); }

  std::uint32_t byte_len = 0;  // of the current entry
  std::deque<Entry> entries;
  int promised = 0;  // receives posted, and sends whose places are not free yet
  int unacknowledged_events = 0;
  bool armed = false;
  std::uint64_t charge;
};

struct Receive {
  std::uint64_t id;
  ibv_sge buffer;
};

struct Srq : ibv_srq, Parent {
  std::deque<Receive> receives;
  std::size_t depth;
  XrcDomain* xrc_domain;  // these two for XRC
  Cq* cq;
  std::uint64_t charge;
};

struct Send {
  ibv_send_wr request;
  ibv_sge buffer;
  Bytes inline_copy;
  std::uint64_t count;
  bool met_rnr = false;
};

struct Qp : ibv_qp {
  Device* device;
  XrcDomain* xrc_domain;  // of an XRC target, which has no CQ
  ibv_qp_cap capacity;
  ibv_qp_attr attributes;
  std::deque<Receive> receives;
  std::deque<Send> waiting;  // RC sends for which the peer has no buffer yet
  std::uint64_t posted = 0;
  std::uint64_t freed = 0;
  bool has_read = false;
  std::uint64_t charge;
};

struct Datagram {
  std::uint32_t queue_pair;
  Bytes bytes;
};

struct World {
  std::mutex mutex;
  Design design;
  Census census;
  std::deque<Device> devices;
  std::map<std::uint32_t, Qp*> qps;
  std::map<std::uint32_t, Region*> regions;
  std::map<std::uint32_t, Window*> windows;  // by their keys, less the low byte
  std::map<std::uint32_t, Srq*> xrc_srqs;
  std::set<Cq*> cqs;
  std::set<Context*> contexts;
  std::function<void(const std::string&)> watcher;
  std::uint32_t next_number = 100;
  int uses = 0;  // of the call that is to fail
  std::mt19937 random;
  std::optional<Datagram> delayed;
};
World& world();

// Aborts unless the rule is kept.
void require(bool kept, const char* rule);
// Counts the call, and tells the watcher. Then it takes the device's lock.
std::unique_lock<std::mutex> enter_kernel(const char* call);
// Whether the call is to fail now; sets errno if so.
bool refuses(const char* call);

// The device's address at a GID index, and whether a path leads to it.
ibv_gid gid_of(const Device& device, int index);
std::uint16_t lid_of(const Device& device);
bool leads_to(const ibv_ah_attr& path, const Device& device);

bool reaches(const Device& from, const Device& to);
// On RoCE the kernel asks the network for the peer's MAC address.
bool resolves(const ibv_ah_attr& path, const Device& from);

void change_port(Device& device, bool up);
void flap_if_due();
void run_all();
void stop(Qp& qp);
void unbind(Window& window);
void forget_entries(Qp& qp);
void install_data_path(ibv_context_ops& operations);
void install_polling(ibv_context_ops& operations);
void install_polling(ibv_cq_ex& cq);
void install_queues(verbs_context& context);

inline Context& own(ibv_context* context) { return *static_cast<Context*>(verbs_get_ctx(context)); }
inline Domain& own(ibv_pd* domain) { return *static_cast<Domain*>(domain); }
inline Cq& cq_of(const Qp& qp) { return Cq::of(qp.send_cq); }

// False, with errno set, if memlock does not hold that much more.
bool charge(std::uint64_t bytes);
void check_path(const ibv_ah_attr& path, ibv_context* context);

template <class Object>
Object* make(Parent& parent) {
  ++parent.children;
  ++world().census.objects;
  return new Object{};
}

template <class Object>
int destroy(Object* object, Parent& parent) {
  if constexpr (std::is_base_of_v<Parent, Object>) {
    require(object->children == 0, "an object outlives those that were made on it");
  }
  if constexpr (requires { object->charge; }) world().census.pinned -= object->charge;
  --parent.children;
  --world().census.objects;
  delete object;
  return 0;
}

}  // namespace fake
