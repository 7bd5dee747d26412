cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "GPU architectures; 75 also runs on every newer card")
project(threshold LANGUAGES CXX CUDA)

find_package(framering REQUIRED)
add_library(threshold MODULE threshold.cu)
target_compile_options(threshold PRIVATE -std=c++20)
target_link_libraries(threshold PRIVATE framering::plugin)
