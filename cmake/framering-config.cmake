# find_package(framering) gives framering::framering for producers, and framering::plugin, headers alone, for plugins.
include("${CMAKE_CURRENT_LIST_DIR}/framering-targets.cmake")

if(NOT TARGET framering::plugin)
  add_library(framering::plugin INTERFACE IMPORTED)
  set_target_properties(framering::plugin PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "$<TARGET_PROPERTY:framering::framering,INTERFACE_INCLUDE_DIRECTORIES>")
endif()
