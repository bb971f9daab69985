# Finds the base MPI library through its compiler wrapper. Defines the target mpix_base, and
# MPIX_BASE_INCLUDE_DIR, MPIX_BASE_DEFINITIONS, MPIX_BASE_LIBRARY, MPIX_BASE_LINK_FLAGS,
# MPIX_BASE_PROTOTYPES, MPIX_BASE_VERSION, MPIX_BASE_STANDARD_ABI, MPIX_MPICC and MPIX_MPIEXEC.
# FindMPI is not used: it takes whichever MPI the system prefers, and shares its cache entries with
# an enclosing project.
set(MPIX_BASE_PREFIX "" CACHE PATH "Where the MPICH to build on is installed; empty: search PATH")
string(CONCAT mpix_base_advice "Install MPICH 3.4 or later (Debian: mpich libmpich-dev), and if it "
       "is not first on PATH, configure with -DMPIX_BASE_PREFIX=DIRECTORY. For an MPI with the "
       "standard ABI, configure with -DMPI_C_COMPILER=DIRECTORY/bin/mpicc_abi.")

# Nothing is cached, so that a change of MPIX_BASE_PREFIX takes effect.
if(MPIX_BASE_PREFIX)
  find_program(MPIX_MPICC NAMES mpicc.mpich mpicc PATHS ${MPIX_BASE_PREFIX}/bin
               NO_DEFAULT_PATH NO_CACHE)
elseif(MPI_C_COMPILER)
  find_program(MPIX_MPICC NAMES ${MPI_C_COMPILER} NO_CACHE)
else()
  find_program(MPIX_MPICC NAMES mpicc.mpich mpicc NAMES_PER_DIR
               HINTS ${MPI_HOME} ENV MPI_HOME PATH_SUFFIXES bin NO_CACHE)
endif()
if(NOT MPIX_MPICC)
  message(FATAL_ERROR "No mpicc was found. ${mpix_base_advice}")
endif()

# Sets `result` to what follows `flag` in each argument of the wrapper's command line.
function(mpix_wrapper_values flag result)
  execute_process(COMMAND ${MPIX_MPICC} -show OUTPUT_VARIABLE command ERROR_QUIET)
  separate_arguments(values UNIX_COMMAND "${command}")
  list(FILTER values INCLUDE REGEX "^${flag}")
  list(TRANSFORM values REPLACE "^${flag}" "")
  set(${result} ${values} PARENT_SCOPE)
endfunction()
mpix_wrapper_values(-I mpix_base_include_dirs)
mpix_wrapper_values(-L mpix_base_library_dirs)
mpix_wrapper_values(-l mpix_base_libraries)
list(FILTER mpix_base_libraries INCLUDE REGEX "^mpi")
# MPICH's mpi.h gives the standard ABI under a definition that its wrapper passes.
mpix_wrapper_values(-DMPI MPIX_BASE_DEFINITIONS)
list(TRANSFORM MPIX_BASE_DEFINITIONS PREPEND -DMPI)
list(APPEND MPIX_BASE_DEFINITIONS -DMPICH_SKIP_MPICXX)
list(JOIN MPIX_BASE_DEFINITIONS " " mpix_base_definitions)

find_path(MPIX_BASE_INCLUDE_DIR mpi.h HINTS ${mpix_base_include_dirs} NO_CACHE)
if(NOT MPIX_BASE_INCLUDE_DIR)
  message(FATAL_ERROR "${MPIX_MPICC} does not lead to an mpi.h. ${mpix_base_advice}")
endif()
string(REGEX REPLACE "/$" "" MPIX_BASE_INCLUDE_DIR ${MPIX_BASE_INCLUDE_DIR})

# The compiler is asked, since it may itself be another MPI's wrapper.
set(mpix_preprocess_base ${CMAKE_C_COMPILER} -isystem ${MPIX_BASE_INCLUDE_DIR}
    ${MPIX_BASE_DEFINITIONS} -include mpi.h -E -P -x c /dev/null)
