/* dlopen and its kin, which mpix-run answers with the rank's own copies. */
#include <dlfcn.h>

#include "mpix/tools/launcher/libc/libc.h"

void* dlopen(const char* name, int flags) {
  return mpix_host_dlopen(self.index, name, flags, __builtin_return_address(0));
}

int dlclose(void* handle) { return mpix_host_dlclose(self.index, handle); }

char* dlerror(void) { return mpix_host_dlerror(); }

/* Apart, since a function that gives away the address of a variable makes no tail call. */
struct Answer {
  bool given;
  void* address;
};

__attribute__((noinline)) static struct Answer ask(void* handle, const char* name,
                                                   const void* caller) {
  struct Answer answer = {false, NULL};
  answer.given = mpix_host_dlsym(self.index, handle, name, caller, &answer.address);
  return answer;
}

/* The loader answers RTLD_NEXT by the return address, so this must end in a tail call. */
void* dlsym(void* handle, const char* name) {
  const struct Answer answer = ask(handle, name, __builtin_return_address(0));
  return answer.given ? answer.address : NEXT(dlsym)(handle, name);
}

int dladdr(const void* address, Dl_info* info) {
  const int found = NEXT(dladdr)(address, info);
  const char* file = found ? mpix_host_file_of(self.index, address) : NULL;
  if (file) info->dli_fname = file;
  return found;
}
