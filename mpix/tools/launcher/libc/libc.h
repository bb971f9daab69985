/* What the parts of libmpix_rank share. Each rank has a copy of this library, ahead of the C
   library in its scope, so a static variable here is the rank's own. */
#ifndef MPIX_TOOLS_LAUNCHER_LIBC_LIBC_H
#define MPIX_TOOLS_LAUNCHER_LIBC_LIBC_H

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>

#include "mpix/tools/launcher/host.h"

struct Next {
  const char* name;
  void* volatile address;
};

/* The address of the C library's function or variable of that name. All are looked up when the rank
   begins, since a signal handler could not do that. */
#define NEXT(symbol)                                                                       \
  (__extension__({                                                                         \
    static struct Next next __attribute__((section("mpix_next"), used)) = {#symbol, NULL}; \
    (__typeof__(&symbol))next.address;                                                     \
  }))

/* Gives a function of this file a second name, such as that of its 64-bit form. */
#define ALIAS(name, function) __asm__(".globl " #name "\n.set " #name ", " #function)

/* Declares a variable that holds the one optional argument of a function such as open. */
#define LAST_ARGUMENT(Type, name, previous) \
  va_list rest;                             \
  va_start(rest, previous);                 \
  Type name = va_arg(rest, Type);           \
  va_end(rest)

/* The body of a variadic function that returns `call`, in which `values` is its va_list. */
#define WITH_VALUES(previous, call) \
  {                                 \
    va_list values;                 \
    va_start(values, previous);     \
    const int result = call;        \
    va_end(values);                 \
    return result;                  \
  }

#pragma GCC visibility push(hidden)

extern struct MpixRankStart self;
/* This is the child of a fork, whose descriptors, signals and timers are really its own. */
extern bool forked;

/* Ends the job if the memory is null. */
void* allocated(void* memory);

void begin_descriptors(void);
void begin_streams(void);
void flush_standard_streams(void);
void begin_environment(void);
void use_rank_locale(void);
void run_exit_handlers(int status);
void forget_fork_handlers(void* object);

/* The process's descriptor that the rank's stands for; they differ only for 0, 1 and 2. */
int real_descriptor(int descriptor);
/* A new descriptor takes the place of a closed one of the three, as it would in a process. */
int lowest_descriptor(int fresh);
/* Whether it writes to the rank's descriptor 1 or 2. */
bool is_output_stream(FILE* stream);
/* Tells the stream stdin that descriptor 0 now stands for another. */
void follow_input(int real);
/* For a signalfd. The second returns `count`, the result of the read. */
void note_close(int descriptor);
ssize_t note_read(int descriptor, void* bytes, ssize_t count);
/* Make a child's descriptors 0, 1 and 2 those that the rank's stand for. */
void adopt_descriptors(void);
int pass_descriptors(posix_spawn_file_actions_t* actions);

#pragma GCC visibility pop

#endif
