# The ways in which the library reaches a user. A sanitized build is not one of them.
if(MPIX_SANITIZE)
  return()
endif()

set(environment SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR}
    LIBDIR=${CMAKE_INSTALL_LIBDIR} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
    BASE_LIBRARY=${MPIX_BASE_LIBRARY} MPICC=${MPIX_MPICC})

function(mpix_add_packaging_test case label)
  add_test(NAME packaging.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${case})
  # Installing writes a manifest into the build folder.
  set_tests_properties(packaging.${case} PROPERTIES ENVIRONMENT "${environment}" LABELS ${label}
                       RESOURCE_LOCK installation TIMEOUT 900)
endfunction()

foreach(case exports open-mpi relocated base-first wrong-base)
  mpix_add_packaging_test(${case} everyday)
endforeach()
mpix_add_packaging_test(fetch-content packaging)
# The package depends on Debian's MPICH.
if(MPIX_BASE_LIBRARY MATCHES "^/usr/lib/.*libmpich.so")
  mpix_add_packaging_test(debian packaging)
endif()
