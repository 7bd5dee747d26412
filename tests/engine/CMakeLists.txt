file(GLOB sources CONFIGURE_DEPENDS *.cpp)
framering_add_test(engine_test SOURCES ${sources} LIBRARIES test_traffic LABELS sanitized)
target_compile_definitions(engine_test PRIVATE $<$<BOOL:${FRAMERING_SANITIZE}>:FRAMERING_SANITIZED>)
add_dependencies(engine_test fault_plugin)
