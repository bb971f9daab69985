add_executable(mpix_datatype_tests layout_test.cpp against_base_test.cpp)
target_link_libraries(mpix_datatype_tests PRIVATE mpix_core GTest::gtest_main)
target_compile_options(mpix_datatype_tests PRIVATE -O0)

add_test(NAME datatype.layouts COMMAND mpix_datatype_tests --gtest_filter=-AgainstBase.*)
set_tests_properties(datatype.layouts PROPERTIES LABELS everyday TIMEOUT 300)
mpix_add_mpi_test(NAME datatype.against-base PROCESSES 1
                  COMMAND mpix_datatype_tests --gtest_filter=AgainstBase.*)

add_executable(mpix_datatype_resources resources.c)
target_link_libraries(mpix_datatype_resources PRIVATE mpix_endpoints Threads::Threads)
set(cases deep)
# A sanitizer holds freed memory back.
if(NOT MPIX_SANITIZE)
  list(APPEND cases equal-blocks unequal-blocks churn lopsided)
endif()
# Without the thread transport, collectives send messages.
foreach(name ${cases})
  mpix_add_mpi_test(NAME datatype.resources.${name} PROCESSES 1 TIMEOUT 120
                    COMMAND mpix_datatype_resources ${name} ENVIRONMENT MPIX_TRANSPORTS=shm)
endforeach()

add_executable(mpix_base_files base_files.c)
target_link_libraries(mpix_base_files PRIVATE mpix_endpoints)
mpix_add_mpi_test(NAME datatype.base-files PROCESSES 2 TIMEOUT 60 COMMAND mpix_base_files)

find_library(MPIX_BASE_CXX_LIBRARY NAMES mpicxx mpichcxx PATHS ${mpix_base_library_dir}
             NO_DEFAULT_PATH)
if(MPIX_BASE_CXX_LIBRARY AND NOT MPIX_BASE_STANDARD_ABI)
  add_executable(mpix_cxx_bindings cxx_bindings.cpp)
  target_link_libraries(mpix_cxx_bindings PRIVATE mpix_endpoints ${MPIX_BASE_CXX_LIBRARY})
  mpix_add_mpi_test(NAME datatype.cxx-bindings PROCESSES 1 TIMEOUT 60 COMMAND mpix_cxx_bindings)
else()
  message(STATUS "The base has no C++ bindings, so the test datatype.cxx-bindings is skipped")
endif()
