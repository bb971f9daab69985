# Jobs that must end badly, with the right status and message.
add_executable(mpix_endings endings.c)
target_link_libraries(mpix_endings PRIVATE MPIX::endpoints Threads::Threads)

foreach(processes 1 2)
  mpix_add_mpi_test(NAME endings.abort-${processes} PROCESSES ${processes} TIMEOUT 30
                    COMMAND mpix_endings abort STATUS 37)
endforeach()
set(ways errors-are-fatal)
if(MPIX_BASE_VERSION VERSION_GREATER_EQUAL 4)
  list(APPEND ways errors-abort)
endif()
foreach(way ${ways})
  mpix_add_mpi_test(NAME endings.${way} PROCESSES 2 TIMEOUT 30 COMMAND mpix_endings ${way}
                    STATUS failure OUTPUT "MPI_Send.*4321")
endforeach()
mpix_add_mpi_test(NAME endings.finalize-beside-a-wait PROCESSES 1 TIMEOUT 30
                  COMMAND mpix_endings finalize STATUS failure
                  OUTPUT "MPI_Finalize: another thread is still in a blocking call")
