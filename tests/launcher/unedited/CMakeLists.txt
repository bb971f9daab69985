# An ordinary MPI project, which knows nothing of thread ranks.
cmake_minimum_required(VERSION 3.24)
project(Unedited C CXX)
find_package(MPI REQUIRED)

add_library(archive STATIC ../project/archive.c)
add_library(library SHARED ../project/library.c)
target_link_libraries(library PRIVATE MPI::MPI_C)
add_executable(program ../project/main.cpp)
target_link_libraries(program archive library MPI::MPI_CXX)
