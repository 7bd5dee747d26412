# Libraries made of C++ and CUDA sources.

function(framering_tune_for_speed target)
  if(NOT FRAMERING_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<NOT:$<CONFIG:Debug>>>:-O3>)
  endif()
  # The loops' hints are tuned for GCC, and no loop vectorises under a sanitizer.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-pass-failed;-Wno-unknown-pragmas>")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-fopenmp-simd;-fno-math-errno;-fno-trapping-math>")
endfunction()

# Makes the static library `name` from .cpp and .cu files. Its C++ part is the object library `name`_objects, and the
# property FRAMERING_CUDA_SOURCES lists the rest, from which the tests make a twin that runs on the emulator.
function(framering_add_device_library name)
  set(cxx_sources ${ARGN})
  set(cuda_sources ${ARGN})
  list(FILTER cxx_sources INCLUDE REGEX "\\.cpp$")
  list(FILTER cuda_sources INCLUDE REGEX "\\.cu$")
  if(NOT FRAMERING_WITH_CUDA)
    set(cuda_sources "")
  endif()
  add_library(${name}_objects OBJECT ${cxx_sources})
  target_link_libraries(${name}_objects PUBLIC framering_kernel_headers)
  framering_tune_for_speed(${name}_objects)
  add_library(${name} STATIC $<TARGET_OBJECTS:${name}_objects> ${cuda_sources})
  target_link_libraries(${name} PUBLIC framering_kernel_headers)
  set_target_properties(${name} PROPERTIES FRAMERING_CUDA_SOURCES "${cuda_sources}")
endfunction()
