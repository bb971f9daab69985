/* The generators and strtok, on libc's reentrant forms, with state that each rank has to itself. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t generator_lock = PTHREAD_MUTEX_INITIALIZER;
static struct random_data generator;
static int32_t default_table[32];
static char* table;

/* libc's own generator starts as if seeded with 1, on a table of 128 bytes. */
static struct random_data* lock_generator(void) {
  pthread_mutex_lock(&generator_lock);
  if (!table) {
    table = (char*)default_table;
    initstate_r(1, table, sizeof default_table, &generator);
  }
  return &generator;
}

static long draw(void) {
  int32_t result = 0;
  random_r(lock_generator(), &result);
  pthread_mutex_unlock(&generator_lock);
  return result;
}

static void sow(unsigned seed) {
  srandom_r(seed, lock_generator());
  pthread_mutex_unlock(&generator_lock);
}

/* Ends a change of table, and returns the old one. */
static char* unlock_with_table(int status, char* next) {
  char* previous = status == 0 ? table : NULL;
  if (status == 0) table = next;
  pthread_mutex_unlock(&generator_lock);
  return previous;
}

long random(void) { return draw(); }
int rand(void) { return (int)draw(); }
void srandom(unsigned seed) { sow(seed); }
void srand(unsigned seed) { sow(seed); }
char* initstate(unsigned seed, char* state, size_t size) {
  return unlock_with_table(initstate_r(seed, state, size, lock_generator()), state);
}
char* setstate(char* state) {
  return unlock_with_table(setstate_r(state, lock_generator()), state);
}

/* Unlocked, as libc's is. */
static struct drand48_data congruence;

#define DRAW_48(Result, name, name_with_state)        \
  Result name(void) {                                 \
    Result result = 0;                                \
    name##_r(&congruence, &result);                   \
    return result;                                    \
  }                                                   \
  Result name_with_state(unsigned short state[3]) {   \
    Result result = 0;                                \
    name_with_state##_r(state, &congruence, &result); \
    return result;                                    \
  }

DRAW_48(double, drand48, erand48)
DRAW_48(long, lrand48, nrand48)
DRAW_48(long, mrand48, jrand48)

void srand48(long seed) { srand48_r(seed, &congruence); }
void lcong48(unsigned short parameters[7]) { lcong48_r(parameters, &congruence); }
unsigned short* seed48(unsigned short seed[3]) {
  seed48_r(seed, &congruence);
  return congruence.__old_x;
}

char* strtok(char* text, const char* delimiters) {
  static char nothing[1];
  static char* rest = nothing;
  return strtok_r(text, delimiters, &rest);
}
