// A provider that asks of its caller what cxi, efa and opx do between them, laid over the system's
// TCP provider. It needs FI_CONTEXT2 and every registration bit that the transport honours, has no
// descriptor to sleep on, and completes operations out of order. A breach fails the test.
#pragma once

#include "net/ofi/library.hpp"

namespace mpix::net::ofi::strict {

// It calls itself cxi, and has two devices.
const Library& library();

int live_regions();
// While it is not zero, sends return this error.
inline int send_error = 0;

}  // namespace mpix::net::ofi::strict
