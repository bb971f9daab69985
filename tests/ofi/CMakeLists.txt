if(NOT MPIX_WITH_OFI)
  add_test(NAME ofi.unbuilt COMMAND sh -c "echo SKIPPED: this build has no libfabric; exit 77")
  set_tests_properties(ofi.unbuilt PROPERTIES LABELS ofi SKIP_RETURN_CODE 77)
  return()
endif()

add_executable(ofi_unit_tests choice_test.cpp port_test.cpp strict.cpp)
target_link_libraries(ofi_unit_tests PRIVATE port_rig GTest::gtest_main)
target_compile_options(ofi_unit_tests PRIVATE -O0 -Wno-dangling-else)

# mpix_add_ofi_group(group labels): see the script `suite`.
function(mpix_add_ofi_group group labels)
  add_test(NAME ofi.${group} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/suite ${PROJECT_BINARY_DIR}
           ${MPIX_MPIEXEC} ${group})
  set_tests_properties(ofi.${group} PROPERTIES LABELS "${labels}" TIMEOUT 1600 SKIP_RETURN_CODE 77
                       ENVIRONMENT "${MPIX_TEST_ENVIRONMENT}")
endfunction()

mpix_add_ofi_group(brief "ofi;everyday")
mpix_add_ofi_group(unit ofi)
mpix_add_ofi_group(jobs ofi)
mpix_add_ofi_group(behaviour ofi)
if(MPIX_BUILD_EXAMPLES AND NOT MPIX_SANITIZE)
  mpix_add_ofi_group(namespaces ofi)
endif()
mpix_add_ofi_group(proposals "ofi;large")
mpix_add_ofi_group(rxm "ofi;large")
