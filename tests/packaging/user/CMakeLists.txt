# A user's project. Only its library knows of endpoints; its program links MPI as well, as programs
# do. The tests copy it out of the checkout, and add the solver from the examples.
cmake_minimum_required(VERSION 3.24)
project(User C)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(MPIXEndpoints GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(MPIXEndpoints)
else()
  find_package(MPIXEndpoints 0.1 REQUIRED)
endif()

add_link_options(LINKER:--as-needed)
add_library(counter SHARED counter.c)
target_link_libraries(counter PUBLIC MPIX::endpoints)
add_executable(program program.c)
target_link_libraries(program PRIVATE counter ${BASE_LIBRARY})

find_package(OpenMP REQUIRED COMPONENTS C)
add_executable(poisson poisson.c)
target_link_libraries(poisson PRIVATE MPIX::endpoints OpenMP::OpenMP_C m)
