# The thread pool in newer headers calls OpenSSL, which their .pc file lists only for static links.
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib libcrypto)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)

set(per_job_sources channel_watch.cpp histogram.cpp stats.cpp)
set(other_sources http_server.cpp ledger.cpp nvml.cpp record.cpp report_json.cpp report_prometheus.cpp telemetry.cpp
    trace.cpp profile/ceilings.cpp profile/debug_code.cpp profile/profiler.cpp)
set_source_files_properties(${other_sources} PROPERTIES COMPILE_OPTIONS -Og)
add_library(framering_telemetry STATIC ${per_job_sources} ${other_sources})
target_include_directories(framering_telemetry PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(framering_telemetry PUBLIC framering_daemon PRIVATE PkgConfig::httplib)

set(cuda_version "")
set(architectures "")
if(FRAMERING_WITH_CUDA)
  target_sources(framering_telemetry PRIVATE profile/operations_cuda.cu)
  set(cuda_version ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})
  list(JOIN CMAKE_CUDA_ARCHITECTURES "," architectures)
endif()
# The command's `doctor` needs these too, for when no daemon answers.
foreach(folder ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_BINARY_DIR}/tools)
  configure_file(build_facts.hpp.in ${folder}/build_facts.hpp @ONLY)
endforeach()
