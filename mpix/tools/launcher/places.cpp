// Gives each rank a share of OpenMP's places. libgomp binds every team from the first place on, so
// under OMP_PROC_BIND the teams of all ranks would pile on the same cores.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "mpix/tools/launcher/rank.hpp"
#include "mpix/tools/launcher/stand_ins.hpp"

namespace mpix::launcher {
namespace {

// A set of processors in the kernel's form, which has no fixed size.
using Mask = std::vector<unsigned long>;

// Null unless the address lies in libgomp.
Handle openmp_at(const void* caller) {
  Dl_info info{};
  if (dladdr(caller, &info) == 0) return {};
  Handle library = find_loaded(info.dli_fname);
  return library && std::strstr(info.dli_fname, "omp") != nullptr &&
                 dlsym(library.get(), "GOMP_parallel") != nullptr
             ? library
             : nullptr;
}

#define OPENMP(Type, name) reinterpret_cast<std::add_pointer_t<Type>>(dlsym(openmp.get(), #name))

// The k-th place that a rank asks for becomes the k-th of its share, whatever the policy.
Mask in_own_share(const cpu_set_t* wanted, std::size_t bytes, const void* caller) {
  const auto* words = reinterpret_cast<const Mask::value_type*>(wanted);
  Mask mask(words, words + bytes / sizeof *words);
  const Rank* rank = own_rank();
  const Handle openmp = rank != nullptr && rank_count() > 1 ? openmp_at(caller) : nullptr;
  const int places = openmp ? OPENMP(int(), omp_get_num_places)() : 0;
  if (places == 0) return mask;

  static std::mutex mutex;
  static auto& asked_for = *new std::map<const Rank*, std::map<Mask, int>>;
  const std::lock_guard lock(mutex);
  const int order = asked_for[rank].try_emplace(mask, asked_for[rank].size()).first->second;
  const int first = rank->index * places / rank_count();
  const int share = std::max(1, (rank->index + 1) * places / rank_count() - first);
  const int place = first + order % share;
  std::vector<int> processors(OPENMP(int(int), omp_get_place_num_procs)(place));
  OPENMP(void(int, int*), omp_get_place_proc_ids)(place, processors.data());
  std::fill(mask.begin(), mask.end(), 0);
  for (const int processor : processors)
    CPU_SET_S(processor, bytes, reinterpret_cast<cpu_set_t*>(mask.data()));
  return mask;
}

template <class Target>
int bind(int (*original)(Target, std::size_t, const cpu_set_t*), Target target, std::size_t bytes,
         const cpu_set_t* wanted, const void* caller) {
  if (wanted == nullptr || bytes % sizeof(Mask::value_type) != 0)
    return original(target, bytes, wanted);
  const Mask mask = in_own_share(wanted, bytes, caller);
  return original(target, bytes, reinterpret_cast<const cpu_set_t*>(mask.data()));
}

}  // namespace
}  // namespace mpix::launcher

extern "C" {

int pthread_setaffinity_np(pthread_t thread, size_t bytes, const cpu_set_t* set) noexcept {
  return mpix::launcher::bind(ORIGINAL(pthread_setaffinity_np), thread, bytes, set,
                              __builtin_return_address(0));
}

int pthread_attr_setaffinity_np(pthread_attr_t* attributes, size_t bytes,
                                const cpu_set_t* set) noexcept {
  return mpix::launcher::bind(ORIGINAL(pthread_attr_setaffinity_np), attributes, bytes, set,
                              __builtin_return_address(0));
}

}  // extern "C"
