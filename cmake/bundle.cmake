# An installation takes along whatever it needs of the checkout or of pip's build folder: conda's
# libraries and Open MPI, and XGBoost. They go into lib/covey, which is called the bundle.
# This comes after Covey's own files, which COVEY_INSTALLED lists, have been installed.

set(bundle ${CMAKE_INSTALL_LIBDIR}/covey)
# An earlier installation's Open MPI would be taken for this one's.
install(CODE "
  cmake_path(APPEND CMAKE_INSTALL_PREFIX [[${bundle}]] OUTPUT_VARIABLE bundle)
  file(REMOVE_RECURSE \"\$ENV{DESTDIR}\${bundle}\")")

if(TARGET covey_duckdb)
  install(TARGETS covey_duckdb LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  list(APPEND COVEY_INSTALLED ${CMAKE_INSTALL_LIBDIR}/libcovey_duckdb.so)
endif()

set(flags "")
cmake_path(IS_PREFIX COVEY_PYPI_XGBOOST "${xgboost_LIBRARY}" xgboost_is_from_pypi)
cmake_path(IS_PREFIX COVEY_CONDA "${xgboost_LIBRARY}" xgboost_is_from_conda)
if(xgboost_is_from_pypi)
  file(GLOB licence ${COVEY_PYPI_XGBOOST}/*.dist-info/licenses/*)
  install(PROGRAMS ${xgboost_LIBRARY} DESTINATION ${bundle}/xgboost/lib)
  install(DIRECTORY ${COVEY_PYPI_XGBOOST}/xgboost_cpu.libs DESTINATION ${bundle})
  install(FILES ${licence} DESTINATION ${bundle}/licenses/xgboost-cpu)
elseif(COVEY_CONDA AND xgboost_is_from_conda)
  string(APPEND flags " --xgboost [[${xgboost_LIBRARY}]]")
endif()

if(NOT COVEY_CONDA)
  return()
endif()

if(COVEY_MPI_IS_CONDAS)
  string(APPEND flags " --open-mpi")
  list(APPEND COVEY_INSTALLED ${CMAKE_INSTALL_LIBDIR}/libcovey_mpi.so)
endif()
find_program(Python_EXECUTABLE python3 REQUIRED)
install(CODE "
  set(files \"\")
  foreach(file IN ITEMS ${COVEY_INSTALLED})
    cmake_path(APPEND CMAKE_INSTALL_PREFIX \${file} OUTPUT_VARIABLE file)
    list(APPEND files \"\$ENV{DESTDIR}\${file}\")
  endforeach()
  message(STATUS \"Bundling the libraries: \$ENV{DESTDIR}\${bundle}\")
  execute_process(COMMAND [[${Python_EXECUTABLE}]] -B [[${PROJECT_SOURCE_DIR}/scripts/bundle/bundle.py]]
    --environment [[${COVEY_CONDA}]] --folder \"\$ENV{DESTDIR}\${bundle}\" --strip [[${CMAKE_STRIP}]]
    ${flags} \${files} COMMAND_ERROR_IS_FATAL ANY)")
