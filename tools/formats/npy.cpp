// NumPy's .npy, versions 1 to 3: a header that is a Python dictionary, then the elements.
#include <charconv>
#include <framering/text.hpp>

#include "tools/formats/raw.hpp"

namespace framering::formats {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_header_bytes = 65536;
/// In the order of `DType`.
constexpr std::array<std::string_view, dtype_names.size()> type_codes{"u1", "i1", "u2", "i2", "u4", "i4",
                                                                      "u8", "i8", "f4", "f8", "c8", "c16"};

struct Header {
  Header(const std::string& file_name, std::string_view text) : name_(file_name), rest_(text) {
    expect("{");
    unsigned seen = 0;
    while (!take("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (take("[")) {
          throw bad_file(name_, "it holds records; save one of their fields as a plain array");
        }
        descr = string();
        seen |= 1U;
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        expect(fortran_order ? "" : "False");
        seen |= 2U;
      } else if (key == "shape") {
        read_shape();
        seen |= 4U;
      } else {
        throw bad_file(name_, "its .npy header has the unknown key ", quote(key));
      }
      take(",");
    }
    if (seen != 7U) {
      throw bad_file(name_, "its .npy header lacks descr, fortran_order or shape");
    }
  }

  std::string_view descr;
  bool fortran_order = false;
  std::vector<std::int64_t> extents;

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  [[noreturn]] void fail() const {
    throw bad_file(name_, "its .npy header is damaged at ", quote(rest_.substr(0, 24)));
  }

  void expect(std::string_view token) {
    if (!take(token)) {
      fail();
    }
  }

  std::string_view string() {
    const char mark = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) {
      fail();
    }
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void read_shape() {
    expect("(");
    extents.clear();
    while (!take(")")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc()) {
        fail();
      }
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      extents.push_back(extent);
      take("L");  // Python 2 marked long integers so.
      take(",");
    }
    if (extents.size() > Shape::max_rank) {
      throw Error(Code::limit, name_, ": it has ", extents.size(), " axes; the limit is ", Shape::max_rank);
    }
  }

  const std::string& name_;
  std::string_view rest_;
};

std::unique_ptr<Source> open_npy(const std::filesystem::path& path, const std::string& /*variable*/) {
  auto file = std::make_unique<InputFile>(path);
  const std::string name = file->name();
  std::array<std::uint8_t, 2> version{};
  file->read(magic.size(), std::as_writable_bytes(std::span(version)));
  if (version[0] < 1 || version[0] > 3) {
    throw bad_file(name, "it is .npy version ", +version[0], "; versions 1 to 3 can be read");
  }
  std::uint32_t length = 0;
  const std::size_t length_bytes = version[0] == 1 ? 2 : 4;
  const std::size_t start = magic.size() + version.size() + length_bytes;
  file->read(start - length_bytes, std::as_writable_bytes(std::span(&length, 1)).first(length_bytes));
  if (length > max_header_bytes) {
    throw Error(Code::limit, name, ": it claims a header of ", length, " bytes; the limit is ", max_header_bytes);
  }
  std::string text(length, '\0');
  file->read(start, std::as_writable_bytes(std::span(text)));
  Header header(name, text);

  const std::string_view code = header.descr.substr(header.descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* known = std::ranges::find(type_codes, code == "b1" ? "u1" : code == "f2" ? "u2" : code);
  if (known == type_codes.end()) {
    throw Error(Code::dtype, name, ": its dtype ", quote(header.descr),
                " cannot be read; save it as bool, integers, floats or complex numbers of up to 64 bits a part");
  }
  if (header.fortran_order) {
    std::ranges::reverse(header.extents);
  }
  const Frame stored{static_cast<DType>(known - type_codes.begin()),
                     Shape(header.extents.begin(), header.extents.end())};
  InputFile& content = *file;
  std::unique_ptr<Source> source =
      std::make_unique<RawSource>(std::move(file), start + length, stored, header.descr.starts_with('>'));
  // Calling `numpy.save` again on an open file adds a whole array, header and all.
  content.forbid_sequel(magic, "it holds several arrays, one after another; stack them, and save them as one");
  if (header.fortran_order) {
    source = transpose(std::move(source), reversed_axes(stored.shape.rank()));
  }
  return code == "f2" ? widen_halves(std::move(source)) : std::move(source);
}

}  // namespace

const Reader npy_reader{".npy", [](std::string_view head) { return head.starts_with(magic); }, open_npy, true};

std::string npy_header(const std::filesystem::path& /*path*/, const Layout& layout) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t before_text = 10;
  const Frame& frame = layout.frame;
  std::string text =
      concat("{'descr': '", size_of(frame.dtype) == 1 ? '|' : '<', type_codes.at(static_cast<std::size_t>(frame.dtype)),
             "', 'fortran_order': False, 'shape': (", list_of(std::span(frame.shape.begin(), frame.shape.end()), ", "),
             frame.shape.rank() == 1 ? ",), }" : "), }");
  // As NumPy does, it leaves room for the leading extent to grow.
  constexpr std::size_t most_digits = 21;
  text.append(most_digits - concat(frame.shape.rows()).size(), ' ');
  text.append(alignment - 1 - (before_text + text.size()) % alignment, ' ') += '\n';
  return concat(magic, '\1', '\0', static_cast<char>(text.size() & 255U), static_cast<char>(text.size() >> 8U), text);
}

std::unique_ptr<Sink> create_npy(const std::filesystem::path& path, const Layout& layout) {
  return std::make_unique<RawSink>(path, npy_header(path, layout));
}

}  // namespace framering::formats
