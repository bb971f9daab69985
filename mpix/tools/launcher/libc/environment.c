/* The environment. As in the C library, reading takes no lock, so nothing in it is ever freed. */
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

char** environ;
extern char** __environ __attribute__((alias("environ")));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A program may point environ at an array of its own, which cannot grow. */
static char** array;
static size_t capacity;

static char** find(const char* name, size_t length) {
  for (char** entry = environ; entry && *entry; ++entry) {
    if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return entry;
  }
  return NULL;
}

/* Returns the null at the end, behind which there is room for another. */
static char** make_room(void) {
  size_t count = 0;
  while (environ && environ[count]) ++count;
  if (environ != array || count + 2 > capacity) {
    capacity = 2 * count + 2;
    /* The first slot links to the array before, so that leak checkers see that it is kept. */
    char** block = allocated(calloc(capacity + 1, sizeof *array));
    block[0] = (char*)(array ? array - 1 : NULL);
    array = block + 1;
    if (count > 0) memcpy(array, environ, count * sizeof *array);
    environ = array;
  }
  array[count + 1] = NULL;
  return array + count;
}

void begin_environment(void) {
  mpix_host_lock();
  environ = *NEXT(environ);
  make_room();
  mpix_host_unlock();
}

static void put(char* text, size_t name_length) {
  char** entry = find(text, name_length);
  *(entry ? entry : make_room()) = text;
}

static bool is_name(const char* name) { return name && *name && !strchr(name, '='); }

char* getenv(const char* name) {
  char** entry = find(name, strlen(name));
  return entry ? *entry + strlen(name) + 1 : NULL;
}
ALIAS(secure_getenv, getenv);

static int compare(const void* one, const void* other) { return strcmp(one, other); }

int setenv(const char* name, const char* value, int replace) {
  static void* known; /* so that switching between a few values takes no more memory */
  if (!is_name(name)) return errno = EINVAL, -1;
  char* text = NULL;
  if (asprintf(&text, "%s=%s", name, value) < 0) return -1;
  pthread_mutex_lock(&lock);
  char* kept = *(char**)allocated(tsearch(text, &known, compare));
  if (kept != text) free(text);
  if (replace || !getenv(name)) put(kept, strlen(name));
  pthread_mutex_unlock(&lock);
  return 0;
}

int unsetenv(const char* name) {
  if (!is_name(name)) return errno = EINVAL, -1;
  pthread_mutex_lock(&lock);
  for (char** entry = NULL; (entry = find(name, strlen(name)));) {
    while ((entry[0] = entry[1])) ++entry;
  }
  pthread_mutex_unlock(&lock);
  return 0;
}

int putenv(char* text) {
  const char* sign = strchr(text, '=');
  if (!sign) return unsetenv(text);
  pthread_mutex_lock(&lock);
  put(text, sign - text);
  pthread_mutex_unlock(&lock);
  return 0;
}

int clearenv(void) {
  environ = NULL;
  return 0;
}
