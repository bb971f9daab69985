# The C++ header with each kind of thread, the Fortran modules, and their examples.
find_package(OpenMP REQUIRED COMPONENTS CXX)
foreach(threads openmp plain-threads)
  add_executable(header_${threads} header.cpp)
  set_target_properties(header_${threads} PROPERTIES CXX_STANDARD 11)
  target_compile_options(header_${threads} PRIVATE -O0 -Wpedantic -Wconversion -Wshadow)
  target_link_libraries(header_${threads} PRIVATE MPIX::endpoints Threads::Threads)
  mpix_add_mpi_test(NAME languages.c++-${threads} PROCESSES 2 COMMAND header_${threads} TIMEOUT 120
                    ENVIRONMENT MPIX_MAX_ENDPOINTS=8 OUTPUT "all passed")
endforeach()
target_link_libraries(header_openmp PRIVATE OpenMP::OpenMP_CXX)

if(MPIX_BUILD_EXAMPLES)
  mpix_add_mpi_test(NAME examples.openmp-tasks PROCESSES 2 COMMAND openmp_tasks TIMEOUT 60
                    OUTPUT "There are 3432 primes below 32000")
  mpix_add_mpi_test(NAME examples.library PROCESSES 2 COMMAND library TIMEOUT 60
                    OUTPUT "2000 = 2001000")
  foreach(module fortran f08)
    if(TARGET hello_${module})
      mpix_add_mpi_test(NAME examples.hello-${module} PROCESSES 2 COMMAND hello_${module} TIMEOUT 60
                        ENVIRONMENT MPIX_MAX_ENDPOINTS=7
                        OUTPUT "rank 5 of 6. the ranks add up to 15. MPIX_ENDPOINTS is 7")
    endif()
  endforeach()
endif()

# The rest use the wrappers and other compilers, which a sanitized library does not suit.
if(MPIX_SANITIZE)
  return()
endif()

# mpix_add_wrapper_test(name environment wrapper arguments...)
function(mpix_add_wrapper_test name environment wrapper)
  add_test(NAME languages.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-and-run
           ${PROJECT_BINARY_DIR}/${wrapper} -fopenmp ${ARGN} -- ${MPIX_TEST_LAUNCHER} -n 2)
  set_tests_properties(languages.${name} PROPERTIES LABELS everyday TIMEOUT 120 SKIP_RETURN_CODE 77
                       ENVIRONMENT "${MPIX_TEST_ENVIRONMENT};MPIX_MAX_ENDPOINTS=8;${environment}")
endfunction()

mpix_add_wrapper_test(c++-llvm-openmp "MPICH_CXX=clang++;NEEDS_LIBRARY=libomp" mpix-c++
                      ${CMAKE_CURRENT_SOURCE_DIR}/header.cpp)
mpix_add_wrapper_test(fortran "" mpix-fort ${CMAKE_CURRENT_SOURCE_DIR}/calls.F90)
mpix_add_wrapper_test(fortran-f08 "" mpix-fort -DF08 ${CMAKE_CURRENT_SOURCE_DIR}/calls.F90)
if(NOT MPIX_HAS_FORTRAN)
  set_tests_properties(languages.fortran PROPERTIES DISABLED ON)
endif()
if(NOT MPIX_HAS_F08)
  set_tests_properties(languages.fortran-f08 PROPERTIES DISABLED ON)
endif()
