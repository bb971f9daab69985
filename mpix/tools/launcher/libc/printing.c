/* The C library's functions that name a standard stream themselves, or cannot use the rank's. Those
   that end in _chk are what _FORTIFY_SOURCE makes of the others. */
#include <err.h>
#include <errno.h>
#include <error.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "mpix/tools/launcher/libc/libc.h"

extern int __vfprintf_chk(FILE* stream, int flag, const char* format, va_list values);

int vprintf(const char* format, va_list values) { return vfprintf(stdout, format, values); }
int printf(const char* format, ...) WITH_VALUES(format, vfprintf(stdout, format, values));
int __vprintf_chk(int flag, const char* format, va_list values) {
  return __vfprintf_chk(stdout, flag, format, values);
}
int __printf_chk(int flag, const char* format, ...)
    WITH_VALUES(format, __vprintf_chk(flag, format, values));

int puts(const char* text) { return fprintf(stdout, "%s\n", text); }
int putchar(int letter) { return putc(letter, stdout); }
int putchar_unlocked(int letter) { return putc_unlocked(letter, stdout); }
int getchar(void) { return getc(stdin); }
int getchar_unlocked(void) { return getc_unlocked(stdin); }

int vdprintf(int descriptor, const char* format, va_list values) {
  if (descriptor > STDERR_FILENO) return NEXT(vdprintf)(descriptor, format, values);
  char* text = NULL;
  const int length = vasprintf(&text, format, values);
  if (length < 0) return length;
  const int written = (int)write(descriptor, text, length);
  free(text);
  return written;
}
int dprintf(int descriptor, const char* format, ...)
    WITH_VALUES(format, vdprintf(descriptor, format, values));
int __dprintf_chk(int descriptor, __attribute__((unused)) int flag, const char* format, ...)
    WITH_VALUES(format, vdprintf(descriptor, format, values));

/* The headers give scanf another name for each edition of C, so the names are spelled out here. */
#define SCANNER(prefix, kind, Letter)                                                              \
  extern int from_stream_##prefix##kind(FILE*, const Letter*, va_list) __asm__(#prefix "vf" #kind) \
      __attribute__((weak));                                                                       \
  int with_list_##prefix##kind(const Letter* format, va_list values) __asm__(#prefix "v" #kind);   \
  int with_list_##prefix##kind(const Letter* format, va_list values) {                             \
    return from_stream_##prefix##kind(stdin, format, values);                                      \
  }                                                                                                \
  int variadic_##prefix##kind(const Letter* format, ...) __asm__(#prefix #kind);                   \
  int variadic_##prefix##kind(const Letter* format, ...)                                           \
      WITH_VALUES(format, from_stream_##prefix##kind(stdin, format, values))

SCANNER(, scanf, char)
SCANNER(__isoc99_, scanf, char)
SCANNER(__isoc23_, scanf, char)
SCANNER(, wscanf, wchar_t)
SCANNER(__isoc99_, wscanf, wchar_t)
SCANNER(__isoc23_, wscanf, wchar_t)

wint_t getwchar(void) { return getwc(stdin); }

/* A stream of fopencookie's takes no wide characters, so these convert them. */
int fputws(const wchar_t* text, FILE* stream) {
  return is_output_stream(stream) ? fprintf(stream, "%ls", text) : NEXT(fputws)(text, stream);
}

wint_t fputwc(wchar_t letter, FILE* stream) {
  if (!is_output_stream(stream)) return NEXT(fputwc)(letter, stream);
  return fprintf(stream, "%lc", (wint_t)letter) < 0 ? WEOF : (wint_t)letter;
}
ALIAS(putwc, fputwc);
ALIAS(putwc_unlocked, fputwc);
ALIAS(fputwc_unlocked, fputwc);

int vfwprintf(FILE* stream, const wchar_t* format, va_list values) {
  if (!is_output_stream(stream)) return NEXT(vfwprintf)(stream, format, values);
  wchar_t* text = NULL;
  size_t length = 0;
  FILE* memory = allocated(open_wmemstream(&text, &length));
  int result = NEXT(vfwprintf)(memory, format, values);
  if (fclose(memory) != 0 || fputws(text, stream) < 0) result = -1;
  free(text);
  return result;
}

wint_t putwchar(wchar_t letter) { return fputwc(letter, stdout); }
int vwprintf(const wchar_t* format, va_list values) { return vfwprintf(stdout, format, values); }
int wprintf(const wchar_t* format, ...) WITH_VALUES(format, vfwprintf(stdout, format, values));
int fwprintf(FILE* stream, const wchar_t* format, ...)
    WITH_VALUES(format, vfwprintf(stream, format, values));
int __vfwprintf_chk(FILE* stream, __attribute__((unused)) int flag, const wchar_t* format,
                    va_list values) {
  return vfwprintf(stream, format, values);
}
int __wprintf_chk(__attribute__((unused)) int flag, const wchar_t* format, ...)
    WITH_VALUES(format, vfwprintf(stdout, format, values));
int __fwprintf_chk(FILE* stream, __attribute__((unused)) int flag, const wchar_t* format, ...)
    WITH_VALUES(format, vfwprintf(stream, format, values));

void perror(const char* text) {
  const bool has_text = text && *text;
  fprintf(stderr, "%s%s%m\n", has_text ? text : "", has_text ? ": " : "");
}

/* `number` is an errno, or negative for none. */
static void complain(const char* program, int number, const char* format, va_list values) {
  const int before = errno;
  flockfile(stderr);
  fprintf(stderr, "%s: ", program);
  errno = before;
  if (format) vfprintf(stderr, format, values);
  if (number >= 0) fprintf(stderr, "%s%s", format ? ": " : "", strerror(number));
  fputc('\n', stderr);
  funlockfile(stderr);
  errno = before;
}

/* The C library's own forms of these would also end the process, not the rank. */
#define COMPLAINTS(warning, failure, number)                         \
  void v##warning(const char* format, va_list values) {              \
    complain(program_invocation_short_name, number, format, values); \
  }                                                                  \
  void v##failure(int status, const char* format, va_list values) {  \
    v##warning(format, values);                                      \
    exit(status);                                                    \
  }                                                                  \
  void warning(const char* format, ...) {                            \
    va_list values;                                                  \
    va_start(values, format);                                        \
    v##warning(format, values);                                      \
    va_end(values);                                                  \
  }                                                                  \
  void failure(int status, const char* format, ...) {                \
    va_list values;                                                  \
    va_start(values, format);                                        \
    v##failure(status, format, values);                              \
  }

COMPLAINTS(warn, err, errno)
COMPLAINTS(warnx, errx, -1)

void error(int status, int number, const char* format, ...) {
  va_list values;
  va_start(values, format);
  fflush(stdout);
  complain(program_invocation_name, number != 0 ? number : -1, format, values);
  va_end(values);
  ++error_message_count;
  if (status != 0) exit(status);
}
