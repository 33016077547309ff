covey_find(cmocka cmocka.h libcmocka-dev)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# cmocka hands every test an argument that these have no use for.
add_compile_options(-Wno-unused-parameter)

add_library(test_support STATIC support.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC covey_static Covey::cmocka)

# The programs named test_cuda_* and test_backends run here on the plug-in's stand-in.
# `make test-gpu` finds them in the list, and runs them on the real one.
set(cuda_list ${PROJECT_BINARY_DIR}/cuda_tests.txt)
set(stand_in COVEY_CUDA_PLUGIN=${PROJECT_BINARY_DIR}/libcovey_cuda_host.so)
file(WRITE ${cuda_list} "")
add_custom_target(cuda_programs)

# A GPU plug-in for machines without one. Files of kernels are valid C too.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS ../src/*kernels.cu)
file(GLOB host_sources CONFIGURE_DEPENDS gpu/host_*.c)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE C)
add_library(covey_cuda_host MODULE ${host_sources} ${kernel_sources})
target_include_directories(covey_cuda_host PRIVATE ../include ../src)
target_link_libraries(covey_cuda_host PRIVATE Threads::Threads m)
set_target_properties(covey_cuda_host PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(cuda_programs covey_cuda_host)

# Faults by plan: a library that the tests preload, and a stand-in for mpirun.
add_library(faults MODULE faults/plan.c faults/files.c faults/backend.c faults/transport.c)
add_executable(faults_mpirun faults/mpirun.c faults/transport.c)
foreach(target faults faults_mpirun)
  target_include_directories(${target} PRIVATE ../include ../src)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  # Shells load the library too, and they have no sanitizer.
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()

# ThreadSanitizer cannot see into MPI, so the trainers' workers use the stand-in for it.
add_custom_target(threaded_tests DEPENDS covey_command faults faults_mpirun)
function(covey_threads_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 240 FAIL_REGULAR_EXPRESSION ThreadSanitizer
    ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:faults>;COVEY_MPIRUN=$<TARGET_FILE:faults_mpirun>")
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
    TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/threads.supp)
endfunction()

# A test with WORKERS also runs under real MPI, once for each count. A THREADED one also runs under
# ThreadSanitizer, on one worker.
function(covey_test path)
  cmake_parse_arguments(test THREADED "" "WORKERS;SOURCES" ${ARGN})
  get_filename_component(name ${path} NAME)
  add_executable(${name} ${path}.c ${test_SOURCES})
  target_link_libraries(${name} PRIVATE test_support)
  if(COVEY_SANITIZE_THREADS)
    if(test_THREADED)
      add_dependencies(threaded_tests ${name})
      covey_threads_test(${path} ${name})
    endif()
    return()
  endif()
  add_test(NAME ${path} COMMAND ${name})
  set_tests_properties(${path} PROPERTIES TIMEOUT 240 ENVIRONMENT ${stand_in})
  if(name MATCHES "^test_(cuda_|backends)")
    string(JOIN " " line ${name} ${test_WORKERS})
    file(APPEND ${cuda_list} "${line}\n")
    add_dependencies(cuda_programs ${name})
  endif()
  if(NOT COVEY_MPIRUN)
    return()
  endif()
  # Larger groups take long under the sanitizers, and run the same code.
  if(COVEY_SANITIZE AND 3 IN_LIST test_WORKERS)
    list(FILTER test_WORKERS INCLUDE REGEX "^[23]$")
  endif()
  foreach(workers ${test_WORKERS})
    add_test(NAME ${path}.mpi${workers}
      COMMAND covey_command run -n ${workers} --timeout 240 -- $<TARGET_FILE:${name}>)
    # MPI does not free all that it allocates.
    set_tests_properties(${path}.mpi${workers} PROPERTIES TIMEOUT 240
      ENVIRONMENT "ASAN_OPTIONS=detect_leaks=0;${stand_in}")
  endforeach()
endfunction()

covey_test(base/test_base THREADED)
covey_test(gpu/test_cuda_queue)
covey_test(ingest/test_csv THREADED)
covey_test(io/test_formats)
covey_test(group/test_collectives WORKERS 2 3 5)
covey_test(group/test_membership SOURCES group/threads.c)
covey_test(group/test_offers SOURCES group/threads.c WORKERS 3 19)
covey_test(group/test_cuda_link SOURCES gpu/workers.c WORKERS 3)
covey_test(mix/test_schedule)
covey_test(mix/test_mixer WORKERS 2 3 4 5 7)
covey_test(mix/test_outer WORKERS 4 7)
covey_test(rows/test_partition)
covey_test(rows/test_exchange THREADED WORKERS 2 3 4 5)
covey_test(embedding/test_embedding THREADED WORKERS 2 3 5)
covey_test(rows/test_cuda_exchange SOURCES gpu/workers.c WORKERS 2 3)
covey_test(embedding/test_cuda_table SOURCES gpu/workers.c WORKERS 3)
covey_test(embedding/test_cuda_recovery SOURCES gpu/workers.c)
covey_test(checkpoint/test_store THREADED)
covey_test(elastic/test_sampler)
covey_test(elastic/test_state THREADED WORKERS 3)
covey_test(embedding/test_saved THREADED WORKERS 3)
covey_test(graph/test_build THREADED)
covey_test(graph/test_draws)
covey_test(graph/test_holdout WORKERS 3)
covey_test(graph/test_pairs)
covey_test(graph/test_steps)
covey_test(graph/test_sampling_hubs WORKERS 3)
covey_test(graph/test_sampling_modes SOURCES graph/world.c)
covey_test(graph/test_sampling_threads THREADED)
covey_test(graph/test_sampling_group THREADED SOURCES graph/world.c WORKERS 2 3 4 5)
covey_test(graph/test_cuda_sampling SOURCES graph/world.c WORKERS 2 4)
covey_test(boost/test_booster WORKERS 3)
covey_test(nn/test_kernels)
covey_test(nn/test_gradients SOURCES nn/network.c nn/plain.c)
covey_test(nn/test_backends_composed SOURCES nn/network.c)
covey_test(nn/test_backends SOURCES nn/network.c)
covey_test(train/test_auc WORKERS 3 4)
covey_test(train/test_model_file SOURCES nn/network.c)

if(COVEY_SANITIZE_THREADS)
  covey_threads_test(train/threads ${CMAKE_CURRENT_SOURCE_DIR}/train/threads.sh $<TARGET_FILE:covey_command>)
endif()

add_executable(skipping cli/skipping.c)
target_link_libraries(skipping PRIVATE test_support)

add_library(stalled_disk MODULE cli/stalled_disk.c)
target_link_libraries(stalled_disk PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(stalled_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# These use the shared library, as a user's program does; the tests under cli/ run them.
foreach(path ../examples/mean elastic/count_samples)
  get_filename_component(name ${path} NAME)
  add_executable(${name} ${path}.c)
  target_link_libraries(${name} PRIVATE covey)
endforeach()

add_executable(bench_limits ../bench/limits.c)
target_link_libraries(bench_limits PRIVATE covey_static)
if(COVEY_MPIRUN)
  foreach(name mixing local_steps)
    add_executable(bench_${name} ../bench/mix/${name}.c)
    target_link_libraries(bench_${name} PRIVATE covey_static MPI::MPI_C)
  endforeach()
endif()

# Without COVEY_FUZZ they are only listed, for the linter.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/fuzz_*.c)
add_library(fuzz_support STATIC EXCLUDE_FROM_ALL fuzz/support.c ../cli/launch/host_names.c
  ../cli/launch/hosts.c ../cli/launch/folder.c ../cli/inspect/history.c ../cli/inspect/facts.c
  ../cli/inspect/chart.c ../cli/inspect/series.c ../cli/inspect/roster.c ../cli/inspect/goodput.c)
target_include_directories(fuzz_support PUBLIC ../cli)
target_link_libraries(fuzz_support PUBLIC covey_static)
add_custom_target(fuzzers)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
