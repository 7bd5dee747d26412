file(GLOB sources CONFIGURE_DEPENDS *.cpp)
framering_add_test(engine_test SOURCES ${sources} LIBRARIES test_traffic LABELS sanitized)
add_dependencies(engine_test fault_plugin)
