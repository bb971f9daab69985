# Windows over RDMA, on the fake device. Their behaviour is tested in tests/behaviour.
add_executable(window_rdma_test rdma_test.cpp)
target_link_libraries(window_rdma_test PRIVATE fake_verbs MPIX::endpoints GTest::gtest Threads::Threads)
target_compile_options(window_rdma_test PRIVATE -O0)
mpix_add_mpi_test(NAME window.rdma PROCESSES 1 COMMAND window_rdma_test TIMEOUT 120 LABELS everyday verbs
                  ENVIRONMENT MPIX_TRANSPORTS=verbs MPIX_VERBS_MODE=rc MPIX_VERBS_TIMEOUT=3
                              UCX_MODULES=^ib,rdmacm)
