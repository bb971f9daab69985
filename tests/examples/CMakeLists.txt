# The examples run, and print what they should.
if(NOT MPIX_BUILD_EXAMPLES)
  return()
endif()

foreach(model static dynamic threadcomm)
  mpix_add_mpi_test(NAME examples.hello-${model} PROCESSES 2 COMMAND hello_${model} TIMEOUT 60
                    OUTPUT "Hello from rank 5 of 6. the ranks add up to 15")
endforeach()

mpix_add_mpi_test(NAME examples.hash-table PROCESSES 2 COMMAND hash_table TIMEOUT 60
                  OUTPUT "6 ranks found 1002 distinct squares")

mpix_add_mpi_test(NAME examples.poisson-processes PROCESSES 2 COMMAND poisson -n 16
                  OUTPUT "on 2 processes: .*\\(ok\\)")
mpix_add_mpi_test(NAME examples.poisson-threads PROCESSES 2 COMMAND poisson -t 2 -n 4
                  ENVIRONMENT OMP_WAIT_POLICY=passive OUTPUT "on 4 threads: .*\\(ok\\)")
foreach(transports thread,shm shm mpi)
  string(REPLACE "," "-" name ${transports})
  mpix_add_mpi_test(NAME examples.poisson-${name} PROCESSES 2 COMMAND poisson -e 3 -n 32
                    ENVIRONMENT MPIX_TRANSPORTS=${transports} OUTPUT "on 6 endpoints: .*\\(ok\\)")
endforeach()

add_test(NAME examples.poisson-checkpoint
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checkpoint $<TARGET_FILE:poisson> ${MPIX_TEST_LAUNCHER})
set_tests_properties(examples.poisson-checkpoint PROPERTIES LABELS everyday TIMEOUT 120
                     ENVIRONMENT "${MPIX_TEST_ENVIRONMENT}")
# MPICH 3.4.3 writes wrong bytes for external32, so plain processes are no reference there.
if(MPIX_BASE_VERSION VERSION_LESS 4)
  set_property(TEST examples.poisson-checkpoint APPEND PROPERTY ENVIRONMENT "PLAIN=-e 1")
endif()
