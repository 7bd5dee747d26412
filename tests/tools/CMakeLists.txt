# The `framering` command, run as a user runs it.
file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
framering_add_test(tools_test SOURCES ${tests} LIBRARIES test_daemon framering_commands)
add_dependencies(tools_test framering)
