# Language level, warnings and sanitizers. A project that only embeds the client keeps its own settings.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# A debug build of a kernel runs about 100 times slower.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Only the kernels gain from -O3; see framering_tune_for_speed.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
# GCC 12 reports overlapping and overlong copies inside std::string that cannot happen (GCC bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()
if(FRAMERING_WERROR)
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()

if(FRAMERING_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-O1;-g1;-fsanitize=${FRAMERING_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${FRAMERING_SANITIZE})
  # ThreadSanitizer does not model fences. The wake-up's fences order only atomics, which it need not see.
  if(FRAMERING_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-Wno-tsan)
  endif()
endif()

find_program(FRAMERING_CCACHE ccache)
if(FRAMERING_CCACHE)
  foreach(language C CXX CUDA)
    set(CMAKE_${language}_COMPILER_LAUNCHER ${FRAMERING_CCACHE})
  endforeach()
endif()
