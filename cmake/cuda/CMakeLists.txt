# The CUDA plug-in. It is a project of its own, so that it builds wherever the toolkit is, without
# Covey's other dependencies, and so that nothing else needs the toolkit.
cmake_minimum_required(VERSION 3.20)
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "Machine code for these, and PTX for the last")
project(CoveyCuda LANGUAGES CXX CUDA)

option(COVEY_WERROR "Treat warnings as errors" OFF)
get_filename_component(root ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)
find_package(CUDAToolkit REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/*.cu)
add_library(covey_cuda MODULE ${sources})
target_include_directories(covey_cuda PRIVATE ${root}/include ${root}/src)
target_link_libraries(covey_cuda PRIVATE ${CMAKE_DL_LIBS})
target_link_options(covey_cuda PRIVATE LINKER:--exclude-libs,ALL)
# Without fused multiply-adds, a kernel's sums have the bits that the CPU's have.
target_compile_options(covey_cuda PRIVATE -O3 --fmad=false -Xcompiler=-Wall,-Wextra
  $<$<BOOL:${COVEY_WERROR}>:--Werror=all-warnings -Xcompiler=-Werror>)
# cuBLAS and NCCL are loaded when first needed, and looked for in the toolkit too.
set_target_properties(covey_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden)
set_property(TARGET covey_cuda APPEND PROPERTY BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR})
