# Finds the libraries. Sets COVEY_LIBRARIES, COVEY_MPIRUN (empty without MPI), COVEY_OPEN_MPI (its
# major version, or 0 for another MPI), COVEY_HAVE_ULFM, COVEY_HAVE_METIS and COVEY_XGBOOST_PATH.

# pip finds what `make` has installed in the checkout.
if(SKBUILD AND EXISTS ${PROJECT_SOURCE_DIR}/.env/conda-meta)
  list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.env)
  set(MPI_HOME ${PROJECT_SOURCE_DIR}/.env)
endif()
# conda's mpicc would call conda's compiler, which need not be installed.
if(NOT DEFINED ENV{OMPI_CC})
  set(ENV{OMPI_CC} ${CMAKE_C_COMPILER})
endif()

function(covey_find name header package)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(Covey::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(Covey::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  elseif(NOT "OPTIONAL" IN_LIST ARGN)
    message(FATAL_ERROR "${header} or its library is missing (Debian's ${package}). In a checkout, "
      "`make` installs what Covey needs. Otherwise, on Debian or Ubuntu:\n"
      "  sudo apt-get install gcc libdnnl-dev libjansson-dev libxxhash-dev zlib1g-dev "
      "libopenmpi-dev openmpi-bin libmetis-dev")
  endif()
endfunction()

find_package(Threads REQUIRED)
covey_find(jansson jansson.h libjansson-dev)
covey_find(xxhash xxhash.h libxxhash-dev)
covey_find(z zlib.h zlib1g-dev)
covey_find(dnnl dnnl.h libdnnl-dev)
set(COVEY_LIBRARIES Covey::jansson Covey::xxhash Covey::z Threads::Threads m ${CMAKE_DL_LIBS})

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

# It is loaded at run time, so this is only the first place to look.
find_library(xgboost_LIBRARY xgboost HINTS ${PROJECT_SOURCE_DIR}/.xgboost/xgboost/lib)
set(COVEY_XGBOOST_PATH "")
if(xgboost_LIBRARY)
  set(COVEY_XGBOOST_PATH ${xgboost_LIBRARY})
endif()

set(COVEY_MPIRUN "")
set(COVEY_OPEN_MPI 0)
if(COVEY_MPI)
  find_package(MPI COMPONENTS C)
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

# An installation finds the very libraries that it was built with, also those in the checkout's .env.
foreach(library ${jansson_LIBRARY} ${z_LIBRARY} ${dnnl_LIBRARY} ${iconv_LIBRARY} ${metis_LIBRARY}
    ${MPI_C_LIBRARIES})
  get_filename_component(folder ${library} DIRECTORY)
  if(folder AND NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES AND NOT folder IN_LIST CMAKE_INSTALL_RPATH)
    list(APPEND CMAKE_INSTALL_RPATH ${folder})
  endif()
endforeach()

if(COVEY_HAVE_ULFM)
  message(STATUS "Covey: workers start with ${COVEY_MPIRUN}, and recover in place or by restart")
elseif(COVEY_MPIRUN)
  message(STATUS "Covey: workers start with ${COVEY_MPIRUN}, and recover by restart")
else()
  message(STATUS "Covey: without MPI, a run has one worker")
endif()
