# Gives every call that the library defines one bad argument at a time.
set(list ${CMAKE_CURRENT_BINARY_DIR}/calls.inc)
add_custom_command(OUTPUT ${list} DEPENDS mpix_endpoints list-calls
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/list-calls $<TARGET_FILE:mpix_endpoints>
                           ${list} ${CMAKE_C_COMPILER} -isystem ${MPIX_BASE_INCLUDE_DIR}
                           ${MPIX_BASE_DEFINITIONS} -I ${PROJECT_SOURCE_DIR}/mpix/include)
add_executable(mpix_bad_arguments calls.cpp file_scene.cpp scene.cpp window_scene.cpp main.cpp ${list})
target_include_directories(mpix_bad_arguments PRIVATE ${PROJECT_SOURCE_DIR}
                           ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mpix_bad_arguments PRIVATE mpix_endpoints Threads::Threads)
target_compile_options(mpix_bad_arguments PRIVATE -O0 -Wno-deprecated-declarations)
mpix_add_mpi_test(NAME arguments.one-bad-at-a-time PROCESSES 1 TIMEOUT 300 LABELS everyday bases
                  COMMAND mpix_bad_arguments)
