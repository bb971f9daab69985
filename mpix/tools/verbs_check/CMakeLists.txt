# mpix-verbs-check is an ordinary user of the library, so it shows what a program would get.
add_executable(mpix-verbs-check main.cpp)
target_link_libraries(mpix-verbs-check PRIVATE MPIX::endpoints Threads::Threads)
add_dependencies(mpix-verbs-check mpix-info)
set_target_properties(mpix-verbs-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS mpix-verbs-check)
