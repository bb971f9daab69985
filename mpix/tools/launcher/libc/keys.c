/* Keys of thread-specific data. A process has 1,024, which the copies of a few libraries would use
   up. So all of a rank's hang on one key of the process. */
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "mpix/tools/launcher/libc/libc.h"

/* A key's generation is odd while it exists. A value of another generation counts as null. */
static struct {
  _Atomic unsigned generation;
  void (*destroy)(void*);
} keys[PTHREAD_KEYS_MAX];

struct Value {
  unsigned generation;
  void* pointer;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t values_key;
static bool has_values_key;

static bool exists(pthread_key_t key) { return key < PTHREAD_KEYS_MAX && keys[key].generation % 2; }

static void end_thread(void* stored) {
  struct Value* values = stored;
  NEXT(pthread_setspecific)(values_key, values);
  for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; ++round) {
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; ++key) {
      void* pointer = pthread_getspecific(key);
      if (!pointer || !keys[key].destroy) continue;
      values[key].pointer = NULL;
      keys[key].destroy(pointer);
    }
  }
  NEXT(pthread_setspecific)(values_key, NULL);
  free(values);
}

int pthread_key_create(pthread_key_t* result, void (*destroy)(void*)) {
  pthread_mutex_lock(&lock);
  if (!has_values_key && NEXT(pthread_key_create)(&values_key, end_thread) != 0)
    mpix_host_refuse("needs a pthread key, and the process has none left. Give it fewer ranks");
  has_values_key = true;
  pthread_key_t key = 0;
  while (exists(key)) ++key;
  if (key < PTHREAD_KEYS_MAX) {
    keys[key].destroy = destroy;
    ++keys[key].generation;
    *result = key;
  }
  pthread_mutex_unlock(&lock);
  return key < PTHREAD_KEYS_MAX ? 0 : EAGAIN;
}
ALIAS(__pthread_key_create, pthread_key_create);

int pthread_key_delete(pthread_key_t key) {
  if (!exists(key)) return EINVAL;
  ++keys[key].generation;
  return 0;
}

void* pthread_getspecific(pthread_key_t key) {
  if (!exists(key)) return NULL;
  const struct Value* values = NEXT(pthread_getspecific)(values_key);
  return values && values[key].generation == keys[key].generation ? values[key].pointer : NULL;
}

int pthread_setspecific(pthread_key_t key, const void* pointer) {
  if (!exists(key)) return EINVAL;
  struct Value* values = NEXT(pthread_getspecific)(values_key);
  if (!values) {
    values = calloc(PTHREAD_KEYS_MAX, sizeof *values);
    if (!values || NEXT(pthread_setspecific)(values_key, values) != 0) return free(values), ENOMEM;
  }
  values[key] = (struct Value){keys[key].generation, (void*)pointer};
  return 0;
}
