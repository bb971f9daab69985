// The address handle that leads from one adapter to a peer's port, made by an errand.
#pragma once

#include <utility>

#include "net/verbs/adapter.hpp"

namespace mpix::net::verbs {

class Path {
 public:
  struct Found {
    ibv_ah* handle = nullptr;
    int error = 0;  // with neither, ask again after a poll
  };

  // Always for the same peer. The call after an error tries again.
  Found find(Errands& errands, Adapter& adapter, const Location& peer) {
    if (errand_.busy()) return {};
    if (std::exchange(adapter_, &adapter) != &adapter) found_ = {};
    if (found_.error != 0) return std::exchange(found_, {});
    if (found_.handle == nullptr) found_.handle = adapter.find_handle(peer);
    if (found_.handle != nullptr) return found_;
    peer_ = peer;
    errands.start<&Path::resolve>(errand_, *this, adapter.resolving());
    return {};
  }

  bool busy() const { return errand_.busy(); }

 private:
  void resolve() {
    errno = EINVAL;
    found_.handle = adapter_->make_handle(peer_);
    if (found_.handle == nullptr) found_.error = errno != 0 ? errno : EINVAL;
  }

  Errand errand_;
  Adapter* adapter_ = nullptr;
  Location peer_;
  Found found_;
};

}  // namespace mpix::net::verbs
