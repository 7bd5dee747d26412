add_library(framering_types INTERFACE)
target_include_directories(framering_types INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/types>)

# For the project's own code, which names headers from the root.
add_library(framering_internal INTERFACE)
target_include_directories(framering_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(framering_internal INTERFACE framering_types)
