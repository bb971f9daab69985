/* Makes a shared object a program: mpix-run finds its main here, and it can also be executed. */
#include "mpix/tools/launcher/runtime/program.h"

extern int main(int argc, char** argv, char** environment);

/* Executed directly, the program is an ordinary MPI process, as configure scripts expect. */
static const char interpreter[] __attribute__((section(".interp"))) = MPIX_INTERPRETER;

__attribute__((visibility("default")))
const struct MpixRankProgram mpix_rank_program __asm__(MPIX_RANK_PROGRAM_NAME) = {main,
                                                                                  interpreter};
