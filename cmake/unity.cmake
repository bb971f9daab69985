# -DMPIX_UNITY_BUILD=ON compiles each target's C++ files in groups, which saves reading the same
# headers and instantiating the same templates again. It suits a build that is made once.
option(MPIX_UNITY_BUILD "Compile groups of files as one" OFF)

function(mpix_group_sources target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()
  get_target_property(folder ${target} SOURCE_DIR)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  execute_process(COMMAND printf "%s\n" ${sources} COMMAND ${PROJECT_SOURCE_DIR}/cmake/group-sources
                  OUTPUT_VARIABLE lines COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" groups "${lines}")
  foreach(source group IN ZIP_LISTS sources groups)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set(launcher ${PROJECT_SOURCE_DIR}/cmake/compile-group ${CMAKE_CXX_COMPILER_LAUNCHER})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                        CXX_COMPILER_LAUNCHER "${launcher}")
  # GCC takes an included source file for a header.
  target_compile_options(${target} PRIVATE
                         $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# For all targets that have been defined in a folder and below it.
function(mpix_group_all_sources folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    mpix_group_sources(${target})
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner ${folders})
    mpix_group_all_sources(${inner})
  endforeach()
endfunction()
