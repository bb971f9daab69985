/* Child processes, which inherit the rank's environment, standard streams and signal actions. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

/* Another rank's handlers must not run: OpenBLAS's, for one, stop its threads. */
static struct ForkHandler {
  void (*prepare)(void), (*parent)(void), (*child)(void);
  void* object;
} * handlers;
static size_t handler_count;

static struct Pipe {
  FILE* stream;
  pid_t child;
  struct Pipe* older;
} * pipes;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic bool rank_has_had_child;
static __thread bool thread_has_had_child;

static void note_child(void) { rank_has_had_child = thread_has_had_child = true; }

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                      void* object) {
  pthread_mutex_lock(&lock);
  handlers = allocated(realloc(handlers, (handler_count + 1) * sizeof *handlers));
  handlers[handler_count++] = (struct ForkHandler){prepare, parent, child, object};
  pthread_mutex_unlock(&lock);
  return 0;
}

void forget_fork_handlers(void* object) {
  pthread_mutex_lock(&lock);
  size_t kept = 0;
  for (size_t index = 0; index < handler_count; ++index) {
    if (handlers[index].object != object) handlers[kept++] = handlers[index];
  }
  handler_count = kept;
  pthread_mutex_unlock(&lock);
}

pid_t fork(void) {
  pthread_mutex_lock(&lock);
  const size_t count = handler_count;
  struct ForkHandler now[count + 1];
  if (count > 0) memcpy(now, handlers, count * sizeof *now);
  pthread_mutex_unlock(&lock);
  for (size_t index = count; index-- > 0;) {
    if (now[index].prepare) now[index].prepare();
  }
  note_child();
  const pid_t child = NEXT(fork)();
  const int error = errno;
  if (child == 0 && !forked) {
    adopt_descriptors();
    mpix_host_forked(self.index);
    forked = true;
  }
  if (child == 0) pthread_mutex_init(&lock, NULL);
  for (size_t index = 0; index < count; ++index) {
    void (*after)(void) = child == 0 ? now[index].child : now[index].parent;
    if (after) after();
  }
  return errno = error, child;
}

/* A child that shared the rank's memory would redirect the rank's streams along with its own. */
ALIAS(vfork, fork);

static void before_exec(const char* program) {
  if (forked) {
    *NEXT(environ) = environ; /* for its PATH */
    return;
  }
  char what[PATH_MAX + 100];
  snprintf(what, sizeof what, "calls exec for %s, which would end the other ranks. Fork first",
           program);
  mpix_host_refuse(what);
}

int execve(const char* path, char* const argv[], char* const environment[]) {
  before_exec(path);
  return NEXT(execve)(path, argv, environment);
}

int execvpe(const char* name, char* const argv[], char* const environment[]) {
  before_exec(name);
  return NEXT(execvpe)(name, argv, environment);
}

int execv(const char* path, char* const argv[]) { return execve(path, argv, environ); }
int execvp(const char* name, char* const argv[]) { return execvpe(name, argv, environ); }

static int exec_list(__typeof__(&execve) exec, const char* name, const char* first, va_list values,
                     bool has_environment) {
  va_list counted;
  va_copy(counted, values);
  size_t count = 1;
  while (va_arg(counted, char*)) ++count;
  va_end(counted);
  char* argv[count + 1];
  argv[0] = (char*)first;
  for (size_t index = 1; index <= count; ++index) argv[index] = va_arg(values, char*);
  return exec(name, argv, has_environment ? va_arg(values, char**) : environ);
}

int execl(const char* path, const char* first, ...)
    WITH_VALUES(first, exec_list(execve, path, first, values, false));
int execle(const char* path, const char* first, ...)
    WITH_VALUES(first, exec_list(execve, path, first, values, true));
int execlp(const char* name, const char* first, ...)
    WITH_VALUES(first, exec_list(execvpe, name, first, values, false));

