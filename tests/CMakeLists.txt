# Each folder with a CMakeLists.txt of its own is a part of the suite.
find_package(GTest REQUIRED)
# The standard ABI's constants are enumerators, which tests mix freely with other numbers.
if(MPIX_BASE_STANDARD_ABI)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Wno-extra>
                      $<$<COMPILE_LANGUAGE:C,CXX>:-Wno-enum-compare>)
endif()
add_subdirectory(harness)
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER parts EXCLUDE REGEX "/harness/CMakeLists.txt$")
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
