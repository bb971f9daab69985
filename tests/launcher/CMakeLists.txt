# Unmodified programs under mpix-run.
find_package(OpenMP REQUIRED COMPONENTS C)
add_executable(mpix_launcher_cases cases.c mpi_state.c)
target_link_libraries(mpix_launcher_cases PRIVATE OpenMP::OpenMP_C)
mpix_use_thread_ranks(mpix_launcher_cases)
add_dependencies(mpix_launcher_cases mpix-run)
set(program $<TARGET_FILE:mpix_launcher_cases>)

# Runs a case on four ranks: in one process, and spread over two.
function(add_case name status output)
  foreach(processes 1 2)
    math(EXPR ranks "4 / ${processes}")
    mpix_add_mpi_test(NAME launcher.${name}-${processes}x${ranks} PROCESSES ${processes} TIMEOUT 60
                      COMMAND mpix-run -e ${ranks} ${program} ${name}
                      STATUS ${status} OUTPUT "${output}")
  endforeach()
endfunction()

foreach(name globals stack threads models errors exit_handlers destructor forked_child reader
        sessions added_errors unwrapped_errors)
  add_case(${name} 0 "${name}: 4 ranks are right")
endforeach()
add_case(no_init 0 "")
add_case(only_session 0 "the session has 4 ranks")
add_case(open_session 1 "rank 1 ended with status 0 before MPI_Session_finalize")
add_case(fatal_added_error failure "the mesh is tangled")
add_case(last_thread 0 "the last thread was heard")
add_case(lingering_threads 0 "the handlers ran")
add_case(early_exit 0 "the last rank was heard")
add_case(late_failure 5 "the last rank was heard")
add_case(failure 6 "rank 1 ended with status 6 before MPI_Finalize")
set_tests_properties(launcher.failure-1x4 PROPERTIES FAIL_REGULAR_EXPRESSION "rank 1 called")
add_case(failure_beside_reader 6 "rank 1 ended with status 6")
add_case(aborted 42 "rank 1 called MPI_Abort with status 42")
add_case(no_finalize 1 "rank 1 ended with status 0 before MPI_Finalize")

# Without mpiexec, the base would look for a process manager to ask.
add_test(NAME launcher.universe COMMAND mpix-run -e 4 ${program} universe)
set_tests_properties(launcher.universe PROPERTIES LABELS everyday TIMEOUT 60
                     ENVIRONMENT "${MPIX_TEST_ENVIRONMENT};UCX_TLS=self,sm")
mpix_add_mpi_test(NAME launcher.uneven PROCESSES 1 TIMEOUT 60 OUTPUT "globals: 64 ranks are right"
                  COMMAND mpix-run -e 61 ${program} globals :
                          -n 1 $<TARGET_FILE:mpix-run> -e 3 ${program} globals
                  ENVIRONMENT MPIX_MAX_ENDPOINTS=64)
mpix_add_mpi_test(NAME launcher.skipped-barrier PROCESSES 2 TIMEOUT 60 ENVIRONMENT MPIX_CHECK=1
                  COMMAND mpix-run -e 2 ${program} skipped_barrier
                  STATUS failure OUTPUT "rank 1 called MPI_Finalize")
mpix_add_mpi_test(NAME launcher.some-without-init PROCESSES 1 TIMEOUT 60
                  STATUS failure OUTPUT "without calling MPI_Init"
                  COMMAND mpix-run -e 2 ${program} globals :
                          -n 1 $<TARGET_FILE:mpix-run> -e 1 ${program} no_init)

# A user's own build has no sanitizer.
if(NOT MPIX_SANITIZE)
  set(checks libc-state makefile streams relocated mistakes)
  if(MPIX_HAS_FORTRAN)
    list(APPEND checks fortran)
  endif()
  foreach(name ${checks})
    add_test(NAME launcher.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${name})
    set_tests_properties(launcher.${name} PROPERTIES LABELS everyday TIMEOUT 300
                         ENVIRONMENT "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
endif()
