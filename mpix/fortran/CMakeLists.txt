# The Fortran modules and mpix-fort. Their code is a library of its own, so that libmpix_endpoints
# needs no Fortran run-time. It is shared, so that a preloaded profiler can still wrap its bindings.

# The constants take their values from the C header.
set(header ${PROJECT_SOURCE_DIR}/mpix/include/mpix/endpoints.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} definitions REGEX "^#define MPIX_")
foreach(definition ${definitions})
  if(definition MATCHES "^#define ([A-Z_]+) (.*[)])?([0-9][0-9a-fx]*)[)]?$")
    math(EXPR C_${CMAKE_MATCH_1} ${CMAKE_MATCH_3})
  endif()
endforeach()
configure_file(mpix_endpoints_c.f90.in mpix_endpoints_c.f90 @ONLY)

set(modules mpix-fortran)  # a folder beside the library
add_library(mpix_endpoints_fortran SHARED ${CMAKE_CURRENT_BINARY_DIR}/mpix_endpoints_c.f90
            mpix_endpoints.F90 c_calls.f90 short_bindings.f90)
if(MPIX_HAS_F08)
  target_sources(mpix_endpoints_fortran PRIVATE mpix_endpoints_f08.F90 short_bindings_f08.f90)
endif()
add_library(MPIX::endpoints_fortran ALIAS mpix_endpoints_fortran)
set_target_properties(mpix_endpoints_fortran PROPERTIES EXPORT_NAME endpoints_fortran
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/${modules})
target_include_directories(mpix_endpoints_fortran INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/${modules}>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_LIBDIR}/${modules}>)
target_compile_options(mpix_endpoints_fortran PUBLIC
                       "$<$<COMPILE_LANGUAGE:Fortran>:${MPIX_BASE_FORTRAN_FLAGS}>")
target_compile_options(mpix_endpoints_fortran PRIVATE
                       "$<$<Fortran_COMPILER_ID:GNU>:-fno-plt;-fno-semantic-interposition>")
mpix_fortran_compiles(has_threadcomm "use mpi, only: MPIX_Threadcomm_init" ${MPIX_BASE_FORTRAN_FLAGS})
if(has_threadcomm)
  target_compile_definitions(mpix_endpoints_fortran PRIVATE BASE_HAS_THREADCOMM)
endif()
target_link_libraries(mpix_endpoints_fortran PUBLIC ${MPIX_BASE_FORTRAN_LIBRARY} mpix_endpoints)
install(TARGETS mpix_endpoints_fortran EXPORT MPIXEndpointsTargets)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${modules} TYPE LIB)

get_directory_property(program_flags DIRECTORY ../tools/launcher DEFINITION program_flags)
string(JOIN " " language_flags "\"-I$libraries/${modules}\"" ${MPIX_BASE_FORTRAN_FLAGS})
# Only a library in this form does CMake pass on when it links Fortran with another compiler.
string(REGEX REPLACE "^(.*)/lib([^/.]+)[^/]*$" "-L\\1;-l\\2" bindings ${MPIX_BASE_FORTRAN_LIBRARY})
mpix_add_wrapper(mpix-fort ${CMAKE_Fortran_COMPILER} MPICH_FC -lmpix_endpoints_fortran ${bindings})
