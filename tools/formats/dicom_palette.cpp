// DICOM's palettes, plain or segmented (PS3.3, C.7.6.3.1.5 and C.7.9.2).
#include "tools/formats/dicom.hpp"
#include "tools/formats/format.hpp"

namespace framering::formats::dicom {
namespace {

using Words = std::vector<std::uint16_t>;

constexpr std::size_t max_entries = 65536;

/// `width` is 1 or 2 bytes.
Words words_of(const std::string& bytes, std::size_t width) {
  Words words(bytes.size() / width);
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::memcpy(&words[i], &bytes[i * width], width);
  }
  return words;
}

/// Appends what up to `count` segments from word `at` stand for. False if they are damaged.
bool expand(const Words& data, std::size_t width, std::size_t at, std::size_t count, bool may_refer, Words& entries) {
  enum Kind { discrete, linear, indirect };
  for (; count > 0 && at + 2 < data.size() && entries.size() < max_entries; --count) {
    const std::size_t kind = data[at++];
    const std::size_t length = data[at++];
    if (kind == discrete && at + length <= data.size()) {
      entries.insert(entries.end(), data.data() + at, data.data() + at + length);
      at += length;
    } else if (kind == linear && !entries.empty()) {
      const double from = entries.back();
      const double to = data[at++];
      for (std::size_t step = 1; step <= length; ++step) {
        entries.push_back(static_cast<std::uint16_t>(std::lround(from + (to - from) * step / length)));
      }
    } else if (kind == indirect && may_refer && at + 4 / width <= data.size()) {
      std::size_t offset_bytes = 0;
      for (std::size_t shift = 0; shift < 32; shift += 8 * width) {
        offset_bytes |= std::size_t{data[at++]} << shift;
      }
      if (!expand(data, width, offset_bytes / width, length, false, entries)) {
        return false;
      }
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

void set_palette(const std::array<Channel, 3>& channels, bool is_signed, Image& image) {
  Words descriptor = words_of(channels[0].descriptor, 2);
  descriptor.resize(3);
  const std::size_t count = descriptor[0] == 0 ? max_entries : descriptor[0];
  image.details.palette_first = is_signed ? static_cast<std::int16_t>(descriptor[1]) : descriptor[1];
  Array palette(uint8, {static_cast<std::int64_t>(count), 3});
  for (std::size_t colour = 0; colour < channels.size(); ++colour) {
    const Channel& channel = channels[colour];
    // Some files give each 8-bit entry a whole word.
    const std::size_t width = descriptor[2] == 8 && channel.entries.size() < 2 * count ? 1 : 2;
    Words entries = words_of(channel.entries, width);
    if (!expand(words_of(channel.segments, width), width, 0, SIZE_MAX, true, entries) || entries.size() < count) {
      throw bad_file(image.name, "its DICOM palette is damaged: it should have ", count, " entries");
    }
    const unsigned shift = descriptor[2] == 8 && std::ranges::max(entries) < 256 ? 0 : 8;
    for (std::size_t i = 0; i < count; ++i) {
      palette.bytes[3 * i + colour] = static_cast<std::byte>(entries[i] >> shift);
    }
  }
  image.palette = std::move(palette);
}

}  // namespace framering::formats::dicom
