/* With TEST_NODE_PROCESSES=n, the library takes every n processes for a node. The base does not. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

int gethostname(char* name, size_t length) {
  const char* each = getenv("TEST_NODE_PROCESSES");
  const char* process = getenv("PMI_RANK");
  Dl_info caller;
  struct utsname host;
  if (each && process && dladdr(__builtin_return_address(0), &caller) &&
      strstr(caller.dli_fname, "libmpix_endpoints")) {
    snprintf(name, length, "node%d", atoi(process) / atoi(each));
    return 0;
  }
  uname(&host);
  snprintf(name, length, "%s", host.nodename);
  return 0;
}
