# MPIX_STALL_SECONDS and MPIX_CHECK.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
mpix_add_harness_program(mpix_diagnosis_tests ${sources})
mpix_add_mpi_test(NAME diagnosis.stall PROCESSES 2 ENVIRONMENT MPIX_STALL_SECONDS=0.5
                  COMMAND mpix_diagnosis_tests --layout=models --gtest_filter=Stall.*
                  LABELS everyday concurrent)
mpix_add_mpi_test(NAME diagnosis.stall-on-packets PROCESSES 1
                  ENVIRONMENT MPIX_STALL_SECONDS=0.5 MPIX_TRANSPORTS=shm
                  COMMAND mpix_diagnosis_tests --layout=models --gtest_filter=Stall.*Lock*)
mpix_add_mpi_test(NAME diagnosis.stall-in-finalize PROCESSES 2 ENVIRONMENT MPIX_STALL_SECONDS=0.5
                  COMMAND mpix_diagnosis_tests --layout=models --gtest_filter=StallInFinalize.*
                  STATUS failure OUTPUT "MPI_Finalize has made.*unmatched: 0 bytes from rank 1 with tag 6")
mpix_add_mpi_test(NAME diagnosis.stall-off PROCESSES 1 ENVIRONMENT MPIX_STALL_SECONDS=0
                  COMMAND mpix_diagnosis_tests --layout=models --gtest_filter=Silence.*)
mpix_add_mpi_test(NAME diagnosis.stall-checked PROCESSES 1
                  ENVIRONMENT MPIX_STALL_SECONDS=0.5 MPIX_CHECK=1
                  COMMAND mpix_diagnosis_tests --layout=models --gtest_filter=Stall.*Collective)

# The first process alone has the setting.
set(check --layout=dynamic:3,2 --gtest_filter=Check.*)
mpix_add_mpi_test(NAME diagnosis.check PROCESSES 1 LABELS everyday concurrent
                  COMMAND env MPIX_CHECK=1 $<TARGET_FILE:mpix_diagnosis_tests> ${check}
                          : -n 1 $<TARGET_FILE:mpix_diagnosis_tests> ${check})

add_executable(mpix_leftovers leftovers.c)
target_include_directories(mpix_leftovers PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(mpix_leftovers PRIVATE mpix_job)
string(JOIN ".*" listed "process 1 finalizes with" "which was freed"
       "unreceived: 4 bytes from rank 0 with tag 11" "rank 1 of communicator"
       "unfinished: a receive from rank 0 with tag 13"
       "unfinished: a send of 20 bytes to rank 1 with tag 14" "never waited for"
       "unreceived: 8 bytes from rank 0 with tag 12" finalized)
foreach(transport shm mpi)
  mpix_add_mpi_test(NAME diagnosis.leftovers.${transport} PROCESSES 2 TIMEOUT 60 OUTPUT ${listed}
                    COMMAND mpix_leftovers ENVIRONMENT MPIX_CHECK=1 MPIX_TRANSPORTS=${transport})
endforeach()
mpix_add_mpi_test(NAME diagnosis.no-leftovers PROCESSES 2 TIMEOUT 60 OUTPUT finalized
                  COMMAND mpix_leftovers none ENVIRONMENT MPIX_CHECK=1)
mpix_add_mpi_test(NAME diagnosis.leftovers-unchecked PROCESSES 2 TIMEOUT 60 OUTPUT finalized
                  COMMAND mpix_leftovers)
set_tests_properties(diagnosis.no-leftovers diagnosis.leftovers-unchecked PROPERTIES
                     FAIL_REGULAR_EXPRESSION "MPIX Endpoints:")
