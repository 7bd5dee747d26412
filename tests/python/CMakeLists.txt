# The tests here run under pytest, against the wheel: see tools/scripts/python.sh.
add_executable(map_rate map_rate.cpp)
target_link_libraries(map_rate PRIVATE framering::framering)
