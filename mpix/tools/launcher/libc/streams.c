/* stdin, stdout and stderr. The C++ and Fortran run-times are the rank's too, and build on these or
   on the descriptors. */
#include <errno.h>
#include <stdint.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "mpix/tools/launcher/libc/libc.h"

FILE *stdin, *stdout, *stderr;

/* By descriptor. A program may assign other streams to the variables above, and may go on using
   one that it has closed, so these are never freed. */
static FILE* originals[3];
static bool is_closed[3];

static int descriptor_of(FILE* stream) {
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (stream == originals[descriptor]) return descriptor;
  }
  return -1;
}

bool is_output_stream(FILE* stream) { return descriptor_of(stream) > STDIN_FILENO; }

/* A cookie is a descriptor, plus this for one of the originals. */
enum { original = 4 };

static ssize_t write_stream(void* cookie, const char* bytes, size_t count) {
  const int descriptor = (int)((intptr_t)cookie % original);
  if ((intptr_t)cookie >= original && is_closed[descriptor]) return errno = EBADF, 0;
  size_t done = 0;
  while (done < count) {
    const ssize_t step = write(descriptor, bytes + done, count - done);
    if (step < 0) break;
    done += step;
  }
  return (ssize_t)done;
}

static int seek_stream(void* cookie, off64_t* offset, int whence) {
  *offset = lseek((int)((intptr_t)cookie % original), *offset, whence);
  return *offset < 0 ? -1 : 0;
}

static int close_stream(void* cookie) { return close((int)((intptr_t)cookie % original)); }

static FILE* output_stream(intptr_t cookie) {
  const cookie_io_functions_t functions = {NULL, write_stream, seek_stream, close_stream};
  FILE* stream = allocated(fopencookie((void*)cookie, "w", functions));
  stream->_fileno = (int)(cookie % original);
  return stream;
}

void follow_input(int real) { originals[STDIN_FILENO]->_fileno = real; }

void begin_streams(void) {
  stdin = originals[STDIN_FILENO] = allocated(NEXT(fdopen)(self.input, "r"));
  stdout = originals[STDOUT_FILENO] = output_stream(original + STDOUT_FILENO);
  stderr = originals[STDERR_FILENO] = output_stream(original + STDERR_FILENO);
  /* As MPICH does for a process. mpix-run gathers the pieces of a line. */
  setvbuf(stdout, NULL, _IONBF, 0);
  setvbuf(stderr, NULL, _IONBF, 0);
}

void flush_standard_streams(void) {
  fflush(originals[STDOUT_FILENO]);
  fflush(originals[STDERR_FILENO]);
}

int fileno(FILE* stream) {
  const int descriptor = descriptor_of(stream);
  if (descriptor < 0) return NEXT(fileno)(stream);
  return is_closed[descriptor] ? (errno = EBADF, -1) : descriptor;
}
ALIAS(fileno_unlocked, fileno);

FILE* fdopen(int descriptor, const char* mode) {
  if (descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO) return output_stream(descriptor);
  if (descriptor == STDIN_FILENO && !forked) descriptor = NEXT(dup)(real_descriptor(descriptor));
  return NEXT(fdopen)(descriptor, mode);
}

int fclose(FILE* stream) {
  const int descriptor = descriptor_of(stream);
  if (descriptor < 0) return NEXT(fclose)(stream);
  if (is_closed[descriptor]) return errno = EBADF, EOF;
  const int flushed = fflush(stream);
  __fpurge(stream);
  is_closed[descriptor] = true;
  return close(descriptor) == 0 ? flushed : EOF;
}

FILE* freopen(const char* path, const char* mode, FILE* stream) {
  static char buffer[BUFSIZ];
  const int descriptor = descriptor_of(stream);
  if (descriptor < 0) return NEXT(freopen)(path, mode, stream);
  fflush(stream);
  if (!path) return stream;
  FILE* file = fopen(path, mode);
  const int error = file && dup2(fileno(file), descriptor) >= 0 ? 0 : errno;
  if (file) fclose(file);
  if (error != 0) {
    fclose(stream);
    return errno = error, NULL;
  }
  __fpurge(stream);
  clearerr(stream);
  is_closed[descriptor] = false;
  if (descriptor == STDOUT_FILENO && !isatty(descriptor))
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
  return stream;
}
ALIAS(freopen64, freopen);
