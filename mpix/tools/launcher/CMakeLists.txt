# mpix-run, the library that it loads into each rank, the compiler wrappers, and the runtime that
# --thread-ranks links into a program.
# In the build tree they lie at the top, beside the library.

execute_process(COMMAND ${CMAKE_C_COMPILER} "-###" -x c /dev/null ERROR_VARIABLE link_command)
if(NOT link_command MATCHES "-dynamic-linker\"? \"?([^ \"]+)")
  message(FATAL_ERROR "${CMAKE_C_COMPILER} -### does not name the dynamic linker.")
endif()
add_library(mpix_rank_runtime STATIC runtime/program.c)
add_library(MPIX::rank_runtime ALIAS mpix_rank_runtime)
target_compile_definitions(mpix_rank_runtime PRIVATE MPIX_INTERPRETER="${CMAKE_MATCH_1}")
target_include_directories(mpix_rank_runtime PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(mpix_rank_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON
                      EXPORT_NAME rank_runtime ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# A shared object that binds to its own symbols, and is linked as an executable is: with start-up
# code, with a main that may lie in an archive, and with no symbol missing.
set(program_flags -shared -Wl,-Bsymbolic,-l:Scrt1.o,-u,main
    -Wl,--no-undefined,--no-allow-shlib-undefined -pthread -ldl)
add_library(mpix_thread_ranks INTERFACE)
add_library(MPIX::thread_ranks ALIAS mpix_thread_ranks)
set_target_properties(mpix_thread_ranks PROPERTIES EXPORT_NAME thread_ranks)
target_link_libraries(mpix_thread_ranks INTERFACE
                      "$<LINK_LIBRARY:WHOLE_ARCHIVE,MPIX::rank_runtime>" ${program_flags})
include(thread_ranks.cmake)

# It stands in front of a sanitizer's interceptors, and relies on tail calls. mpix-run looks for it
# beside the library.
file(GLOB sources CONFIGURE_DEPENDS libc/*.c)
add_library(mpix_rank MODULE ${sources})
target_include_directories(mpix_rank PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(mpix_rank PRIVATE _GNU_SOURCE)
target_compile_options(mpix_rank PRIVATE -O2 -fno-builtin -fno-lto -fno-sanitize=all -fexceptions
                       -U_FORTIFY_SOURCE)
target_link_options(mpix_rank PRIVATE -fno-sanitize=all LINKER:-Bsymbolic-functions,-z,now)
set_target_properties(mpix_rank PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                      $<TARGET_FILE_DIR:mpix_endpoints>)

set(list_unwrapped ${CMAKE_CURRENT_SOURCE_DIR}/list-unwrapped)
add_custom_command(OUTPUT unwrapped_calls.inc DEPENDS mpix_endpoints ${list_unwrapped}
                   COMMAND ${list_unwrapped} ${MPIX_BASE_PROTOTYPES} $<TARGET_FILE:mpix_endpoints>
                           unwrapped_calls.inc)
file(GLOB sources CONFIGURE_DEPENDS *.cpp loader/*.cpp)
add_executable(mpix-run ${sources} unwrapped_calls.inc)
add_executable(MPIX::run ALIAS mpix-run)
target_include_directories(mpix-run PRIVATE ${PROJECT_SOURCE_DIR} ${MPIX_GENERATED_DIR}
                           ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(mpix-run SYSTEM PRIVATE
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(mpix-run PRIVATE MPIX_MPIEXEC="${MPIX_MPIEXEC}"
                           MPIX_VERSION="${PROJECT_VERSION}"
                           MPIX_RANK_LIBC="$<TARGET_FILE_NAME:mpix_rank>")
# A rank's scope names mpix-run as a library. Without -fPIC it would hold its own copies of the C
# library's variables.
target_compile_options(mpix-run PRIVATE -fPIC)
target_link_options(mpix-run PRIVATE LINKER:-soname,mpix-run)
# A sanitizer's run-time may lie in the executable, with exports of its own.
if(NOT MPIX_SANITIZE)
  target_link_options(mpix-run PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
target_link_libraries(mpix-run PRIVATE MPIX::endpoints Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(mpix-run PROPERTIES EXPORT_NAME run ENABLE_EXPORTS ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(mpix-run mpix_rank mpix_rank_runtime)

install(TARGETS mpix-run mpix_rank_runtime mpix_thread_ranks EXPORT MPIXEndpointsTargets)
install(TARGETS mpix_rank DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES thread_ranks.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/MPIXEndpoints)
install(PROGRAMS localize-variables DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/MPIXEndpoints)

# mpix_add_wrapper(name compiler override [link-flag...]): the environment variable `override`
# names another compiler, and the flags go ahead of the base's. The caller's `language_flags`
# go to every step.
function(mpix_add_wrapper name compiler override)
  set(always ${mpix_base_definitions})
  if(MPIX_SANITIZE)
    string(APPEND always " -fsanitize=${MPIX_SANITIZE}")
  endif()
  string(JOIN " " base_flags ${ARGN} ${MPIX_BASE_LINK_FLAGS})
  list(JOIN program_flags " " program_flags)
  set(template ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/wrapper.in)

  set(libraries .)
  file(RELATIVE_PATH scripts ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(RELATIVE_PATH headers ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/mpix/include)
  configure_file(${template} ${PROJECT_BINARY_DIR}/${name} @ONLY)

  set(libraries ${mpix_library_from_programs})
  set(scripts ${libraries}/cmake/MPIXEndpoints)
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${template} ${CMAKE_CURRENT_BINARY_DIR}/${name} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/${name} TYPE BIN)
endfunction()

mpix_add_wrapper(mpix-cc ${CMAKE_C_COMPILER} MPICH_CC)
mpix_add_wrapper(mpix-c++ ${CMAKE_CXX_COMPILER} MPICH_CXX)
