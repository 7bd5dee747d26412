file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
framering_add_test(formats_test SOURCES ${tests} LIBRARIES framering_all_formats test_daemon)
