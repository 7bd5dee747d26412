find_package(Boost CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

file(GLOB sources CONFIGURE_DEPENDS config/*.cpp control/*.cpp engine/*.cpp service/*.cpp)
add_library(framering_daemon STATIC ${sources})
target_link_libraries(framering_daemon PUBLIC framering_core framering_toml framering_wire PkgConfig::systemd
                      PRIVATE Boost::headers spdlog::spdlog)
# Only the engine is on a job's way; the rest may as well compile quickly.
list(FILTER sources EXCLUDE REGEX /engine/)
set_source_files_properties(${sources} daemon.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_subdirectory(telemetry)

add_executable(frameringd daemon.cpp main.cpp)
target_link_libraries(frameringd PRIVATE framering_telemetry framering_kernels framering_plugin CLI11::CLI11)