/* Actions cannot be put in front later, so every list starts with the rank's standard streams. */
int posix_spawn_file_actions_init(posix_spawn_file_actions_t* actions) {
  const int error = NEXT(posix_spawn_file_actions_init)(actions);
  return error != 0 ? error : pass_descriptors(actions);
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const argv[],
                char* const environment[]) {
  posix_spawn_file_actions_t own;
  note_child();
  int error = posix_spawn_file_actions_init(&own);
  if (error == 0)
    error = NEXT(posix_spawn)(child, path, actions ? actions : &own, attributes, argv, environment);
  posix_spawn_file_actions_destroy(&own);
  return error;
}

/* The C library's would search the process's PATH. */
int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const argv[],
                 char* const environment[]) {
  if (strchr(name, '/')) return posix_spawn(child, name, actions, attributes, argv, environment);
  const char* rest = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
  for (int length = 0;; rest += length + 1) {
    length = (int)strcspn(rest, ":");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s%s", length, rest, length > 0 ? "/" : "", name);
    if (access(path, X_OK) == 0)
      return posix_spawn(child, path, actions, attributes, argv, environment);
    if (rest[length] == 0) return ENOENT;
  }
}

static int start_shell(pid_t* child, const char* command, posix_spawn_file_actions_t* actions) {
  char* argv[] = {"sh", "-c", (char*)command, NULL};
  return posix_spawn(child, "/bin/sh", actions, NULL, argv, environ);
}

static int status_of(pid_t child) {
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ? -1 : status;
}

int system(const char* command) {
  if (!command) return 1;
  pid_t child = 0;
  const int error = start_shell(&child, command, NULL);
  return error != 0 ? (errno = error, W_EXITCODE(127, 0)) : status_of(child);
}

FILE* popen(const char* command, const char* mode) {
  if (mode[0] != 'r' && mode[0] != 'w') return errno = EINVAL, NULL;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return NULL;
  /* A pipe's end 1 is for writing, as descriptor 1 is. */
  const int theirs = mode[0] == 'r' ? STDOUT_FILENO : STDIN_FILENO;
  posix_spawn_file_actions_t actions;
  pid_t child = 0;
  int error = posix_spawn_file_actions_init(&actions);
  if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, ends[theirs], theirs);
  if (error == 0) error = start_shell(&child, command, &actions);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[theirs]);
  if (error != 0) return close(ends[1 - theirs]), errno = error, NULL;
  FILE* stream = allocated(fdopen(ends[1 - theirs], mode[0] == 'r' ? "r" : "w"));
  struct Pipe* entry = allocated(malloc(sizeof *entry));
  pthread_mutex_lock(&lock);
  *entry = (struct Pipe){stream, child, pipes};
  pipes = entry;
  pthread_mutex_unlock(&lock);
  return stream;
}

int pclose(FILE* stream) {
  pthread_mutex_lock(&lock);
  struct Pipe** link = &pipes;
  while (*link && (*link)->stream != stream) link = &(*link)->older;
  struct Pipe* entry = *link;
  if (entry) *link = entry->older;
  pthread_mutex_unlock(&lock);
  if (!entry) return NEXT(pclose)(stream);
  const pid_t child = entry->child;
  free(entry);
  fclose(stream);
  return status_of(child);
}

/* A wait for any child must not take another rank's. The kernel knows which thread made each, which
   serves unless this thread waits for the children of another thread of its rank. */
static int for_own_children(int options) {
  return !forked && (thread_has_had_child || !rank_has_had_child) ? options | __WNOTHREAD : options;
}

pid_t wait4(pid_t child, int* status, int options, struct rusage* usage) {
  return NEXT(wait4)(child, status, child > 0 ? options : for_own_children(options), usage);
}

int waitid(idtype_t kind, id_t id, siginfo_t* info, int options) {
  return NEXT(waitid)(kind, id, info, kind == P_ALL ? for_own_children(options) : options);
}

pid_t wait3(int* status, int options, struct rusage* usage) {
  return wait4(-1, status, options, usage);
}
pid_t waitpid(pid_t child, int* status, int options) { return wait4(child, status, options, NULL); }
pid_t wait(int* status) { return wait4(-1, status, 0, NULL); }
