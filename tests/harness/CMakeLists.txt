add_library(mpix_polite_base OBJECT polite_base.c)
target_link_libraries(mpix_polite_base PUBLIC ${CMAKE_DL_LIBS})
add_library(mpix_made_up_nodes OBJECT made_up_nodes.c)
add_library(mpix_no_disconnect SHARED no_disconnect.c)

add_library(mpix_harness STATIC harness.cpp options.cpp)
target_include_directories(mpix_harness PUBLIC ${PROJECT_SOURCE_DIR} ${MPIX_GENERATED_DIR})
target_link_libraries(mpix_harness PUBLIC MPIX::endpoints GTest::gtest Threads::Threads)
target_compile_options(mpix_harness PRIVATE -O0)
target_precompile_headers(mpix_harness PRIVATE <gtest/gtest.h> <chrono> <functional> <numeric> <random>
                          <span> <thread>)

mpix_add_harness_program(mpix_failing_tests failing_tests.cpp)
function(mpix_expect_failure test patience output)
  mpix_add_mpi_test(NAME harness.${test} PROCESSES 2 TIMEOUT 60 STATUS failure OUTPUT ${output}
                    COMMAND mpix_failing_tests --layout=dynamic:2,3 --patience=${patience}
                            --gtest_filter=*.${test})
endfunction()
mpix_expect_failure(OnTheLastRank 1 "rank 4 of 5, in process 1")
mpix_expect_failure(WhileOthersWait 0.1 "rank 4 of 5.*left ranks waiting")
mpix_expect_failure(ByHanging 0.5 "Failing.ByHanging ran out of time")
mpix_expect_failure(Misspelt 1 "no test fits")
