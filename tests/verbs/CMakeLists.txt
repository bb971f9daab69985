# Without a device: the protocol, and the transport on the strict fake device.
add_library(fake_verbs SHARED fake/completions.cpp fake/control.cpp fake/objects.cpp
            fake/queues.cpp fake/traffic.cpp)
target_include_directories(fake_verbs PUBLIC ${PROJECT_SOURCE_DIR})
# It keeps to its own copies of templates, so that a test's shortage of memory does not reach it.
target_link_options(fake_verbs PRIVATE LINKER:-Bsymbolic)

# The tunnel's tests use these too.
add_library(port_rig OBJECT rig.cpp shortage.cpp flow_test.cpp)
target_link_libraries(port_rig PUBLIC mpix_net GTest::gtest)
target_link_options(port_rig INTERFACE LINKER:--wrap=_Znwm,--wrap=_Znam)

add_library(verbs_port_tests OBJECT port_test.cpp)
target_link_libraries(verbs_port_tests PUBLIC port_rig GTest::gtest_main)

add_executable(verbs_unit_tests protocol_test.cpp fake_test.cpp adapters_test.cpp rails_test.cpp)
target_link_libraries(verbs_unit_tests PRIVATE fake_verbs port_rig verbs_port_tests)
set(long_tests Speed.AnIncast*:Rails.TrafficMoves*)
add_test(NAME verbs.unit-long COMMAND verbs_unit_tests --gtest_filter=${long_tests})
set_tests_properties(verbs.unit-long PROPERTIES TIMEOUT 300 LABELS verbs)
add_test(NAME verbs.unit COMMAND verbs_unit_tests --gtest_filter=-${long_tests})
set_tests_properties(verbs.unit PROPERTIES TIMEOUT 300 LABELS "verbs;everyday")

add_executable(verbs_device_tests)
target_link_libraries(verbs_device_tests PRIVATE port_rig verbs_port_tests)

foreach(target fake_verbs port_rig verbs_port_tests verbs_unit_tests)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

add_executable(verbs_jobs jobs.cpp)
target_link_libraries(verbs_jobs PRIVATE MPIX::endpoints mpix_polite_base)

add_executable(verbs_write_latency write_latency.cpp rig.cpp shortage.cpp)
target_link_libraries(verbs_write_latency PRIVATE mpix_net GTest::gtest)
target_link_options(verbs_write_latency PRIVATE LINKER:--wrap=_Znwm,--wrap=_Znam)

add_executable(verbs_costs costs.cpp)
target_link_libraries(verbs_costs PRIVATE fake_verbs MPIX::endpoints)

# mpix_add_verbs_group(name group labels [guest options...]): see the script `suite`.
function(mpix_add_verbs_group name group labels)
  add_test(NAME verbs.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/suite ${PROJECT_BINARY_DIR}
           ${MPIX_MPIEXEC} ${group} ${ARGN})
  set_tests_properties(verbs.${name} PROPERTIES LABELS "${labels}" TIMEOUT 1600 PROCESSORS 2
                       SKIP_RETURN_CODE 77 ENVIRONMENT "${MPIX_TEST_ENVIRONMENT}")
endfunction()

mpix_add_verbs_group(fake-jobs fake "verbs;everyday")
mpix_add_verbs_group(fake-behaviour fake_behaviour verbs)
mpix_add_verbs_group(fake-profiles fake_profiles verbs)
mpix_add_verbs_group(fake-proposals fake_proposals verbs)
mpix_add_verbs_group(fake-large fake_large large)
# The sanitizers' shadow memory is more than an emulated processor gets through.
if(NOT MPIX_SANITIZE)
  mpix_add_verbs_group(guest.resources resources verbs --devices 2)
  mpix_add_verbs_group(guest.faults faults verbs)
  mpix_add_verbs_group(guest.proposals proposals verbs)
  mpix_add_verbs_group(guest.hazards hazards verbs)
  mpix_add_verbs_group(guest.behaviour-ud ud verbs)
  mpix_add_verbs_group(guest.behaviour-rc rc verbs)
  mpix_add_verbs_group(guest.behaviour-auto-two-devices auto verbs --devices 2)
  if(MPIX_BUILD_EXAMPLES)
    mpix_add_verbs_group(two-guests solver verbs --guests 2 --cpus 1)
    mpix_add_verbs_group(two-guests-failover failover verbs --guests 2 --cpus 1 --devices 2)
    mpix_add_verbs_group(two-guests-lossy solver verbs --guests 2 --cpus 1 --loss 1)
  endif()
endif()
