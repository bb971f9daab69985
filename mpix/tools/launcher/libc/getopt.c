/* A getopt for each rank. libc has no reentrant form and hides part of its state, so each call
   locks the others out, brings libc to this rank's state by replaying its scan, and takes one more
   step. Results and messages are thus libc's own. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpix/tools/launcher/libc/libc.h"

char* optarg;
int optind = 1;
int opterr = 1;
int optopt = '?';

struct Step {
  const char* function;
  const char* letters;
  const struct option* words;
  int index; /* optind on entry, which the program may have moved */
};

static struct {
  int argc;
  char** original; /* argv before libc permuted it */
  struct Step* steps;
  size_t step_count;
} scan;

#define LIBC(variable) (*NEXT(variable))

static int take(struct Step step, int argc, char* const* argv, int* word_index) {
  LIBC(optind) = step.index;
  void* function = mpix_host_next(step.function);
  if (!step.words) return ((__typeof__(&getopt))function)(argc, argv, step.letters);
  return ((__typeof__(&getopt_long))function)(argc, argv, step.letters, step.words, word_index);
}

static char** copy_of(char* const* argv) {
  return memcpy(allocated(calloc(scan.argc + 1, sizeof *argv)), argv, scan.argc * sizeof *argv);
}

/* The program's table may be gone by the next call, and a replayed step must not set its flags
   again. */
static struct option* without_flags(const struct option* words) {
  if (!words) return NULL;
  size_t count = 0;
  while (words[count].name) ++count;
  struct option* copy = allocated(calloc(count + 1, sizeof *copy));
  for (size_t index = 0; index < count; ++index) {
    copy[index] = words[index];
    copy[index].flag = NULL;
  }
  return copy;
}

static void forget_steps(void) {
  while (scan.step_count > 0) free((void*)scan.steps[--scan.step_count].words);
}

static void replay(void) {
  char** argv = copy_of(scan.original);
  LIBC(opterr) = 0;
  struct Step reset = scan.steps[0];
  reset.index = 0;
  take(reset, 1, argv, NULL);
  for (size_t index = 0; index + 1 < scan.step_count; ++index)
    take(scan.steps[index], scan.argc, argv, NULL);
  free(argv);
}

/* libc goes on with a scan whichever array holds the words, and in whatever order. */
static bool has_same_words(int argc, char* const* argv) {
  if (argc != scan.argc) return false;
  uintptr_t difference = 0;
  for (int index = 0; index < argc; ++index)
    difference += (uintptr_t)argv[index] - (uintptr_t)scan.original[index];
  return difference == 0;
}

static void record(struct Step step, int argc, char* const* argv) {
  if (scan.step_count == 0 || step.index == 0 || !has_same_words(argc, argv)) {
    free(scan.original);
    scan.argc = argc;
    scan.original = copy_of(argv);
    forget_steps();
  }
  scan.steps = allocated(realloc(scan.steps, (scan.step_count + 1) * sizeof step));
  step.words = without_flags(step.words);
  scan.steps[scan.step_count++] = step;
}

static int next_option(const char* function, int argc, char* const* argv, const char* letters,
                       const struct option* words, int* word_index) {
  if (argc < 1) return -1;
  const struct Step step = {function, letters, words, optind};
  mpix_host_lock();
  record(step, argc, argv);
  replay();
  LIBC(opterr) = opterr;
  const int option = take(step, argc, argv, word_index);
  optarg = LIBC(optarg);
  optind = LIBC(optind);
  if (option == '?' || option == ':') optopt = LIBC(optopt);
  if (option == -1) forget_steps();
  mpix_host_unlock();
  return option;
}

int getopt(int argc, char* const* argv, const char* letters) {
  return next_option(__func__, argc, argv, letters, NULL, NULL);
}

/* What getopt is called under _POSIX_C_SOURCE. */
int __posix_getopt(int argc, char* const* argv, const char* letters) {
  return next_option(__func__, argc, argv, letters, NULL, NULL);
}

int getopt_long(int argc, char* const* argv, const char* letters, const struct option* words,
                int* word_index) {
  return next_option(words ? __func__ : "getopt", argc, argv, letters, words, word_index);
}

int getopt_long_only(int argc, char* const* argv, const char* letters, const struct option* words,
                     int* word_index) {
  return next_option(words ? __func__ : "getopt", argc, argv, letters, words, word_index);
}
