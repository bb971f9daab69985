// An endpoint's own libfabric objects: a fabric, a domain, an RDM endpoint, its CQ and its address
// vector. This is the one place that knows the provider's mode and registration bits.
//
// The domain is opened with FI_THREAD_DOMAIN, so its calls must not overlap. A window is registered
// without the endpoint's lock, so the domain has a mutex of its own, which no other endpoint takes.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <map>
#include <mutex>
#include <random>
#include <unordered_map>
#include <utility>

#include "net/ofi/library.hpp"
#include "net/ofi/wire_format.hpp"

namespace mpix::net::ofi {

class Domain;

// Registered memory. It may outlive the domain's close().
struct Region {
  struct Release {
    void operator()(fid_mr* memory) const;
    std::shared_ptr<Domain> domain;
  };
  explicit operator bool() const { return memory != nullptr; }

  std::unique_ptr<fid_mr, Release> memory;
  void* descriptor = nullptr;
  RemoteKey start;  // how a peer names its first byte
};

// The local side of an operation.
struct Posting {
  std::span<std::byte> bytes;
  void* descriptor = nullptr;
  fi_context2* context = nullptr;  // the provider's until the completion, which names it
};

class Domain : public std::enable_shared_from_this<Domain> {
 public:
  // Throws Failure.
  Domain(const Library& library, const fi_info& info);
  ~Domain() { close(); }

  // Ends every operation without a completion, and every access by peers. Later calls fail.
  void close();

  const fi_info& info() const { return *info_; }
  const PortAddress& address() const { return address_; }
  const char* error_text(ssize_t result) const {
    return library_.error_text(static_cast<int>(std::abs(result)));
  }
  bool has_rma() const { return (info_->caps & FI_RMA) != 0; }
  bool needs_local_regions() const { return has_mode(FI_MR_LOCAL); }
  bool can_inject(std::size_t bytes) const { return bytes <= info_->tx_attr->inject_size; }

  // Empty if the provider refuses, or memory is short. May block.
  Region register_memory(std::span<const std::byte> memory, std::uint64_t access) noexcept;

  // FI_ADDR_NOTAVAIL if the provider refuses. Each success needs a release().
  fi_addr_t resolve(const Name& name);
  void release(const Name& name);

  // These return zero, -FI_EAGAIN or another error. An injection has no completion.
  ssize_t receive(const Posting& into);
  ssize_t send(const Posting& from, fi_addr_t to);
  ssize_t inject(std::span<const std::byte> from, fi_addr_t to);
  ssize_t read(const Posting& into, fi_addr_t peer, const RemoteKey& remote);
  // Completes when the data is visible at the peer.
  ssize_t write(const Posting& from, fi_addr_t peer, const RemoteKey& remote);

  // The count of entries, or an error of the CQ itself. A failed operation comes alone, and sets
  // `error`; its context may be null.
  ssize_t poll(std::span<fi_cq_msg_entry> entries, int& error);

  // -1 if the provider has nothing to sleep on.
  int descriptor() const { return descriptor_; }
  // Whether the descriptor will show all new work. If not, poll and ask again.
  bool prepare_to_wait();

 private:
  friend struct Region::Release;

  struct Close {
    template <class Object>
    void operator()(Object* object) const {
      fi_close(&object->fid);
    }
  };
  template <class Object>
  using Owned = std::unique_ptr<Object, Close>;

  struct Resolved {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    int uses = 0;
  };

  bool has_mode(int bit) const { return (info_->domain_attr->mr_mode & bit) != 0; }
  void check(const char* call, int result) const;
  template <class Object, class Open>
  void open(Owned<Object>& object, const char* call, Open open_it);
  bool open_waitable_cq(fi_cq_attr attributes);
  void open_endpoint();
  template <class Call>
  ssize_t while_open(Call call);

  const Library& library_;
  Info info_;
  PortAddress address_;
  int descriptor_ = -1;
  std::mutex mutex_;
  std::minstd_rand keys_{std::random_device()()};
  // Two peers have one name if the first has closed. Removing it would cut the second off.
  std::map<Name, Resolved> resolved_;

  // Destroyed from the bottom up.
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_wait> wait_set_;
  Owned<fid_cq> cq_;
  Owned<fid_av> av_;
  std::unordered_multimap<fid_mr*, Owned<fid_mr>> regions_;  // a provider's cache may repeat one
  Owned<fid_ep> endpoint_;
};

}  // namespace mpix::net::ofi
