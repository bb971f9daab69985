# The benchmark checks its own data, so a run of every workload is a test. Nothing here is timed.
set(collectives collectives)
if(MPIX_BASE_VERSION VERSION_LESS 4)
  set(collectives movements reductions constructors ibarrier)
endif()
set(small latency-8 touched-64k rate-8 rested-8 moved-8 deep-100 halo-4k face-8 ${collectives} sparse-8 exscan-8
    memory flood-1000 file-4k file-striped file-shared
    windows window-memory)
set(once --samples 1 --no-pin)
mpix_add_mpi_test(NAME bench.endpoints PROCESSES 1 COMMAND mpix-bench -t 3 ${once} ${small} create-4
                  OUTPUT "create-4 memory")
mpix_add_mpi_test(NAME bench.messages PROCESSES 1 COMMAND mpix-bench -t 3 ${once} modes matching requests
                  datatypes skewed-77 sendrecv-3001 replace-3001 OUTPUT "replace-3001 +[a-z]+ +[0-9.]+ ns")
foreach(mode processes threads threadcomm static)
  mpix_add_mpi_test(NAME bench.${mode} PROCESSES 2 COMMAND mpix-bench -m ${mode} ${once} latency-1K
                    --json ${mode}.json OUTPUT "latency-1k +[a-z]+ +[0-9.]+ ns")
endforeach()
mpix_add_mpi_test(NAME bench.unknown-workload PROCESSES 2 COMMAND mpix-bench latecny-8
                  STATUS 2 OUTPUT "latecny-8: no such workload")

# The medians of samples.json are 10 for us, and 40 and 30 for the rivals. One rival has no far sample.
add_test(NAME bench.report COMMAND mpix-bench-report --chart chart.svg ${CMAKE_CURRENT_SOURCE_DIR}/samples.json)
set_tests_properties(bench.report PROPERTIES LABELS everyday
                     PASS_REGULAR_EXPRESSION "rate-8 \\| near \\| 10.0 \\| 40.0 \\| 30.0 \\| 3.00 \\|.*transfers \\| 1 \\| 0 \\| 3.00 \\| 3.00 ")
add_custom_target(mpix_bench_test_programs ALL DEPENDS mpix-bench mpix-bench-report)
