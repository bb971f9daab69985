# Unmodified programs under mpix-run.
find_package(OpenMP REQUIRED COMPONENTS C)
# add_counter(name bytes-of-TLS TLS-model). With initial-exec, each copy needs static TLS.
function(add_counter name bytes model)
  add_library(launcher_${name} SHARED libraries/counter.c)
  target_compile_options(launcher_${name} PRIVATE "-DNAME(word)=${name}_##word" -DBALLAST=${bytes}
                         -ftls-model=${model})
endfunction()
add_counter(linked 1000 initial-exec)
add_counter(opened 1000 global-dynamic)
add_counter(initial_exec 100000 initial-exec)
add_library(launcher_common SHARED libraries/common.c)
add_library(launcher_objects SHARED libraries/objects.cpp)
add_library(launcher_profiler SHARED libraries/profiler.c)
foreach(name linked opened initial_exec common objects profiler)
  set_target_properties(launcher_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(launcher_${name} PRIVATE MPIX::endpoints)
endforeach()

add_executable(mpix_launcher_cases cases.c libraries.c mpi_state.c objects.cpp process_state.c
               signals.c)
target_compile_definitions(mpix_launcher_cases PRIVATE _GNU_SOURCE)
target_link_libraries(mpix_launcher_cases PRIVATE OpenMP::OpenMP_C launcher_linked launcher_common
                      launcher_objects)
add_dependencies(mpix_launcher_cases launcher_opened launcher_initial_exec launcher_profiler)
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
        added_errors)
  add_case(${name} 0 "${name}: 4 ranks are right")
endforeach()
add_case(immediate_exit 4 "the handler saw status 4")
add_case(no_init 0 "")
if(MPIX_BASE_VERSION VERSION_GREATER_EQUAL 4)
  add_case(sessions 0 "sessions: 4 ranks are right")
  add_case(only_session 0 "the session has 4 ranks")
  add_case(open_session 1 "rank 1 ended with status 0 before MPI_Session_finalize")
endif()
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

# add_lone_case(name status output [variable=value...]): four ranks, in one process.
function(add_lone_case name status output)
  mpix_add_mpi_test(NAME launcher.${name} PROCESSES 1 TIMEOUT 60 ENVIRONMENT ${ARGN}
                    COMMAND mpix-run -e 4 ${program} ${name} STATUS ${status} OUTPUT "${output}")
endfunction()

foreach(name unwrapped_errors linked_library opened_library private_library keys shared_code
        exceptions iostreams redirection silence directory environment calendar processor_time
        buffers_and_fork record_locks signal_to_process signal_from_rank awaited_signal own_signals)
  add_lone_case(${name} 0 "${name}: 4 ranks are right")
endforeach()
set_tests_properties(launcher.silence PROPERTIES FAIL_REGULAR_EXPRESSION "was heard")
add_lone_case(shared_library 0 "4 ranks are right" MPIX_SHARED_LIBRARIES=absent,common)
add_lone_case(uncopyable_library 0 "libinitial_exec.so: .*static TLS.*MPIX_SHARED_LIBRARIES")
add_lone_case(pieces 0 "222 ends")
add_lone_case(last_words 134 "an unfinished line")
add_lone_case(checkpoints 7 "the last checkpoint was written")
add_lone_case(unhandled_signal 143 "")
add_lone_case(file_named_after_process 0 "both write /tmp/mpix-case-")
add_lone_case(replaced failure "rank 1 calls exec for true")
mpix_add_mpi_test(NAME launcher.places PROCESSES 1 TIMEOUT 60 ENVIRONMENT OMP_PROC_BIND=close
                  COMMAND mpix-run -e 2 ${program} places OUTPUT "2 ranks are right")
set_tests_properties(launcher.places PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
mpix_add_mpi_test(NAME launcher.preloaded PROCESSES 2 TIMEOUT 60 OUTPUT "made 3 of 12 reductions"
                  COMMAND mpix-run --preload $<TARGET_FILE:launcher_profiler> -e 2 ${program} globals)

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
  set(checks libc-state makefile streams relocated mistakes profiler debugger valgrind
      refused-directory find-mpi unusual-libraries)
  if(MPIX_HAS_FORTRAN)
    list(APPEND checks fortran)
  endif()
  foreach(name ${checks})
    add_test(NAME launcher.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${name})
    set_tests_properties(launcher.${name} PROPERTIES LABELS everyday TIMEOUT 300
                         ENVIRONMENT "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR}")
  endforeach()
endif()
