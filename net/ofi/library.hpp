// libfabric's few exported functions. All of its other calls go through its objects' own tables.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>

namespace mpix::net::ofi {

using Info = std::shared_ptr<fi_info>;

struct Library {
  // Throws std::bad_alloc for null.
  Info own(fi_info* info) const;

  decltype(&fi_version) version;
  decltype(&fi_getinfo) get_info;
  decltype(&fi_dupinfo) copy_info;
  decltype(&fi_freeinfo) free_info;
  decltype(&fi_fabric) open_fabric;
  decltype(&fi_strerror) error_text;
};

// The copy that the process has already, or else the system's. It is never unloaded. Throws
// Failure.
const Library& load_library();

}  // namespace mpix::net::ofi
