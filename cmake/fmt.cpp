// Compiles fmt's formatter into the library, once, so that fmt is no run-time need.
#define FMT_HEADER_ONLY
#include <fmt/core.h>

// Taking its address makes the compiler emit the function that fmt::format() calls.
extern std::string (*const mpix_vformat)(fmt::string_view, fmt::format_args);
std::string (*const mpix_vformat)(fmt::string_view, fmt::format_args) = fmt::vformat;
