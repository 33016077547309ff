include(CMakePackageConfigHelpers)

install(TARGETS covey EXPORT CoveyTargets)
install(TARGETS covey_command)
install(TARGETS covey_dnnl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TARGET covey_mpi)
  install(TARGETS covey_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
# It is a project of its own, which `make cuda` may have built.
install(PROGRAMS ${PROJECT_BINARY_DIR}/libcovey_cuda.so DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
set(COVEY_INSTALLED ${CMAKE_INSTALL_BINDIR}/covey ${CMAKE_INSTALL_LIBDIR}/libcovey.so.${PROJECT_VERSION}
  ${CMAKE_INSTALL_LIBDIR}/libcovey_dnnl.so)
install(DIRECTORY include/covey TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Covey)
install(EXPORT CoveyTargets NAMESPACE Covey:: FILE CoveyConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(CoveyConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/CoveyConfigVersion.cmake DESTINATION ${package_folder})

# Paths relative to the file itself keep an installation movable.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/covey.pc.in covey.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/covey.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
