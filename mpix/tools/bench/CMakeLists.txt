# mpix-bench. The part that knows no MPI is an archive, which `compare` links with each rival too.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(mpix_bench_common STATIC options.cpp results.cpp)
target_include_directories(mpix_bench_common PUBLIC ${PROJECT_SOURCE_DIR})
set_target_properties(mpix_bench_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(mpix_bench_common PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(mpix-bench main.cpp team.cpp workloads.cpp messages.cpp collectives.cpp windows.cpp files.cpp footprint.cpp)
target_link_libraries(mpix-bench PRIVATE mpix_bench_common MPIX::endpoints OpenMP::OpenMP_CXX)

add_executable(mpix-bench-report report.cpp)
target_link_libraries(mpix-bench-report PRIVATE mpix_bench_common)
target_include_directories(mpix-bench-report SYSTEM PRIVATE
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

# Nothing in these is timed, and their libraries are slow to optimise or to sanitize.
target_compile_options(mpix_bench_common PRIVATE -O0 -fno-sanitize=all)
target_compile_options(mpix-bench-report PRIVATE -O0 -fno-sanitize=all)

set_target_properties(mpix-bench mpix-bench-report PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS mpix-bench mpix-bench-report)
