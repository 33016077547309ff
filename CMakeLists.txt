cmake_minimum_required(VERSION 3.20)
if(SKBUILD)
  include(cmake/pip.cmake)
endif()
project(Covey VERSION 0.1.0 DESCRIPTION "Elastic distributed training" LANGUAGES C)

option(COVEY_MPI "Build the MPI backend if MPI is found" ON)
option(COVEY_METIS "Offer METIS partitioning if METIS is found" ON)
option(COVEY_TESTS "Build the tests, examples and benchmarks" OFF)
option(COVEY_WERROR "Treat warnings as errors" OFF)
option(COVEY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(COVEY_SANITIZE_THREADS "Build with ThreadSanitizer, and list only the threaded tests" OFF)
option(COVEY_FUZZ "With COVEY_SANITIZE and clang: build the fuzz targets" OFF)
set(COVEY_CONDA "${COVEY_CONDA}" CACHE PATH "A conda environment whose libraries are used and installed too")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O3 -g")
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
  add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
endif()
include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# Fused multiply-adds would make a kernel's bits depend on the variant chosen at run time.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wshadow
  -Wconversion -Wno-sign-conversion -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes
  -Wno-missing-field-initializers $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
  $<$<BOOL:${COVEY_WERROR}>:-Werror>)
if(COVEY_SANITIZE_THREADS)
  add_compile_options(-O1 -g1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(COVEY_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # The sanitizers would bring the system's libstdc++, which may be too old for the plug-ins.
  find_library(cxx_LIBRARY libstdc++.so.6 REQUIRED)
  add_link_options(-fsanitize=address,undefined LINKER:--no-as-needed)
  link_libraries(${cxx_LIBRARY})
endif()
if(COVEY_FUZZ)
  # Only clang minds the end of an empty vector, which is NULL + 0.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
add_compile_definitions(_GNU_SOURCE COVEY_VERSION="${PROJECT_VERSION}" COVEY_BIN_TO_LIB="${bin_to_lib}"
  COVEY_HAVE_ULFM=$<BOOL:${COVEY_HAVE_ULFM}> COVEY_HAVE_METIS=$<BOOL:${COVEY_HAVE_METIS}>
  COVEY_XGBOOST_PATH="${COVEY_XGBOOST_PATH}")

# The command and the tests link the library's objects, and so can reach its private functions.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(nn/.*|train/.*|group/mpi_backend|ingest/duckdb_plugin)\\.c$")
add_library(covey_objects OBJECT ${core_sources})
target_include_directories(covey_objects PUBLIC include src)
target_link_libraries(covey_objects PUBLIC ${COVEY_LIBRARIES})

add_library(covey SHARED)
add_library(Covey::covey ALIAS covey)
target_link_libraries(covey PRIVATE $<BUILD_INTERFACE:covey_objects>)
target_include_directories(covey INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(covey PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# The library registers an exit handler, so it must stay loaded.
target_link_options(covey PRIVATE LINKER:-z,nodelete)

file(GLOB_RECURSE train_sources CONFIGURE_DEPENDS src/nn/*.c src/train/*.c)
list(FILTER train_sources EXCLUDE REGEX "/dnnl_plugin\\.c$")
add_library(covey_static STATIC ${train_sources})
target_link_libraries(covey_static PUBLIC covey_objects)

add_library(covey_dnnl MODULE src/nn/cpu/dnnl_plugin.c)
target_include_directories(covey_dnnl PRIVATE include src)
target_link_libraries(covey_dnnl PRIVATE Covey::dnnl Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(covey_static covey_dnnl)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(covey_command ${cli_sources})
set_target_properties(covey_command PROPERTIES OUTPUT_NAME covey)
target_include_directories(covey_command PRIVATE cli)
target_link_libraries(covey_command PRIVATE covey_static)
target_compile_definitions(covey_command PRIVATE COVEY_MPIRUN="${COVEY_MPIRUN}"
  COVEY_OPEN_MPI=${COVEY_OPEN_MPI})

if(duckdb_LIBRARY)
  add_library(covey_duckdb MODULE src/ingest/duckdb_plugin.c)
  target_include_directories(covey_duckdb PRIVATE src)
  target_link_libraries(covey_duckdb PRIVATE ${duckdb_LIBRARY})
  add_dependencies(covey_static covey_duckdb)
endif()

if(COVEY_MPIRUN)
  add_library(covey_mpi MODULE src/group/mpi_backend.c)
  target_include_directories(covey_mpi PRIVATE include src)
  target_link_libraries(covey_mpi PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
  set_target_properties(covey_mpi PROPERTIES INSTALL_RPATH "${COVEY_MPI_RPATH}")
  add_dependencies(covey_command covey_mpi)
endif()

include(cmake/python.cmake)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
include(cmake/bundle.cmake)

if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
