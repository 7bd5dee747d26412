// MATLAB's MAT-files of version 5 to 7.3, through matio.
#include <matio.h>

#include <framering/text.hpp>

#include "tools/formats/isolate.hpp"
#include "tools/formats/raw.hpp"

namespace framering::formats {
namespace {

constexpr std::size_t header_bytes = 128;
/// In the order of `DType`.
constexpr std::array classes{MAT_C_UINT8, MAT_C_INT8,   MAT_C_UINT16, MAT_C_INT16,  MAT_C_UINT32,
                             MAT_C_INT32, MAT_C_UINT64, MAT_C_INT64,  MAT_C_SINGLE, MAT_C_DOUBLE};

using File = std::unique_ptr<mat_t, decltype(&Mat_Close)>;
using Variable = std::unique_ptr<matvar_t, decltype(&Mat_VarFree)>;

bool is_matlab(std::string_view head) {
  return head.size() >= header_bytes && (head.substr(126, 2) == "IM" || head.substr(126, 2) == "MI") &&
         head[124] + head[125] <= 2 && (head[124] == 0) != (head[125] == 0);
}

/// matio reads a truncated variable of version 5 as far as it goes, so the lengths are checked first.
void check_lengths(InputFile& file) {
  const bool swapped = file.head(header_bytes).ends_with("MI");
  for (std::uint64_t at = header_bytes; at < file.size();) {
    std::array<std::uint32_t, 2> type_and_length{};
    file.read(at, std::as_writable_bytes(std::span(type_and_length)));
    at += sizeof type_and_length + (swapped ? __builtin_bswap32(type_and_length[1]) : type_and_length[1]);
    file.expect(at);
  }
}

std::optional<DType> real_dtype_of(const matvar_t& variable) {
  const auto* known = std::ranges::find(classes, variable.class_type);
  return known == classes.end() ? std::nullopt : std::optional(static_cast<DType>(known - classes.begin()));
}

std::vector<matvar_t*> fields_of(matvar_t& variable) {
  std::vector<matvar_t*> fields;
  for (unsigned i = 0; variable.class_type == MAT_C_STRUCT && i < Mat_VarGetNumberOfFields(&variable); ++i) {
    if (matvar_t* field = Mat_VarGetStructFieldByIndex(&variable, i, 0)) {
      fields.push_back(field);
    }
  }
  return fields;
}

std::string name_of_variable(const matvar_t& variable) { return variable.name != nullptr ? variable.name : ""; }

/// `RF (float64 334 x 128 x 32) and param (struct)`.
std::string describe(const std::vector<matvar_t*>& variables) {
  std::vector<std::string> items;
  for (const matvar_t* variable : variables) {
    std::string kind = variable->class_type == MAT_C_STRUCT ? "struct" : "not an array of numbers";
    if (const auto dtype = real_dtype_of(*variable)) {
      kind = concat(variable->isComplex != 0 ? "complex " : "", *dtype);
      for (int axis = 0; axis < variable->rank; ++axis) {
        kind += concat(axis == 0 ? " " : " x ", variable->dims[axis]);
      }
    }
    items.push_back(concat(printable(name_of_variable(*variable)), " (", kind, ")"));
  }
  return items.empty() ? "nothing" : list_of(items, " and ");
}

/// Follows `name.field.field` from the variables down.
matvar_t& find(const std::string& file, std::vector<matvar_t*> choices, const std::string& wanted) {
  for (std::size_t start = 0;;) {
    const std::size_t end = std::min(wanted.find('.', start), wanted.size());
    const std::string part = wanted.substr(start, end - start);
    const auto found = std::ranges::find(choices, part, [](const matvar_t* each) { return name_of_variable(*each); });
    if (found == choices.end()) {
      throw bad_file(file, "it has no variable ", quote(wanted.substr(0, end)), "; there is ", describe(choices));
    }
    matvar_t& variable = **found;
    if (end == wanted.size()) {
      return variable;
    }
    choices = fields_of(variable);
    start = end + 1;
  }
}

/// With the axes reversed, which makes MATLAB's order C order.
Frame frame_of(const std::string& file, const std::string& wanted, matvar_t& variable) {
  const auto dtype = real_dtype_of(variable);
  if (variable.class_type == MAT_C_STRUCT) {
    throw bad_file(file, quote(wanted), " is a struct; name a field, as in FILE:", printable(wanted), ".FIELD. It has ",
                   describe(fields_of(variable)));
  }
  if (!dtype) {
    throw bad_file(file, quote(wanted), " is not a full array of numbers");
  }
  if (variable.rank > Shape::max_rank) {
    throw Error(Code::limit, file, ": ", quote(wanted), " has ", variable.rank, " axes; the limit is ",
                Shape::max_rank);
  }
  const bool fits_complex64 = *dtype == float32 || size_of(*dtype) <= 2;
  const Frame frame{variable.isComplex == 0 ? *dtype
                    : fits_complex64        ? complex64
                                            : complex128,
                    Shape(std::reverse_iterator(variable.dims + variable.rank), std::reverse_iterator(variable.dims))};
  check_size(file, frame, max_array_bytes);
  return frame;
}

void interleave(const matvar_t& variable, Array& array) {
  const auto& parts = *static_cast<const mat_complex_split_t*>(variable.data);
  visit_real(real_dtype_of(variable).value_or(float64), [&]<typename From>(From) {
    visit_as<std::complex<float>, std::complex<double>>(array.frame.dtype, [&]<typename To>(To) {
      const auto* real = static_cast<const From*>(parts.Re);
      const auto* imaginary = static_cast<const From*>(parts.Im);
      for (To& value : array.values<To>()) {
        value = To(*real++, *imaginary++);
      }
    });
  });
}

Decoded decode(const std::filesystem::path& path, std::string wanted) {
  InputFile input(path);
  const std::string& name = input.name();
  // matio reports damage only to its log, and carries on. Ending this child process is what reports it.
  Mat_LogInitFunc("framering", [](int level, char*) {
    if (level == MATIO_LOG_LEVEL_ERROR || level == MATIO_LOG_LEVEL_CRITICAL) {
      std::_Exit(1);
    }
  });
  const std::string head = input.head(header_bytes);
  const bool is_version_5 = head[124] + head[125] == 1;
  if (is_version_5) {
    check_lengths(input);
  }
  const File file(Mat_Open(path.c_str(), MAT_ACC_RDONLY), Mat_Close);
  if (!file) {
    throw bad_file(name, "it is truncated or damaged MATLAB data");
  }
  std::vector<Variable> owned;
  std::vector<matvar_t*> variables;
  while (matvar_t* variable = Mat_VarReadNextInfo(file.get())) {
    variables.push_back(owned.emplace_back(variable, Mat_VarFree).get());
  }
  if (wanted.empty() && variables.size() != 1) {
    throw bad_file(name, "say which variable, as in FILE:NAME. It holds ", describe(variables));
  }
  wanted = wanted.empty() ? name_of_variable(*variables[0]) : wanted;
  const Frame frame = frame_of(name, wanted, find(name, variables, wanted));
  // Whole numbers may be stored in one byte each, whatever their class.
  if (is_version_5 && static_cast<std::uint64_t>(frame.shape.count()) > input.size() * InputFile::best_deflate_ratio) {
    throw bad_file(name, "the file is truncated: ", input.size(), " bytes cannot hold ", frame);
  }
  const Variable whole(Mat_VarRead(file.get(), wanted.substr(0, wanted.find('.')).c_str()), Mat_VarFree);
  const matvar_t* variable = whole ? &find(name, {whole.get()}, wanted) : nullptr;
  if (variable == nullptr || variable->data == nullptr) {
    throw bad_file(name, "its variable ", quote(wanted), " is damaged");
  }
  Array array = allocate(name, frame);
  if (variable->isComplex != 0) {
    interleave(*variable, array);
  } else {
    std::memcpy(array.bytes.data(), variable->data, std::min(array.bytes.size(), variable->nbytes));
  }
  return {std::move(array)};
}

std::unique_ptr<Source> open_matlab(const std::filesystem::path& path, const std::string& variable) {
  auto source = decode_in_child(name_of(path), "MATLAB data", [&] { return decode(path, variable); });
  const std::vector<int> axes = reversed_axes(source->frame.shape.rank());
  return transpose(std::move(source), axes);
}

}  // namespace

const Reader matlab_reader{"MATLAB (version 5 or later)", is_matlab, open_matlab, false, true};

}  // namespace framering::formats
