// Takes the place of this folder's other sources in a build without libfabric's headers.
#include "net/ofi/transport.hpp"

namespace mpix::net::ofi {

Verdict survey(const Job& /*job*/) { return {{}, {}, "this build has no libfabric"}; }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<Transport> make_transport(Job /*job*/) { return nullptr; }

}  // namespace mpix::net::ofi
