# MPI_T, as a tool sees it from before MPI_Init until after MPI_Finalize.
add_executable(mpix_tool_interface variables.c)
target_include_directories(mpix_tool_interface PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(mpix_tool_interface PRIVATE mpix_job)
mpix_add_mpi_test(NAME tool-interface PROCESSES 1 COMMAND mpix_tool_interface TIMEOUT 60
                  LABELS everyday bases ENVIRONMENT MPIX_LOCK=ordinary
                  OUTPUT "MPI_T_cvar_write: MPIX_TRANSPORTS accepts")
