# Registers MPI jobs with ctest. All their traffic stays on loopback.

set(MPIX_TEST_LAUNCHER ${MPIX_MPIEXEC} -launcher fork -localhost 127.0.0.1 -hosts 127.0.0.1)
set(MPIX_TEST_EXPECT ${PROJECT_SOURCE_DIR}/tests/harness/expect)
set(MPIX_TEST_ENVIRONMENT UCX_TLS=self,sm FI_TCP_IFACE=lo FI_NET_IFACE=lo)
if(MPIX_SANITIZE)
  # UCX patches mmap and malloc, which the sanitizers intercept too, and it catches their signals.
  # GCC 12's leak check misreads a thread-local block that lies 16 bytes into a page, and crashes.
  list(APPEND MPIX_TEST_ENVIRONMENT UCX_MEM_EVENTS=no UCX_MEM_MALLOC_HOOKS=no
       UCX_MEM_MMAP_HOOK_MODE=none UCX_HANDLE_ERRORS=none
       ASAN_OPTIONS=intercept_tls_get_addr=0:suppressions=${PROJECT_SOURCE_DIR}/tests/harness/base_faults.supp
       TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/harness/base_races.supp
       LSAN_OPTIONS=print_suppressions=0:suppressions=${PROJECT_SOURCE_DIR}/tests/harness/base_leaks.supp)
endif()

# mpix_add_mpi_test(NAME name PROCESSES n COMMAND program arguments...
#                   [ENVIRONMENT A=b...] [LABELS label...] [TIMEOUT seconds]
#                   [STATUS number|failure] [OUTPUT extended-regular-expression])
# `program` may be a target. The label is `everyday` unless others are given. One process that
# must end with a status above 1 runs without the launcher.
function(mpix_add_mpi_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;PROCESSES;TIMEOUT;STATUS;OUTPUT"
                        "COMMAND;ENVIRONMENT;LABELS")
  list(POP_FRONT test_COMMAND program)
  if(TARGET ${program})
    set(program $<TARGET_FILE:${program}>)
  endif()
  if(NOT test_LABELS)
    set(test_LABELS everyday)
  endif()
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 600)
  endif()
  set(command ${program} ${test_COMMAND})
  # Now and then mpiexec gives 1 for the status of a lone process that ends without MPI_Finalize.
  if(NOT (test_PROCESSES EQUAL 1 AND test_STATUS GREATER 1))
    list(PREPEND command ${MPIX_TEST_LAUNCHER} -n ${test_PROCESSES})
  endif()
  if(test_STATUS OR test_OUTPUT)
    if(NOT test_STATUS)
      set(test_STATUS 0)
    endif()
    list(PREPEND command ${MPIX_TEST_EXPECT} ${test_STATUS} ".*${test_OUTPUT}")
  endif()
  add_test(NAME ${test_NAME} COMMAND ${command})
  set(environment ${MPIX_TEST_ENVIRONMENT} ${test_ENVIRONMENT})
  set_tests_properties(${test_NAME} PROPERTIES ENVIRONMENT "${environment}"
                       LABELS "${test_LABELS}" TIMEOUT ${test_TIMEOUT})
endfunction()

# mpix_add_harness_program(target sources...): a program of RANKS_TESTs and PROCESS_TESTs.
function(mpix_add_harness_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE mpix_harness mpix_polite_base mpix_made_up_nodes)
  # The time goes in the library and the compiler, not in the tests' own code.
  # GoogleTest guards its macros against a dangling else, but g++ warns all the same.
  target_compile_options(${target} PRIVATE -O0 -Wno-dangling-else)
  target_precompile_headers(${target} REUSE_FROM mpix_harness)
endfunction()

# mpix_add_layout_test(target layout [PROCESSES n] [TRANSPORTS list] [LOCK kind] [SCALE factor]
#                      [NODE_PROCESSES n] [KEEP_ENDPOINTS] [FILTER pattern]
#                      [ENVIRONMENT A=b...] [LABELS label...])
# Runs a harness program in one layout. A layout with counts has one process for each.
function(mpix_add_layout_test target layout)
  cmake_parse_arguments(PARSE_ARGV 2 run "KEEP_ENDPOINTS"
                        "PROCESSES;NODE_PROCESSES;TRANSPORTS;LOCK;SCALE;FILTER" "ENVIRONMENT;LABELS")
  string(REGEX REPLACE "^mpix_|_tests$" "" name ${target})
  string(REGEX REPLACE "[:,]" "-" name ${name}.${layout})
  set(arguments --layout=${layout})
  # Tests may make endpoints of their own, beyond those of the layout.
  set(environment MPIX_MAX_ENDPOINTS=256 ${run_ENVIRONMENT})
  if(run_PROCESSES)
    string(APPEND name -${run_PROCESSES})
  else()
    string(REGEX MATCHALL "[0-9]+" counts ${layout})
    list(LENGTH counts run_PROCESSES)
  endif()
  if(run_NODE_PROCESSES)
    string(APPEND name .nodes)
    # The tests with the label `ofi` have made-up nodes over libfabric.
    list(APPEND environment TEST_NODE_PROCESSES=${run_NODE_PROCESSES} MPIX_TRANSPORTS=thread,shm,mpi)
  endif()
  if(run_TRANSPORTS)
    string(REPLACE "," "-" transports ${run_TRANSPORTS})
    string(APPEND name .${transports})
    list(APPEND environment MPIX_TRANSPORTS=${run_TRANSPORTS})
  endif()
  if(run_LOCK)
    string(APPEND name .${run_LOCK}-lock)
    list(APPEND environment MPIX_LOCK=${run_LOCK})
  endif()
  if(run_KEEP_ENDPOINTS)
    list(APPEND arguments --keep-endpoints)
  endif()
  if(run_FILTER)
    list(APPEND arguments --gtest_filter=${run_FILTER})
  endif()
  if(MPIX_SANITIZE)
    list(APPEND arguments --scale=0.05 --patience=4)
  elseif(run_SCALE)
    list(APPEND arguments --scale=${run_SCALE})
  endif()
  mpix_add_mpi_test(NAME ${name} PROCESSES ${run_PROCESSES} COMMAND ${target} ${arguments}
                    ENVIRONMENT ${environment} LABELS ${run_LABELS})
endfunction()

# mpix_add_unit_test(name layer LABELS label...): this folder's sources, as one program without MPI.
function(mpix_add_unit_test name layer)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "LABELS")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${layer} GTest::gtest_main)
  # Enough to bring racing instructions close together, and quick to compile.
  target_compile_options(${name}_test PRIVATE -Og -Wno-dangling-else)
  add_test(NAME ${name} COMMAND ${name}_test)
  # The layers link the base, whose UCX crashes a sanitized program unless its hooks are off.
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS "${test_LABELS}"
                       ENVIRONMENT "${MPIX_TEST_ENVIRONMENT}")
endfunction()
