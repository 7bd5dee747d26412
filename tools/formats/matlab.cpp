// Finds the variable that was asked for in a MAT-file, or says what there is.
#include "tools/formats/matlab.hpp"

#include <framering/text.hpp>

#include "tools/formats/isolate.hpp"
#include "tools/formats/raw.hpp"

namespace framering::formats {
namespace {

using matlab::Variable;

constexpr std::size_t header_bytes = 128;

/// 1 for versions 5 to 7, 2 for 7.3, and 0 for another format.
int version_of(std::string_view head) {
  using namespace std::string_view_literals;
  const std::string_view mark = head.size() < header_bytes ? "" : head.substr(header_bytes - 4, 4);
  return mark == "\0\1IM"sv || mark == "\1\0MI"sv ? 1 : mark == "\0\2IM"sv || mark == "\2\0MI"sv ? 2 : 0;
}

/// `RF (float64 334 x 128 x 32) and param (struct)`.
std::string describe(const std::vector<Variable>& variables) {
  std::vector<std::string> items;
  for (const Variable& variable : variables) {
    std::string kind = variable.is_struct ? "struct" : "not an array of numbers";
    if (variable.dtype) {
      kind = concat(variable.is_complex ? "complex " : "", *variable.dtype);
      for (auto extent = variable.extents.rbegin(); extent != variable.extents.rend(); ++extent) {
        kind += concat(extent == variable.extents.rbegin() ? " " : " x ", *extent);
      }
    }
    items.push_back(concat(printable(variable.name), " (", kind, ")"));
  }
  return items.empty() ? "nothing" : list_of(items, " and ");
}

Decoded decode(const std::filesystem::path& path, std::string wanted) {
  const std::string name = name_of(path);
  const bool is_version_5 = version_of(InputFile(path).head(header_bytes)) == 1;
  const auto contents = is_version_5 ? matlab::open_version_5(path) : matlab::open_version_7_3(path);
  matlab::Route route;
  std::vector<Variable> choices = contents->list(route);
  if (wanted.empty() && choices.size() != 1) {
    throw bad_file(name, "say which variable, as in FILE:NAME. It holds ", describe(choices));
  }
  wanted = wanted.empty() ? choices[0].name : wanted;

  Variable variable;
  std::istringstream parts(wanted);
  for (std::string part; std::getline(parts, part, '.');) {
    const auto found = std::ranges::find(choices, part, &Variable::name);
    if (found == choices.end()) {
      throw bad_file(name, "it has no variable ", quote(wanted), "; there is ", describe(choices));
    }
    variable = *found;
    route.push_back(part);
    choices = variable.is_struct ? contents->list(route) : std::vector<Variable>();
  }
  if (variable.is_struct) {
    throw bad_file(name, quote(wanted), " is a struct; name a field, as in FILE:", printable(wanted), ".FIELD. It has ",
                   describe(choices));
  }
  if (!variable.dtype) {
    throw bad_file(name, quote(wanted), " is not a full array of numbers");
  }
  if (variable.extents.size() > Shape::max_rank) {
    throw Error(Code::limit, name, ": ", quote(wanted), " has ", variable.extents.size(), " axes; the limit is ",
                Shape::max_rank);
  }
  Frame frame{*variable.dtype, Shape(variable.extents.begin(), variable.extents.end())};
  if (variable.is_complex) {
    frame.dtype = frame.dtype == float32 || size_of(frame.dtype) <= 2 ? complex64 : complex128;
  }
  check_size(name, frame, max_array_bytes);
  return {contents->read(route, frame)};
}

std::unique_ptr<Source> open_matlab(const std::filesystem::path& path, const std::string& variable) {
  auto source = decode_in_child(name_of(path), "MATLAB data", [&] { return decode(path, variable); });
  const std::vector<int> axes = reversed_axes(source->frame.shape.rank());
  return transpose(std::move(source), axes);
}

}  // namespace

const Reader matlab_reader{"MATLAB (version 5 or later)", [](std::string_view head) { return version_of(head) != 0; },
                           open_matlab, false, true};

}  // namespace framering::formats
