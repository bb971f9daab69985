/* What a program that was built with --thread-ranks offers to mpix-run. */
#ifndef MPIX_TOOLS_LAUNCHER_RUNTIME_PROGRAM_H
#define MPIX_TOOLS_LAUNCHER_RUNTIME_PROGRAM_H

/* The number changes when a member moves, so that an old program is asked to be linked again. */
#define MPIX_RANK_PROGRAM_NAME "mpix_rank_program_1"

struct MpixRankProgram {
  int (*main)(int argc, char** argv, char** environment);
  const char* interpreter; /* named here so that the linker keeps it */
};

#endif
