# The Python package's library, which has the library's objects and python/native. In the build
# folder, python/covey is the package, made of links; scikit-build-core installs it into a wheel.

file(GLOB python_sources CONFIGURE_DEPENDS python/native/*.c)
add_library(covey_python MODULE ${python_sources})
target_link_libraries(covey_python PRIVATE covey_objects)
target_link_options(covey_python PRIVATE LINKER:-z,nodelete)

if(SKBUILD)
  install(TARGETS covey_command RUNTIME DESTINATION bin)
  install(TARGETS covey_python covey_dnnl LIBRARY DESTINATION lib)
  if(TARGET covey_mpi)
    install(TARGETS covey_mpi LIBRARY DESTINATION lib)
  endif()
  set(COVEY_INSTALLED bin/covey lib/libcovey_python.so lib/libcovey_dnnl.so)
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/covey)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS python/covey/*)
list(FILTER entries EXCLUDE REGEX "/__pycache__$")
foreach(entry ${entries})
  get_filename_component(name ${entry} NAME)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
file(MAKE_DIRECTORY ${package}/bin ${package}/lib)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/covey ${package}/bin/covey SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/libcovey_python.so ${package}/lib/libcovey_python.so SYMBOLIC)
