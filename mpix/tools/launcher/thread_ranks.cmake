# mpix_use_thread_ranks(target...) does for executables what --thread-ranks does. Name the static
# and object libraries that they link too: those are part of each rank's copy.
function(mpix_use_thread_ranks)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE -fPIC -fno-semantic-interposition)
    # As a property, since a target may use only one of target_link_libraries' two signatures.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES MPIX::endpoints)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL EXECUTABLE)
      set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES MPIX::thread_ranks)
    endif()
    # CMake lets only a target's own directory add a step to it.
    get_target_property(directory ${target} SOURCE_DIR)
    if(type MATCHES "EXECUTABLE|SHARED|MODULE" AND directory STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      add_custom_command(TARGET ${target} POST_BUILD VERBATIM COMMAND
                         ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/localize-variables $<TARGET_FILE:${target}>)
    endif()
  endforeach()
endfunction()
