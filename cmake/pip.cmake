# Under pip nothing has been set up, so this fetches the libraries into pip's own build folder.
# It comes before project(), because a manylinux wheel has a compiler of its own.

set(COVEY_DEPS "" CACHE STRING "conda or system; by default conda, if it is at hand")
option(COVEY_MANYLINUX "Compile with conda-forge's GCC, against glibc 2.28" OFF)

set(setup ${CMAKE_CURRENT_SOURCE_DIR}/scripts/setup.sh)
set(deps ${COVEY_DEPS})
if(NOT deps)
  execute_process(COMMAND bash ${setup} choose OUTPUT_VARIABLE deps OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT deps MATCHES "^(conda|system)$")
  message(FATAL_ERROR "COVEY_DEPS is \"${deps}\"; use conda or system")
endif()

set(wanted "")
if(NOT MPI_HOME AND (COVEY_MPI OR NOT DEFINED COVEY_MPI))
  list(APPEND wanted mpi)
endif()
if(COVEY_MANYLINUX)
  list(APPEND wanted manylinux)
endif()
execute_process(COMMAND bash ${setup} pip ${deps} ${CMAKE_BINARY_DIR} ${Python_EXECUTABLE} ${wanted}
  COMMAND_ERROR_IS_FATAL ANY)

set(COVEY_PYPI_XGBOOST ${CMAKE_BINARY_DIR}/.xgboost)
if(deps STREQUAL conda)
  set(COVEY_CONDA ${CMAKE_BINARY_DIR}/.env)
endif()
if(COVEY_MANYLINUX)
  file(GLOB CMAKE_C_COMPILER ${COVEY_CONDA}/bin/*-conda-linux-gnu-gcc)
endif()
