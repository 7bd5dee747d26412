file(GLOB sources CONFIGURE_DEPENDS *.cpp)
framering_add_test(daemon_test SOURCES ${sources} LIBRARIES test_traffic framering_core)
