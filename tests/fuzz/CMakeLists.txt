foreach(target settings packets windows)
  add_test(NAME fuzz.${target} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${target})
  set_tests_properties(fuzz.${target} PROPERTIES TIMEOUT 600 LABELS fuzz
                       ENVIRONMENT MPI_INCLUDE=${MPIX_BASE_INCLUDE_DIR})
endforeach()

# Never built: it gives clang-tidy and editors the files' compile commands.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL settings.cpp packets.cpp windows.cpp)
target_link_libraries(fuzz_targets PRIVATE mpix_core)
