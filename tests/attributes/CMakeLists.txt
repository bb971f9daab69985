# What attributes do at MPI_Finalize, which the behavioural tests cannot watch.
add_executable(mpix_self_callbacks self_callbacks.c)
target_link_libraries(mpix_self_callbacks PRIVATE mpix_endpoints)
mpix_add_mpi_test(NAME attributes.self-callbacks PROCESSES 2 COMMAND mpix_self_callbacks TIMEOUT 60)

add_executable(mpix_finalize_callbacks finalize_callbacks.c)
target_link_libraries(mpix_finalize_callbacks PRIVATE mpix_endpoints)
mpix_add_mpi_test(NAME attributes.finalize-callbacks PROCESSES 2 TIMEOUT 20
                  COMMAND mpix_finalize_callbacks)
mpix_add_mpi_test(NAME attributes.finalize-callbacks-attached PROCESSES 2 TIMEOUT 20
                  COMMAND mpix_finalize_callbacks attached ENVIRONMENT MPIX_TRANSPORTS=mpi)
