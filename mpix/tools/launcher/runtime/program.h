/* What a program that was built with --thread-ranks offers to mpix-run. */
#ifndef MPIX_TOOLS_LAUNCHER_RUNTIME_PROGRAM_H
#define MPIX_TOOLS_LAUNCHER_RUNTIME_PROGRAM_H

/* The number changes with the struct, so that an old program is asked to be linked again. */
#define MPIX_RANK_PROGRAM_NAME "mpix_rank_program_1"

/* Room in the file, where mpix-run writes the run path of the copies. */
#define MPIX_RANK_RUN_PATH_NAME "mpix_rank_run_path"

struct MpixRankProgram {
  int (*main)(int argc, char** argv, char** environment);
  /* Runs this copy's atexit handlers and the destructors of its static objects. */
  void (*run_exit_handlers)(void);
  const char* interpreter;
};

/* Stands in for a function or variable of a shared library, in this copy of the program alone.
   A definition of the program's own still wins. */
#define MPIX_PRIVATE __attribute__((weak, visibility("hidden")))

#endif
