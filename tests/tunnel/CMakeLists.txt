# The tunnel's ports within one process, on a base with few tags; then a job with a stopped process.
add_library(few_tags SHARED few_tags.cpp)
target_include_directories(few_tags PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(few_tags PRIVATE mpix_base ${CMAKE_DL_LIBS})

add_executable(tunnel_test tunnel_test.cpp)
target_link_libraries(tunnel_test PRIVATE few_tags port_rig)
target_compile_options(tunnel_test PRIVATE -O0)
# It names none of these libraries' functions, and finds them with dlsym.
target_link_options(tunnel_test PRIVATE LINKER:--no-as-needed)
target_link_options(few_tags PRIVATE LINKER:--no-as-needed)
mpix_add_mpi_test(NAME tunnel.unit PROCESSES 1 COMMAND tunnel_test)

add_executable(tunnel_stopped_peer stopped_peer.c)
target_link_libraries(tunnel_stopped_peer PRIVATE mpix_job mpix_polite_base)
target_include_directories(tunnel_stopped_peer PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tunnel_stopped_peer PRIVATE -Wno-stringop-overflow)
# The base is to take each process for a node, as where the tunnel is used. Within a node, MPICH 5
# has one pool of cells for all peers, and a stopped one blocks even a plain program's other sends.
mpix_add_mpi_test(NAME tunnel.stopped-peer PROCESSES 3 COMMAND tunnel_stopped_peer
                  ENVIRONMENT MPIX_TRANSPORTS=mpi MPIR_CVAR_NOLOCAL=1 TIMEOUT 120)
