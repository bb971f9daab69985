# The library: one static archive for each layer, which unit tests link too, and the shared
# object that exports the entry points.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(VERBS REQUIRED IMPORTED_TARGET libibverbs)
# A process loads one copy of a library. If the base brings its own, as conda's does, that is the
# one, and its other parts work with no other.
function(mpix_prefer_copy_of_base target file)
  if(EXISTS ${mpix_base_library_dir}/${file})
    set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES ${mpix_base_library_dir}/${file})
  endif()
endfunction()
mpix_prefer_copy_of_base(PkgConfig::HWLOC libhwloc.so.15)
mpix_prefer_copy_of_base(PkgConfig::VERBS libibverbs.so.1)

function(mpix_add_layer target type folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${target} ${type} ${sources})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -ftls-model=initial-exec -fno-plt)
endfunction()

mpix_add_layer(mpix_threads STATIC threads)
target_include_directories(mpix_threads PUBLIC ${PROJECT_SOURCE_DIR} ${MPIX_GENERATED_DIR})
target_link_libraries(mpix_threads PUBLIC Threads::Threads PkgConfig::HWLOC)

mpix_add_layer(mpix_net STATIC net)
target_sources(mpix_net PRIVATE ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_include_directories(mpix_net SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(mpix_net PUBLIC mpix_threads mpix_base PkgConfig::VERBS ${CMAKE_DL_LIBS})

# libfabric is loaded at run time, and only by a job that needs it. The build takes its headers.
find_path(MPIX_FABRIC_INCLUDE_DIR rdma/fabric.h HINTS ${MPIX_BASE_INCLUDE_DIR})
include(CMakeDependentOption)
cmake_dependent_option(MPIX_WITH_OFI "Build the libfabric transport" ON MPIX_FABRIC_INCLUDE_DIR OFF)
message(STATUS "The libfabric transport: ${MPIX_WITH_OFI}")
file(GLOB mpix_unbuilt ${PROJECT_SOURCE_DIR}/net/ofi/*.cpp)
if(MPIX_WITH_OFI)
  target_include_directories(mpix_net SYSTEM PUBLIC ${MPIX_FABRIC_INCLUDE_DIR})
  list(FILTER mpix_unbuilt INCLUDE REGEX "/absent.cpp$")
else()
  list(FILTER mpix_unbuilt EXCLUDE REGEX "/absent.cpp$")
endif()
set_source_files_properties(${mpix_unbuilt} PROPERTIES HEADER_FILE_ONLY ON)

mpix_add_layer(mpix_core STATIC core)
target_link_libraries(mpix_core PUBLIC mpix_net)
# The simulation in tests/scale replaces this file when it links, so it must be an object of its own.
set_source_files_properties(core/collectives/wire.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

mpix_add_layer(mpix_endpoints SHARED mpix/entry)
add_library(MPIX::endpoints ALIAS mpix_endpoints)
target_include_directories(mpix_endpoints PUBLIC
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/mpix/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(mpix_endpoints PUBLIC mpix_base PRIVATE mpix_core)
# Parsing the standard headers would be most of the time that a file takes to compile.
target_precompile_headers(mpix_net PRIVATE <algorithm> <array> <atomic> <chrono> <coroutine> <deque>
                          <functional> <list> <map> <memory> <mutex> <numeric> <optional> <span>
                          <stdexcept> <string> <thread> <unordered_map> <vector>)
target_precompile_headers(mpix_core REUSE_FROM mpix_net)
target_precompile_headers(mpix_endpoints REUSE_FROM mpix_net)
set(mpix_exports ${PROJECT_SOURCE_DIR}/mpix/entry/exports.map)
target_link_options(mpix_endpoints PRIVATE LINKER:--version-script=${mpix_exports})
set_target_properties(mpix_endpoints PROPERTIES EXPORT_NAME endpoints LINK_DEPENDS ${mpix_exports}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The first definition of MPI_Send that the loader meets wins. So whatever links this target, even
# by way of another library, names the layer itself, ahead of that library and of its MPI, and
# keeps it under --as-needed.
set_target_properties(mpix_endpoints PROPERTIES INTERFACE_LINK_LIBRARIES_DIRECT
                      "-Wl,--push-state,--no-as-needed,$<TARGET_FILE:MPIX::endpoints>,--pop-state")
