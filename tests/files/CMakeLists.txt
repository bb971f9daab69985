# MPI-IO, on plain processes (the oracle) and then on endpoints.
set(program mpix_files_tests)
mpix_add_harness_program(${program} access_test.cpp errors_test.cpp manipulation_test.cpp
                         views_test.cpp)
mpix_add_layout_test(${program} processes PROCESSES 2 SCALE 0.5)
mpix_add_layout_test(${program} dynamic:1 SCALE 0.2)
mpix_add_layout_test(${program} dynamic:4 TRANSPORTS thread LABELS everyday concurrent bases)
mpix_add_layout_test(${program} dynamic:2,1 TRANSPORTS mpi SCALE 0.2)
mpix_add_layout_test(${program} static:3,4 SCALE 0.2)
mpix_add_layout_test(${program} threadcomm:2,2 TRANSPORTS shm SCALE 0.2)
mpix_add_layout_test(${program} models PROCESSES 2)

set(program mpix_large_files_tests)
mpix_add_harness_program(${program} large_test.cpp)
# A sanitizer holds on to freed memory.
if(NOT MPIX_SANITIZE)
  mpix_add_layout_test(${program} dynamic:2 FILTER Bounded.*)
endif()
if(MPIX_BASE_VERSION VERSION_GREATER_EQUAL 4)
  mpix_add_layout_test(${program} dynamic:1,1 FILTER Huge.* LABELS large)
  mpix_add_layout_test(${program} processes PROCESSES 2 FILTER Huge.* LABELS large)
endif()

add_executable(mpix_files_of_ranks ranks.c)
target_include_directories(mpix_files_of_ranks PRIVATE ${PROJECT_SOURCE_DIR})
mpix_use_thread_ranks(mpix_files_of_ranks)
add_dependencies(mpix_files_of_ranks mpix-run)
mpix_add_mpi_test(NAME files.launched-ranks PROCESSES 2 TIMEOUT 60
                  COMMAND mpix-run -e 2 $<TARGET_FILE:mpix_files_of_ranks>)
