/* The look-ups whose result lies in a static variable, on the C library's reentrant forms. */
#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <pwd.h>
#include <search.h>
#include <stdlib.h>

#include "mpix/tools/launcher/libc/libc.h"

#define LOOKUP(Entry, name, Key, ...)                                                \
  Entry* name(Key key) {                                                             \
    static Entry entry;                                                              \
    static char* strings;                                                            \
    Entry* found = NULL;                                                             \
    for (size_t room = 1024;; room *= 2) {                                           \
      strings = allocated(realloc(strings, room));                                   \
      const int error = name##_r(key, &entry, strings, room, &found, ##__VA_ARGS__); \
      if (error != 0) errno = error;                                                 \
      if (error != ERANGE) return found;                                             \
    }                                                                                \
  }

LOOKUP(struct passwd, getpwuid, uid_t)
LOOKUP(struct passwd, getpwnam, const char*)
LOOKUP(struct group, getgrgid, gid_t)
LOOKUP(struct group, getgrnam, const char*)
LOOKUP(struct hostent, gethostbyname, const char*, &h_errno)

static struct hsearch_data table;

int hcreate(size_t entries) { return hcreate_r(entries, &table); }
void hdestroy(void) { hdestroy_r(&table); }
ENTRY* hsearch(ENTRY item, ACTION action) {
  ENTRY* found = NULL;
  hsearch_r(item, action, &found, &table);
  return found;
}
