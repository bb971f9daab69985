// Opens, calls and closes an endpoint's libfabric objects.
#include "net/ofi/domain.hpp"

#include <fmt/core.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

namespace mpix::net::ofi {
namespace {

constexpr std::size_t cq_entries = 1024;

// Before libfabric 1.18.1, the TCP provider's fi_trywait does nothing, so its descriptor would stay
// readable after the first completion. Waiting on a wait set clears it.
bool needs_wait_set(const fi_fabric_attr& fabric) {
  const std::string_view name = fabric.prov_name;
  return (name == "net" || name == "tcp") && fabric.prov_version < FI_VERSION(119, 0);
}

// The same in every process, unlike std::hash.
std::uint32_t dialect_of(const fi_info& info) {
  std::uint32_t digest = info.addr_format;
  for (const char letter : std::string_view(info.fabric_attr->prov_name))
    digest = digest * 131 + letter;
  return digest * 131 + info.ep_attr->protocol;
}

}  // namespace

void Domain::check(const char* call, int result) const {
  if (result == 0) return;
  throw Failure(fmt::format("{} on {}: {} failed: {}{}", info_->fabric_attr->prov_name,
                            info_->domain_attr->name, call, error_text(result),
                            result == -FI_EMFILE ? " (see ulimit -n)" : ""));
}

template <class Object, class Open>
void Domain::open(Owned<Object>& object, const char* call, Open open_it) {
  Object* opened = nullptr;
  check(call, open_it(&opened));
  object.reset(opened);
}

// The fabric is the endpoint's own too, since some providers progress all domains of a fabric.
Domain::Domain(const Library& library, const fi_info& info)
    : library_(library), info_(library.own(library.copy_info(&info))) {
  open(fabric_, "fi_fabric",
       [&](auto made) { return library.open_fabric(info_->fabric_attr, made, nullptr); });
  open(domain_, "fi_domain",
       [&](auto made) { return fi_domain(fabric_.get(), info_.get(), made, nullptr); });
  fi_cq_attr cq{};
  cq.size = cq_entries;
  cq.format = FI_CQ_FORMAT_MSG;
  if (!open_waitable_cq(cq)) {
    open(cq_, "fi_cq_open",
         [&](auto made) { return fi_cq_open(domain_.get(), &cq, made, nullptr); });
  }
  fi_av_attr av{};
  av.type = info_->domain_attr->av_type;
  open(av_, "fi_av_open", [&](auto made) { return fi_av_open(domain_.get(), &av, made, nullptr); });
  open_endpoint();
}

// Wait sets are reached through the tables, since libfabric 2 deprecates their functions.
bool Domain::open_waitable_cq(fi_cq_attr attributes) try {
  attributes.wait_obj = FI_WAIT_FD;
  if (needs_wait_set(*info_->fabric_attr)) {
    fi_wait_attr wait{FI_WAIT_FD, 0};
    open(wait_set_, "fi_wait_open",
         [&](auto made) { return fabric_->ops->wait_open(fabric_.get(), &wait, made); });
    attributes.wait_obj = FI_WAIT_SET;
    attributes.wait_set = wait_set_.get();
  }
  open(cq_, "fi_cq_open",
       [&](auto made) { return fi_cq_open(domain_.get(), &attributes, made, nullptr); });
  check("fi_control", fi_control(&cq_->fid, FI_GETWAIT, &descriptor_));
  return true;
} catch (const Failure&) {
  cq_.reset();
  wait_set_.reset();
  descriptor_ = -1;
  return false;
}

void Domain::open_endpoint() {
  open(endpoint_, "fi_endpoint",
       [&](auto made) { return fi_endpoint(domain_.get(), info_.get(), made, nullptr); });
  check("fi_ep_bind", fi_ep_bind(endpoint_.get(), &av_->fid, 0));
  check("fi_ep_bind", fi_ep_bind(endpoint_.get(), &cq_->fid, FI_TRANSMIT | FI_RECV));
  check("fi_enable", fi_enable(endpoint_.get()));
  std::size_t bytes = sizeof(Name);
  check("fi_getname", fi_getname(&endpoint_->fid, address_.name.bytes.data(), &bytes));
  address_.name_bytes = static_cast<std::uint16_t>(bytes);
  address_.dialect = dialect_of(*info_);
}

// An endpoint cannot close before the regions that are bound to it. Any other region may be in use
// until the endpoint has closed.
void Domain::close() {
  const std::lock_guard lock(mutex_);
  if (has_mode(FI_MR_ENDPOINT)) regions_.clear();
  endpoint_.reset();
  regions_.clear();
  av_.reset();
  cq_.reset();
  wait_set_.reset();
  domain_.reset();
  fabric_.reset();
}

Region Domain::register_memory(std::span<const std::byte> memory, std::uint64_t access) noexcept {
  const std::lock_guard lock(mutex_);
  if (!endpoint_) return {};
  // Random, so that a peer that was given no key cannot reach the memory by mistake. Every provider
  // that lets the caller choose takes 32 bits.
  const std::uint64_t wanted_key = has_mode(FI_MR_PROV_KEY) ? 0 : keys_();
  fid_mr* made = nullptr;
  if (fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, wanted_key, 0, &made,
                nullptr) != 0) {
    return {};
  }
  Owned<fid_mr> owned(made);
  if (has_mode(FI_MR_ENDPOINT) &&
      (fi_mr_bind(made, &endpoint_->fid, 0) != 0 || fi_mr_enable(made) != 0)) {
    return {};
  }
  try {
    regions_.emplace(made, std::move(owned));
  } catch (const std::bad_alloc&) {
    return {};
  }
  const std::uint64_t start =
      has_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0;
  return {{made, {weak_from_this().lock()}}, fi_mr_desc(made), {start, fi_mr_key(made)}};
}

