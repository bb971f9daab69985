/* setlocale, on the locales that the C library keeps for each thread. */
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mpix/tools/launcher/libc/libc.h"

#define CATEGORY(name) [name] = #name
static const char* const categories[] = {
    CATEGORY(LC_CTYPE),     CATEGORY(LC_NUMERIC),     CATEGORY(LC_TIME),
    CATEGORY(LC_COLLATE),   CATEGORY(LC_MONETARY),    CATEGORY(LC_MESSAGES),
    CATEGORY(LC_PAPER),     CATEGORY(LC_NAME),        CATEGORY(LC_ADDRESS),
    CATEGORY(LC_TELEPHONE), CATEGORY(LC_MEASUREMENT), CATEGORY(LC_IDENTIFICATION)};
enum { category_count = sizeof categories / sizeof *categories };

/* Another thread may still use a locale that the rank has left, so each is kept, and kept once. */
struct Locale {
  locale_t handle;
  char* name;
  struct Locale* older;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Locale* known;
static struct Locale* _Atomic current; /* null for the process's, which is "C" */

void use_rank_locale(void) {
  if (current) NEXT(uselocale)(current->handle);
}

locale_t uselocale(locale_t locale) {
  return NEXT(uselocale)(locale == LC_GLOBAL_LOCALE && current ? current->handle : locale);
}

static char* name_in(locale_t locale, int category) {
  return nl_langinfo_l(_NL_LOCALE_NAME(category), locale);
}

/* In the form that the C library gives and takes. */
static char* whole_name(locale_t locale) {
  char* name = NULL;
  size_t length = 0;
  bool uniform = true;
  FILE* text = allocated(open_memstream(&name, &length));
  for (int category = 0; category < category_count; ++category) {
    if (category == LC_ALL) continue;
    fprintf(text, "%s%s=%s", category > 0 ? ";" : "", categories[category],
            name_in(locale, category));
    uniform = uniform && strcmp(name_in(locale, category), name_in(locale, LC_CTYPE)) == 0;
  }
  fclose(text);
  allocated(name);
  if (uniform) sprintf(name, "%s", name_in(locale, LC_CTYPE));
  return name;
}

static const char* from_environment(int category) {
  const char* const variables[] = {"LC_ALL", categories[category], "LANG"};
  for (int index = 0; index < 3; ++index) {
    const char* value = getenv(variables[index]);
    if (value && *value) return value;
  }
  return "C";
}

static locale_t changed(int wanted, const char* name) {
  locale_t locale = allocated(duplocale(current ? current->handle : LC_GLOBAL_LOCALE));
  for (int category = 0; category < category_count; ++category) {
    if (category == LC_ALL || (wanted != LC_ALL && wanted != category)) continue;
    const bool at_once = wanted == LC_ALL && *name;
    locale_t next = newlocale(at_once ? LC_ALL_MASK : 1 << category,
                              *name ? name : from_environment(category), locale);
    if (!next) freelocale(locale);
    if (!next || at_once) return next;
    locale = next;
  }
  return locale;
}

static struct Locale* keep(locale_t handle) {
  char* name = whole_name(handle);
  for (struct Locale* each = known; each; each = each->older) {
    if (strcmp(each->name, name) != 0) continue;
    free(name);
    freelocale(handle);
    return each;
  }
  struct Locale* fresh = allocated(malloc(sizeof *fresh));
  *fresh = (struct Locale){handle, name, known};
  return known = fresh;
}

char* setlocale(int category, const char* name) {
  if (category < 0 || category >= category_count) return errno = EINVAL, NULL;
  if (name) {
    pthread_mutex_lock(&lock);
    locale_t locale = changed(category, name);
    if (locale) current = keep(locale);
    pthread_mutex_unlock(&lock);
    if (!locale) return NULL;
    use_rank_locale();
  }
  if (!current) return NEXT(setlocale)(category, NULL);
  return category == LC_ALL ? current->name : name_in(current->handle, category);
}

struct lconv* localeconv(void) {
  static struct lconv result;
  mpix_host_lock();
  result = *NEXT(localeconv)();
  mpix_host_unlock();
  return &result;
}
