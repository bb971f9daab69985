# Hazards that need a job of their own. The others are in tests/behaviour/hazards.cpp.
find_package(OpenMP REQUIRED COMPONENTS C)

add_library(mpix_holdings OBJECT holdings.c)
add_library(mpix_job STATIC job.c $<TARGET_OBJECTS:mpix_holdings>)
target_link_libraries(mpix_job PUBLIC MPIX::endpoints Threads::Threads)
foreach(program cycles flood huge lifetimes openmp queues refusals)
  add_executable(mpix_hazard_${program} ${program}.c)
  target_link_libraries(mpix_hazard_${program} PRIVATE mpix_job mpix_polite_base)
  # GCC 12 takes MPI_STATUSES_IGNORE for an array without room.
  target_compile_options(mpix_hazard_${program} PRIVATE -Wno-stringop-overflow)
endforeach()
target_link_libraries(mpix_hazard_openmp PRIVATE OpenMP::OpenMP_C)

# hazard(name program [arguments...] [options of mpix_add_mpi_test...])
function(hazard name program)
  if(NOT PROCESSES IN_LIST ARGN)
    list(APPEND ARGN PROCESSES 2)
  endif()
  mpix_add_mpi_test(NAME hazards.${name} COMMAND mpix_hazard_${program} ${ARGN})
endfunction()

set(cycles 10000)
if(MPIX_SANITIZE)
  set(cycles 200)
endif()
math(EXPR fewer "${cycles} / 10")
hazard(create-and-free.alone cycles ${cycles} PROCESSES 1)
hazard(create-and-free.briefly cycles ${fewer})
hazard(create-and-free cycles ${cycles} LABELS large)
hazard(create-and-free.mpi cycles ${cycles} LABELS large ENVIRONMENT MPIX_TRANSPORTS=mpi)
math(EXPR visitors "${cycles} / 5")
hazard(visitors.thread cycles ${visitors} visitors PROCESSES 1)
hazard(visitors.shm cycles ${visitors} visitors)
hazard(visitors.mpi cycles ${visitors} visitors ENVIRONMENT MPIX_TRANSPORTS=mpi)

set(length 200000)
if(MPIX_SANITIZE)
  set(length 5000)
endif()
if(MPIX_BASE_VERSION VERSION_GREATER_EQUAL 4)
  set(partitions partitions)
endif()
foreach(scenario wildcards cancels collectives ${partitions} sleeper)
  hazard(queues.${scenario} queues ${scenario} ${length} PROCESSES 1 TIMEOUT 60)
endforeach()

foreach(transport thread shm mpi)
  set(only ENVIRONMENT MPIX_TRANSPORTS=${transport} TIMEOUT 120)
  if(transport STREQUAL thread)
    list(APPEND only PROCESSES 1)
  endif()
  hazard(flood.buffered.${transport} flood buffered ${only} LABELS everyday concurrent)
  # A sanitizer replaces the heap that these measure, and needs address space without limit.
  if(NOT MPIX_SANITIZE)
    foreach(scenario late steady-sends steady-reductions unreceived)
      hazard(flood.${scenario}.${transport} flood ${scenario} ${only})
    endforeach()
  endif()
endforeach()
if(NOT MPIX_SANITIZE)
  hazard(flood.one-thread flood one-thread PROCESSES 1 TIMEOUT 40)
  hazard(flood.out-of-memory flood out-of-memory TIMEOUT 120 ENVIRONMENT MALLOC_ARENA_MAX=1)
endif()

# It replaces operator new, which a sanitizer does too.
if(NOT MPIX_SANITIZE)
  add_executable(mpix_hazard_allocations allocations.cpp)
  target_link_libraries(mpix_hazard_allocations PRIVATE MPIX::endpoints)
  foreach(scenario matched-receive exchange ${partitions} truncations cancels starved)
    hazard(allocations.${scenario} allocations ${scenario} PROCESSES 1 TIMEOUT 20)
  endforeach()
endif()

foreach(transport shm mpi)
  set(only ENVIRONMENT MPIX_TRANSPORTS=thread,${transport})
  foreach(scenario interrupted forked leaves-at-once)
    hazard(${scenario}.${transport} lifetimes ${scenario} ${only})
  endforeach()
  hazard(huge.${transport} huge ${only} LABELS large)
endforeach()
hazard(huge.thread huge PROCESSES 1 LABELS large)

set(only_local ENVIRONMENT MPIX_TRANSPORTS=thread,shm)
# Neither process_vm_readv nor /dev/shm is used. These two and `isolated-small` keep it so.
hazard(copy-refused refusals copy all before ${only_local} OUTPUT delivered)
hazard(copy-refused-one-way refusals copy last before ${only_local} OUTPUT delivered)
hazard(reserve-refused-later refusals reserve all after ${only_local} OUTPUT delivered)
hazard(reserve-refused-no-fallback refusals reserve last before ${only_local}
       OUTPUT "MPIX_Comm_create_endpoints: in process 1, .*fallocate.*MPIX_TRANSPORTS")
hazard(thread-refused refusals thread last before TIMEOUT 60
       OUTPUT "MPIX_Comm_create_endpoints: in process 1, the progress thread cannot start")
hazard(descriptors-refused refusals descriptors last before TIMEOUT 60
       OUTPUT "in process 1, .*Too many open files; then in process 1, .*ulimit")
foreach(refused reserve segment size)
  hazard(${refused}-refused refusals ${refused} last before
         OUTPUT "in process 1, .*using the other transports.*delivered")
endforeach()

foreach(scenario killed together small)
  add_test(NAME hazards.isolated-${scenario}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolated ${scenario} ${MPIX_TEST_LAUNCHER} -n 2
                   $<TARGET_FILE:mpix_hazard_lifetimes>)
  set_tests_properties(hazards.isolated-${scenario} PROPERTIES LABELS everyday TIMEOUT 120
                       ENVIRONMENT "${MPIX_TEST_ENVIRONMENT};MPIX_MAX_ENDPOINTS=32"
                       SKIP_RETURN_CODE 77)
endforeach()

hazard(openmp-unbound openmp ENVIRONMENT OMP_PROC_BIND=false)
hazard(openmp-launcher-binds openmp ENVIRONMENT OMP_PROC_BIND=false HYDRA_BINDING=core)
hazard(openmp-pins openmp PROCESSES 1 ENVIRONMENT OMP_PROC_BIND=true OMP_PLACES=cores)

add_library(mpix_profiler SHARED profiler.c)
target_link_libraries(mpix_profiler PRIVATE mpix_base)
add_executable(mpix_hazard_profiled lifetimes.c profiler.c)
target_link_libraries(mpix_hazard_profiled PRIVATE mpix_job)
target_compile_options(mpix_hazard_profiled PRIVATE -Wno-stringop-overflow)
set(seen "saw 1 start, 360 exchanges, 6 reductions")
hazard(profiler-linked profiled exchange 2 OUTPUT ${seen})
# A sanitizer's run-time must be the first library.
if(NOT MPIX_SANITIZE)
  mpix_add_mpi_test(NAME hazards.profiler-preloaded PROCESSES 2 TIMEOUT 60 OUTPUT ${seen}
                    COMMAND env LD_PRELOAD=$<TARGET_FILE:mpix_profiler>
                            $<TARGET_FILE:mpix_hazard_lifetimes> exchange 2)
endif()
