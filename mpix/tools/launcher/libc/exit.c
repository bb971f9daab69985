/* The handlers that run when the rank ends. mpix-run has exit itself, for shared libraries too. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

struct Handler {
  void (*plain)(void* argument);
  void (*with_status)(int status, void* argument);
  void* argument;
  void* object; /* the library that it must not outlive */
  struct Handler* older;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Handler *at_exit, *at_quick;

static int add(struct Handler** list, struct Handler handler) {
  struct Handler* stored = malloc(sizeof handler);
  if (!stored) return -1;
  pthread_mutex_lock(&lock);
  handler.older = *list;
  *stored = handler;
  *list = stored;
  pthread_mutex_unlock(&lock);
  return 0;
}

/* Takes the newest of that object's, or of all. */
static bool take(struct Handler** list, void* object, struct Handler* result) {
  pthread_mutex_lock(&lock);
  while (*list && object && (*list)->object != object) list = &(*list)->older;
  struct Handler* found = *list;
  if (found) *list = (*result = *found).older;
  pthread_mutex_unlock(&lock);
  const bool taken = found != NULL;
  free(found);
  return taken;
}

static void run(struct Handler** list, void* object, int status) {
  for (struct Handler handler; take(list, object, &handler);) {
    if (handler.plain) handler.plain(handler.argument);
    if (handler.with_status) handler.with_status(status, handler.argument);
  }
}

void run_exit_handlers(int status) { run(&at_exit, NULL, status); }

/* atexit calls this, and so does the constructor of a static object. */
int __cxa_atexit(void (*function)(void*), void* argument, void* object) {
  return add(&at_exit, (struct Handler){function, NULL, argument, object, NULL});
}

int __cxa_at_quick_exit(void (*function)(void*), void* object) {
  return add(&at_quick, (struct Handler){function, NULL, NULL, object, NULL});
}

int on_exit(void (*function)(int, void*), void* argument) {
  return add(&at_exit, (struct Handler){NULL, function, argument, NULL, NULL});
}

/* Every library's last destructor calls this. */
void __cxa_finalize(void* object) {
  run(&at_exit, object, 0);
  for (struct Handler unused; take(&at_quick, object, &unused);) continue;
  forget_fork_handlers(object);
}

void _exit(int status) {
  if (forked) NEXT(_exit)(status);
  mpix_host_exit_at_once(status);
}
ALIAS(_Exit, _exit);

void quick_exit(int status) {
  run(&at_quick, NULL, status);
  _exit(status);
}
