// What the viewer shows. `framering run copy FILE -o FILE.npy` converts any other format.
#pragma once

#include <filesystem>
#include <framering/array.hpp>
#include <framering/text.hpp>
#include <fstream>

/// Reads a .npy file that holds a little-endian matrix in C order.
inline framering::Array read_matrix(const std::string& path) {
  using namespace framering;
  std::ifstream file(path, std::ios::binary);
  std::array<char, 10> start{};  // Magic, version, and the header's length.
  if (!file.read(start.data(), start.size())) {
    throw Error(Code::invalid, "cannot read ", quote(path));
  }
  std::string header(static_cast<unsigned char>(start[8]) + 256 * static_cast<unsigned char>(start[9]), ' ');
  file.read(header.data(), static_cast<std::streamsize>(header.size()));
  std::array<char, 4> type{};
  int rows = 0;
  int columns = 0;
  char end = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nine digits fit, and `end` shows that all matched.
  std::sscanf(header.c_str(), "{'descr': '%3s', 'fortran_order': False, 'shape': (%9d, %9d%c", type.data(), &rows,
              &columns, &end);
  for (const auto& [name, dtype] : {std::pair("|u1", uint8), {"<u2", uint16}, {"<i2", int16}, {"<f4", float32}}) {
    const Frame frame{dtype, {rows, columns}};
    if (std::string_view(type.data()) == name && end == ')' && rows > 0 && columns > 0 &&
        frame.bytes() + start.size() + header.size() <= std::filesystem::file_size(path)) {
      Array matrix(frame);
      if (file.read(reinterpret_cast<char*>(matrix.bytes.data()), static_cast<std::streamsize>(frame.bytes()))) {
        return matrix;
      }
    }
  }
  throw Error(Code::invalid, quote(path), " is not a whole .npy file of uint8, uint16, int16 or float32 with two axes");
}

/// 12,000 x 12,000 pixels of ever finer rings, the hardest test of a filter.
inline framering::Array zone_plate() {
  constexpr std::int64_t side = 12000;
  framering::Array image(framering::uint16, {side, side});
  std::uint16_t* pixel = image.values<std::uint16_t>().data();
  for (std::int64_t y = -side / 2; y < side / 2; ++y) {
    for (std::int64_t x = -side / 2; x < side / 2; ++x) {
      const auto phase = static_cast<std::int16_t>((x * x + y * y) / 4);
      *pixel++ = static_cast<std::uint16_t>(std::abs(2 * phase + 1));
    }
  }
  return image;
}
