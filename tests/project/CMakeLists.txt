# Tests of the project as a whole, which need every family.
if(FRAMERING_SANITIZE)
  return()
endif()
framering_add_test(project_test SOURCES five_families_test.cpp sources_test.cpp LIBRARIES test_traffic
                   distance_references registration_references stereo_references ultrasound_references view_references)
add_dependencies(project_test framering)
