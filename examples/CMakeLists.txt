# The examples, as a project of their own: cmake -S . -B build && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(framering_examples LANGUAGES C CXX)

find_package(framering REQUIRED)

add_executable(producer_c producer.c)
add_executable(producer_cpp producer.cpp)
add_executable(camera camera.c)
add_executable(acquire acquire.cpp)
add_executable(show show.c)
foreach(example producer_c producer_cpp camera acquire show)
  target_link_libraries(${example} PRIVATE framering::framering)
endforeach()