execute_process(COMMAND ${mpix_preprocess_base} -dM OUTPUT_VARIABLE mpix_base_macros ERROR_QUIET)
set(MPIX_BASE_VERSION "")
foreach(part VERSION SUBVERSION)
  if(mpix_base_macros MATCHES "#define MPI_${part} ([0-9]+)")
    list(APPEND MPIX_BASE_VERSION ${CMAKE_MATCH_1})
  endif()
endforeach()
list(JOIN MPIX_BASE_VERSION . MPIX_BASE_VERSION)
set(MPIX_BASE_STANDARD_ABI FALSE)
if(mpix_base_macros MATCHES "#define MPICH_VERSION " AND MPIX_BASE_VERSION VERSION_GREATER_EQUAL 3.1)
  set(mpix_base_abi "MPICH's ABI")
elseif(mpix_base_macros MATCHES "#define MPI_ABI_VERSION 1\n")
  set(mpix_base_abi "the standard ABI")
  set(MPIX_BASE_STANDARD_ABI TRUE)
elseif(mpix_base_macros MATCHES "#define OPEN_MPI ")
  message(FATAL_ERROR "This is Open MPI (${MPIX_MPICC}, compiling with ${CMAKE_C_COMPILER}), but "
          "MPIX Endpoints needs MPICH's ABI or the standard one. ${mpix_base_advice}")
else()
  message(FATAL_ERROR "${MPIX_BASE_INCLUDE_DIR}/mpi.h has neither MPICH's ABI with MPI 3.1 or "
          "later, nor the standard ABI. ${mpix_base_advice}")
endif()

find_library(MPIX_BASE_LIBRARY NAMES ${mpix_base_libraries} HINTS ${mpix_base_library_dirs}
             NO_CACHE REQUIRED)
get_filename_component(mpix_base_programs ${MPIX_MPICC} DIRECTORY)
find_program(MPIX_MPIEXEC NAMES mpiexec.mpich mpiexec.hydra mpiexec NAMES_PER_DIR
             HINTS ${mpix_base_programs} NO_CACHE REQUIRED)
message(STATUS "Base MPI: ${MPIX_BASE_LIBRARY} (MPI ${MPIX_BASE_VERSION}, ${mpix_base_abi})")

# A call gets an entry point only if the base has it: see mpix/entry/entry.hpp.
set(MPIX_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
set(MPIX_BASE_PROTOTYPES ${MPIX_GENERATED_DIR}/prototypes.txt)
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/list-base-calls ${MPIX_GENERATED_DIR}
                        ${MPIX_BASE_LIBRARY} ${mpix_preprocess_base} COMMAND_ERROR_IS_FATAL ANY)

# The layer reaches the base by dlsym alone, so --as-needed would drop it.
set(MPIX_BASE_LINK_FLAGS "-Wl,--push-state,--no-as-needed,${MPIX_BASE_LIBRARY},--pop-state")
get_filename_component(mpix_base_library_dir ${MPIX_BASE_LIBRARY} DIRECTORY)
if(NOT mpix_base_library_dir IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  string(APPEND MPIX_BASE_LINK_FLAGS ",-rpath,${mpix_base_library_dir}")
  # Installing rewrites the search path, and must keep the base's copies of hwloc and libibverbs in it.
  list(APPEND CMAKE_INSTALL_RPATH ${mpix_base_library_dir})
endif()

add_library(mpix_base INTERFACE)
set_target_properties(mpix_base PROPERTIES EXPORT_NAME base)
target_include_directories(mpix_base SYSTEM INTERFACE ${MPIX_BASE_INCLUDE_DIR})
target_compile_definitions(mpix_base INTERFACE ${MPIX_BASE_DEFINITIONS})
target_link_libraries(mpix_base INTERFACE ${MPIX_BASE_LINK_FLAGS})

configure_file(${CMAKE_CURRENT_LIST_DIR}/mpiexec-local.in ${PROJECT_BINARY_DIR}/mpiexec-local @ONLY)
