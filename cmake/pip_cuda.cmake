# Under pip, this builds the CUDA plug-in and installs it beside the package's library.

set(COVEY_CUDA auto CACHE STRING "on, off, or auto: with the system's toolkit, or in a manylinux wheel")
if(NOT COVEY_CUDA)
  return()
endif()
if(COVEY_CUDA STREQUAL auto AND NOT COVEY_MANYLINUX)
  execute_process(COMMAND bash ${setup} nvcc RESULT_VARIABLE lacks_toolkit OUTPUT_QUIET)
  if(lacks_toolkit)
    return()
  endif()
endif()

set(toolkit_deps ${deps})
if(COVEY_MANYLINUX)
  set(toolkit_deps manylinux)
endif()
set(toolkit ${PROJECT_BINARY_DIR}/.cuda)
set(plugin ${PROJECT_BINARY_DIR}/libcovey_cuda.so)
# Where NVIDIA's packages on PyPI have cuBLAS 13, cuBLAS 12 and NCCL.
set(search [[$ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../../nvidia/cublas/lib:$ORIGIN/../../nvidia/nccl/lib]])
execute_process(COMMAND ${CMAKE_COMMAND} -E env CMAKE=${CMAKE_COMMAND}
  bash ${PROJECT_SOURCE_DIR}/scripts/cuda.sh ${toolkit_deps} ${PROJECT_BINARY_DIR} ${toolkit}
  -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_BUILD_RPATH=${search}
  -DCMAKE_CUDA_FLAGS=-Xcompiler=-ffile-prefix-map=${toolkit}/=,-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
  COMMAND_ERROR_IS_FATAL ANY)

# conda-forge's toolkit will be gone, and anyone might make its folder again.
if(EXISTS ${toolkit})
  execute_process(COMMAND ${toolkit}/bin/patchelf --set-rpath ${search} ${plugin}
    COMMAND_ERROR_IS_FATAL ANY)
endif()
install(PROGRAMS ${plugin} DESTINATION lib)
