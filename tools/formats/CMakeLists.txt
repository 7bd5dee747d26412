find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
# Debian 12's NIFTIConfig.cmake names files that its packages lack.
find_path(NIFTI_INCLUDE_DIR nifti2_io.h PATH_SUFFIXES nifti REQUIRED)
find_library(NIFTI_LIBRARY nifti2 REQUIRED)

# `read_array` and `write_array`, with the formats whose libraries are small.
add_library(framering_formats STATIC convert.cpp file.cpp format.cpp nifti.cpp npy.cpp png.cpp raw.cpp tsv.cpp views.cpp
            whole_array.cpp)
target_include_directories(framering_formats SYSTEM PRIVATE ${NIFTI_INCLUDE_DIR})
target_link_libraries(framering_formats PUBLIC framering_internal PRIVATE ZLIB::ZLIB PNG::PNG ${NIFTI_LIBRARY})
