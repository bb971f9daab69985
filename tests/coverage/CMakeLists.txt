# That no call of the base's can get a handle of ours unnoticed.
add_test(NAME coverage.calls
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${MPIX_BASE_PROTOTYPES}
                 $<TARGET_FILE:mpix_endpoints> $<TARGET_FILE:mpix_behaviour_tests>
                 $<TARGET_FILE:mpix_files_tests>
                 $<TARGET_FILE:mpix_endings> $<TARGET_FILE:mpix_launcher_cases>)
set_tests_properties(coverage.calls PROPERTIES LABELS everyday TIMEOUT 120)
