// The real number of 128 bits that IEEE 754 defines.
#pragma once

namespace mpix::core {

#ifdef __SIZEOF_FLOAT128__
using Quadruple = __float128;
#else
using Quadruple = long double;
#endif

}  // namespace mpix::core
