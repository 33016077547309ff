# Finds the libraries. Sets COVEY_LIBRARIES, COVEY_MPIRUN (empty without MPI), COVEY_OPEN_MPI (its
# major version, or 0 for another MPI), COVEY_MPI_IS_CONDAS, COVEY_MPI_RPATH, COVEY_HAVE_ULFM,
# COVEY_HAVE_METIS and COVEY_XGBOOST_PATH.

if(COVEY_CONDA)
  list(PREPEND CMAKE_PREFIX_PATH ${COVEY_CONDA})
  if(NOT MPI_HOME)
    set(MPI_HOME ${COVEY_CONDA})
  endif()
endif()
# conda's mpicc would call conda's compiler, which need not be installed.
if(NOT DEFINED ENV{OMPI_CC})
  set(ENV{OMPI_CC} ${CMAKE_C_COMPILER})
endif()

# CMake does not fold a line that begins with a space.
function(covey_lacks what)
  message(FATAL_ERROR "Covey needs ${what}. Put micromamba, mamba or conda on PATH, or on Debian and "
    "Ubuntu run:\n  sudo apt-get install gcc libdnnl-dev libjansson-dev libxxhash-dev zlib1g-dev libzstd-dev "
    "libopenmpi-dev openmpi-bin libmetis-dev")
endfunction()

function(covey_find name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(Covey::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(Covey::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  elseif(NOT "OPTIONAL" IN_LIST ARGN)
    covey_lacks("${header} and its library (${package})")
  endif()
endfunction()

find_package(Threads REQUIRED)
covey_find(jansson jansson.h libjansson-dev)
covey_find(xxhash xxhash.h libxxhash-dev)
covey_find(z zlib.h zlib1g-dev)
covey_find(zstd zstd.h libzstd-dev)
covey_find(dnnl dnnl.h libdnnl-dev)
set(COVEY_LIBRARIES Covey::jansson Covey::xxhash Covey::z Covey::zstd Threads::Threads m ${CMAKE_DL_LIBS})

# The C library has iconv, but where GNU libiconv is installed its header comes first.
covey_find(iconv iconv.h libc6-dev OPTIONAL)
if(TARGET Covey::iconv)
  list(APPEND COVEY_LIBRARIES Covey::iconv)
endif()

if(COVEY_METIS)
  covey_find(metis metis.h libmetis-dev OPTIONAL)
endif()
if(TARGET Covey::metis)
  set(COVEY_HAVE_METIS ON)
  list(APPEND COVEY_LIBRARIES Covey::metis)
endif()

# Debian has none, and without it Covey does all but read and write Parquet.
find_library(duckdb_LIBRARY duckdb)

# It is loaded at run time, so this is only one of the places to look.
set(COVEY_XGBOOST_PATH "")
if(SKBUILD)
  find_library(xgboost_LIBRARY xgboost PATHS ${COVEY_PYPI_XGBOOST}/xgboost/lib NO_DEFAULT_PATH)
else()
  set(COVEY_PYPI_XGBOOST ${PROJECT_SOURCE_DIR}/.xgboost)
  find_library(xgboost_LIBRARY xgboost HINTS ${COVEY_CONDA}/lib ${COVEY_PYPI_XGBOOST}/xgboost/lib)
endif()
if(xgboost_LIBRARY AND NOT SKBUILD)
  set(COVEY_XGBOOST_PATH ${xgboost_LIBRARY})
endif()

set(COVEY_MPIRUN "")
set(COVEY_OPEN_MPI 0)
# FindMPI takes MPI_HOME as a mere hint, and would go on to another MPI.
if(COVEY_MPI AND MPI_HOME)
  find_program(MPI_C_COMPILER mpicc PATHS ${MPI_HOME}/bin NO_DEFAULT_PATH)
  find_program(MPIEXEC_EXECUTABLE mpiexec PATHS ${MPI_HOME}/bin NO_DEFAULT_PATH)
  if(NOT MPI_C_COMPILER OR NOT MPIEXEC_EXECUTABLE)
    message(FATAL_ERROR "${MPI_HOME}/bin lacks mpicc or mpiexec; set MPI_HOME to the folder of an MPI")
  endif()
  find_package(MPI REQUIRED COMPONENTS C)
  string(COMPARE EQUAL "${MPI_HOME}" "${COVEY_CONDA}" COVEY_MPI_IS_CONDAS)
elseif(COVEY_MPI)
  find_package(MPI COMPONENTS C)
endif()
# pip shows nothing of a build that succeeds, so nobody would learn that MPI is missing.
if(SKBUILD AND COVEY_MPI AND NOT (MPI_C_FOUND AND MPIEXEC_EXECUTABLE))
  covey_lacks("MPI (libopenmpi-dev)")
endif()
if(MPI_C_FOUND AND MPIEXEC_EXECUTABLE)
  set(COVEY_MPIRUN ${MPIEXEC_EXECUTABLE})
  find_file(COVEY_MPI_HEADER mpi.h HINTS ${MPI_C_INCLUDE_DIRS})
  file(STRINGS ${COVEY_MPI_HEADER} version_line REGEX "^#define OMPI_MAJOR_VERSION")
  if(version_line MATCHES "([0-9]+)$")
    set(COVEY_OPEN_MPI ${CMAKE_MATCH_1})
  endif()
  # On Debian, plain mpiexec moves to whichever MPI is installed next.
  if(COVEY_OPEN_MPI AND EXISTS ${COVEY_MPIRUN}.openmpi)
    set(COVEY_MPIRUN ${COVEY_MPIRUN}.openmpi)
  endif()
  if(COVEY_OPEN_MPI GREATER_EQUAL 5)
    include(CheckSymbolExists)
    set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
    check_symbol_exists(MPIX_Comm_shrink "mpi.h;mpi-ext.h" COVEY_HAVE_ULFM)
    unset(CMAKE_REQUIRED_LIBRARIES)
  endif()
endif()

# An installation finds the very libraries that it was built with.
function(covey_rpath result)
  set(folders ${CMAKE_INSTALL_RPATH})
  foreach(library ${ARGN})
    get_filename_component(folder ${library} DIRECTORY)
    if(folder AND NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES AND NOT folder IN_LIST folders)
      list(APPEND folders ${folder})
    endif()
  endforeach()
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

covey_rpath(COVEY_MPI_RPATH ${MPI_C_LIBRARIES})
covey_rpath(CMAKE_INSTALL_RPATH ${jansson_LIBRARY} ${z_LIBRARY} ${dnnl_LIBRARY} ${iconv_LIBRARY}
  ${metis_LIBRARY} ${zstd_LIBRARY} ${duckdb_LIBRARY})

if(COVEY_HAVE_ULFM)
  message(STATUS "Covey: workers start with ${COVEY_MPIRUN}, and recover in place or by restart")
elseif(COVEY_MPIRUN)
  message(STATUS "Covey: workers start with ${COVEY_MPIRUN}, and recover by restart")
else()
  message(STATUS "Covey: without MPI, a run has one worker")
endif()
