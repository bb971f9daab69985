# The programs.
add_subdirectory(launcher)
add_subdirectory(bench)
add_subdirectory(info)
add_subdirectory(verbs_check)