void Region::Release::operator()(fid_mr* memory) const {
  const std::lock_guard lock(domain->mutex_);
  const auto found = domain->regions_.find(memory);
  if (found != domain->regions_.end()) domain->regions_.erase(found);
}

fi_addr_t Domain::resolve(const Name& name) {
  const std::lock_guard lock(mutex_);
  Resolved& entry = resolved_[name];
  if (entry.uses == 0 &&
      (!av_ || fi_av_insert(av_.get(), name.bytes.data(), 1, &entry.address, 0, nullptr) != 1)) {
    resolved_.erase(name);
    return FI_ADDR_NOTAVAIL;
  }
  ++entry.uses;
  return entry.address;
}

void Domain::release(const Name& name) {
  const std::lock_guard lock(mutex_);
  const auto found = resolved_.find(name);
  if (--found->second.uses > 0) return;
  if (av_) fi_av_remove(av_.get(), &found->second.address, 1, 0);
  resolved_.erase(found);
}

template <class Call>
ssize_t Domain::while_open(Call call) {
  const std::lock_guard lock(mutex_);
  return endpoint_ ? call(endpoint_.get()) : -FI_EOPBADSTATE;
}

ssize_t Domain::receive(const Posting& into) {
  return while_open([&](fid_ep* endpoint) {
    return fi_recv(endpoint, into.bytes.data(), into.bytes.size(), into.descriptor, FI_ADDR_UNSPEC,
                   into.context);
  });
}

ssize_t Domain::send(const Posting& from, fi_addr_t to) {
  return while_open([&](fid_ep* endpoint) {
    return fi_send(endpoint, from.bytes.data(), from.bytes.size(), from.descriptor, to,
                   from.context);
  });
}

ssize_t Domain::inject(std::span<const std::byte> from, fi_addr_t to) {
  return while_open(
      [&](fid_ep* endpoint) { return fi_inject(endpoint, from.data(), from.size(), to); });
}

ssize_t Domain::read(const Posting& into, fi_addr_t peer, const RemoteKey& remote) {
  return while_open([&](fid_ep* endpoint) {
    return fi_read(endpoint, into.bytes.data(), into.bytes.size(), into.descriptor, peer,
                   remote.address, remote.key, into.context);
  });
}

ssize_t Domain::write(const Posting& from, fi_addr_t peer, const RemoteKey& remote) {
  const iovec local{from.bytes.data(), from.bytes.size()};
  const fi_rma_iov target{remote.address, from.bytes.size(), remote.key};
  void* descriptor = from.descriptor;
  const fi_msg_rma message{&local, &descriptor, 1, peer, &target, 1, from.context, 0};
  return while_open([&](fid_ep* endpoint) {
    return fi_writemsg(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  });
}

ssize_t Domain::poll(std::span<fi_cq_msg_entry> entries, int& error) {
  return while_open([&](fid_ep*) -> ssize_t {
    ssize_t count = fi_cq_read(cq_.get(), entries.data(), entries.size());
    if (count == -FI_EAVAIL) [[unlikely]] {
      fi_cq_err_entry failed{};
      count = fi_cq_readerr(cq_.get(), &failed, 0);
      entries[0] = {failed.op_context, failed.flags, 0};
      error = failed.err != 0 ? failed.err : FI_EOTHER;
    }
    return count == -FI_EAGAIN || count == -FI_EINTR ? 0 : count;
  });
}

bool Domain::prepare_to_wait() {
  const std::lock_guard lock(mutex_);
  if (!cq_ || descriptor_ < 0) return false;
  if (wait_set_) return wait_set_->ops->wait(wait_set_.get(), 0) == -FI_ETIMEDOUT;
  fid* waited_on = &cq_->fid;
  return fi_trywait(fabric_.get(), &waited_on, 1) == 0;
}

}  // namespace mpix::net::ofi
