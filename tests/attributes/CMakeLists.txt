# What attributes do at MPI_Finalize and under mpix-run, which the behavioural tests cannot watch.
add_executable(mpix_self_callbacks self_callbacks.c)
target_link_libraries(mpix_self_callbacks PRIVATE mpix_endpoints)
mpix_add_mpi_test(NAME attributes.self-callbacks PROCESSES 2 COMMAND mpix_self_callbacks TIMEOUT 60)

add_executable(mpix_finalize_callbacks finalize_callbacks.c)
target_link_libraries(mpix_finalize_callbacks PRIVATE mpix_endpoints)
mpix_add_mpi_test(NAME attributes.finalize-callbacks PROCESSES 2 TIMEOUT 20
                  COMMAND mpix_finalize_callbacks)
mpix_add_mpi_test(NAME attributes.finalize-callbacks-attached PROCESSES 2 TIMEOUT 20
                  COMMAND mpix_finalize_callbacks attached ENVIRONMENT MPIX_TRANSPORTS=mpi)

add_executable(mpix_attributes_of_ranks of_ranks.c)
mpix_use_thread_ranks(mpix_attributes_of_ranks)
add_dependencies(mpix_attributes_of_ranks mpix-run)
# For the tail call.
target_compile_options(mpix_attributes_of_ranks PRIVATE -O2)
foreach(name predefined deferred tail-call)
  mpix_add_mpi_test(NAME attributes.of-ranks.${name} PROCESSES 1 TIMEOUT 60
                    COMMAND mpix-run -e 3 $<TARGET_FILE:mpix_attributes_of_ranks> ${name})
endforeach()
