// Stands between the program and operator new, by way of the linker's --wrap.
#include "tests/verbs/shortage.hpp"

#include <cstddef>

namespace mpix::net::verbs {
namespace {

Shortage* current = nullptr;

}  // namespace

Shortage::Shortage(unsigned period, unsigned seed) : period_(period), state_(seed) {
  current = this;
}

Shortage::~Shortage() { current = nullptr; }

void Shortage::judge_allocation() {
  if (!exposed_ || current == nullptr) return;
  current->state_ = current->state_ * 1664525U + 1013904223U;
  if ((current->state_ >> 16) % current->period_ != 0) return;
  ++current->failures_;
  throw std::bad_alloc();
}

}  // namespace mpix::net::verbs

extern "C" {

void* __real__Znwm(std::size_t bytes);
void* __real__Znam(std::size_t bytes);

void* __wrap__Znwm(std::size_t bytes) {
  mpix::net::verbs::Shortage::judge_allocation();
  return __real__Znwm(bytes);
}

void* __wrap__Znam(std::size_t bytes) {
  mpix::net::verbs::Shortage::judge_allocation();
  return __real__Znam(bytes);
}
}
