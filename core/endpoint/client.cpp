// The end of a client, and the retirement of its endpoint.
#include "core/endpoint/client.hpp"

namespace mpix::core {

void Clients::destroy(Client& client) {
  // Its destructor may release another client, which must not then look like the last one.
  const auto position = client.position_;
  delete &client;
  all_.erase(position);
  if (!all_.empty()) return;
  retired_ = true;
  if (on_retirement_ != nullptr) on_retirement_();
}

}  // namespace mpix::core
