// For a function of mpix-run's that stands in front of a library's, for the whole process.
#pragma once

#include <dlfcn.h>

#define ORIGINAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))
