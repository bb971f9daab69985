# Collectives and tables at sizes that this machine does not have.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(scale_test ${sources} cache_lines.cpp)
target_link_libraries(scale_test PRIVATE mpix_core GTest::gtest_main)
target_compile_options(scale_test PRIVATE -O0)
add_test(NAME scale.tables COMMAND scale_test)

add_executable(mpix-simulate simulate.cpp simulated_job.cpp cache_lines.cpp)
target_link_libraries(mpix-simulate PRIVATE mpix_core)
target_compile_options(mpix-simulate PRIVATE -Og)
set_tests_properties(scale.tables PROPERTIES TIMEOUT 300 LABELS everyday
                     ENVIRONMENT "${MPIX_TEST_ENVIRONMENT}")
mpix_add_mpi_test(NAME scale.simulation PROCESSES 1 COMMAND mpix-simulate 20
                  OUTPUT "barrier [|] 5 [|] 10 [|]")

mpix_add_harness_program(mpix_levels_tests levels.cpp system_calls.cpp)
mpix_add_layout_test(mpix_levels_tests dynamic:3,4,9,2 LABELS everyday concurrent)
mpix_add_layout_test(mpix_levels_tests dynamic:18 LABELS everyday concurrent)
mpix_add_layout_test(mpix_levels_tests dynamic:10,8,9,1,7 NODE_PROCESSES 2)
mpix_add_layout_test(mpix_levels_tests dynamic:2,3,4,1,5 NODE_PROCESSES 2)
if(NOT MPIX_SANITIZE)
  foreach(layout dynamic:256 dynamic:100,156)
    mpix_add_layout_test(mpix_levels_tests ${layout} KEEP_ENDPOINTS FILTER Levels.*
                         ENVIRONMENT "HWLOC_SYNTHETIC=package:2 l3:16 core:8 pu:1")
  endforeach()
endif()
