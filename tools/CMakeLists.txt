add_subdirectory(formats)

# A subcommand is a NAME_command.cpp; those for everyday use come first in the help.
file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp diagnostics/*.cpp)
set(commands run demo bench kernels)
foreach(source IN LISTS command_sources)
  if(source MATCHES "([a-z_]+)_command.cpp$")
    list(APPEND commands ${CMAKE_MATCH_1})
  endif()
endforeach()
list(REMOVE_DUPLICATES commands)
foreach(command IN LISTS commands)
  string(APPEND command_declarations "std::unique_ptr<Command> ${command}_command();\n")
  string(APPEND command_entries "{\"${command}\", ${command}_command}, ")
endforeach()
configure_file(cli/commands.hpp.in commands.hpp @ONLY)

file(GLOB demo_sources CONFIGURE_DEPENDS demo/*.cpp)
foreach(family IN LISTS FRAMERING_FAMILIES)
  if(${CMAKE_CURRENT_SOURCE_DIR}/demo/${family}.cpp IN_LIST demo_sources)
    string(APPEND demo_declarations "void run_${family}(Demo& demo);\n")
    string(APPEND demo_entries "{\"${family}\", run_${family}}, ")
    file(GLOB simulators CONFIGURE_DEPENDS simulate/${family}*.cpp)
    list(APPEND demo_sources ${simulators})
  endif()
endforeach()
configure_file(demo/demos.hpp.in demos.hpp @ONLY)

# Parsing and printing gain nothing from optimisation, and their templates are slow to optimise.
set(unhurried ${command_sources})
list(FILTER unhurried EXCLUDE REGEX "/(meter|run_command|workload).cpp$")
set_source_files_properties(${unhurried} PROPERTIES COMPILE_OPTIONS -Og)

# A library, so that tests can reach its parts.
list(REMOVE_ITEM command_sources ${CMAKE_CURRENT_SOURCE_DIR}/cli/main.cpp)
add_library(framering_commands STATIC ${command_sources} ${demo_sources})
target_include_directories(framering_commands PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(framering_commands PUBLIC framering_client framering_wire framering_toml framering_all_formats
                      ${CMAKE_DL_LIBS})

find_package(CLI11 REQUIRED)
add_executable(framering cli/main.cpp)
target_link_libraries(framering PRIVATE framering_commands CLI11::CLI11)
