# Installs the library with its headers, pkg-config file and CMake package. Both of those find the
# prefix from their own place, so that it can be moved; the base is named by its full path.
include(CMakePackageConfigHelpers)
set(mpix_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/MPIXEndpoints)

install(TARGETS mpix_endpoints mpix_base EXPORT MPIXEndpointsTargets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/mpix/include/ TYPE INCLUDE)
install(EXPORT MPIXEndpointsTargets NAMESPACE MPIX:: DESTINATION ${mpix_package_dir})
configure_package_config_file(cmake/MPIXEndpointsConfig.cmake.in MPIXEndpointsConfig.cmake
                              INSTALL_DESTINATION ${mpix_package_dir})
write_basic_package_version_file(MPIXEndpointsConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/MPIXEndpointsConfig.cmake
              ${PROJECT_BINARY_DIR}/MPIXEndpointsConfigVersion.cmake
        DESTINATION ${mpix_package_dir})

file(RELATIVE_PATH mpix_headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/mpix-endpoints.pc.in mpix-endpoints.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mpix-endpoints.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_PACKAGE_NAME mpix-endpoints)
  set(CPACK_PACKAGE_CONTACT "MPIX Endpoints project")
  string(CONCAT CPACK_PACKAGE_DESCRIPTION "The library, headers and programs of a layer over MPICH\n"
         "in which each thread can have a rank of its own.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "mpich, libmpich-dev")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ibverbs-providers, libfabric1")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
