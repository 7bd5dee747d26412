// Images and colour tables for `view`. The same arguments always give the same values.
#pragma once

#include <framering/array.hpp>

namespace framering::simulate {

/// A uint16 image like a microscope slide, with detail at every scale: tissue, cells, hairlines and sensor noise.
Array slide(int width, int height);

/// uint16 values with no relation between neighbours.
Array noise_image(int width, int height, std::uint32_t seed = 0);

/// A smooth uint8 [65536, 3] table in the colours of a stained section.
Array stain_table();

/// uint8 [entries, columns], with no relation between neighbouring entries.
Array random_table(int entries, int columns, std::uint32_t seed = 0);

}  // namespace framering::simulate
