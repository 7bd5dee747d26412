#include "tools/formats/format.hpp"

#include <strings.h>
#include <unistd.h>

#include <framering/text.hpp>

#include "tools/formats/file.hpp"

namespace framering::formats {

std::string name_of(const std::filesystem::path& path) { return '"' + printable(path.native()) + '"'; }

bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  const std::string& text = path.native();
  return text.size() >= extension.size() &&
         strncasecmp(text.c_str() + text.size() - extension.size(), extension.data(), extension.size()) == 0;
}

void check_size(const std::string& name, const Frame& frame, std::size_t limit) {
  for (const std::int64_t extent : frame.shape) {
    if (extent < 1) {
      throw bad_file(name, "its shape is ", frame.shape, ", so it holds no elements");
    }
    if (extent > Shape::max_extent) {
      throw Error(Code::limit, name, ": it claims the shape ", frame.shape, "; the limit for an axis is ",
                  Shape::max_extent);
    }
  }
  if (frame.bytes() > limit) {
    throw Error(Code::limit, name, ": it claims ", frame, ", which is ", format_bytes(frame.bytes()), "; the limit is ",
                format_bytes(limit));
  }
}

Array allocate(const std::string& name, const Frame& frame) {
  check_size(name, frame, max_array_bytes);
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (frame.bytes() > memory) {
    throw Error(Code::limit, name, ": ", frame, " needs ", format_bytes(frame.bytes()), "; this machine has ",
                format_bytes(memory));
  }
  return Array(frame);
}

std::unique_ptr<Source> open_with(std::span<const Reader> readers, const std::filesystem::path& path,
                                  const std::string& variable) {
  constexpr std::size_t head_bytes = 1024;
  const std::filesystem::path header = nifti_header_of(path);
  InputFile file(header);
  const std::string head = file.head(head_bytes);
  if (head.empty()) {
    throw bad_file(file.name(), "the file is empty");
  }
  std::vector<std::string> names;
  for (const Reader& reader : readers) {
    names.emplace_back(reader.name);
    if (!reader.recognises(head)) {
      continue;
    }
    if (file.gzipped() && !reader.reads_gzip) {
      throw bad_file(file.name(), "this is gzipped ", reader.name, "; unpack it with gunzip first");
    }
    if (!variable.empty() && !reader.has_variables) {
      throw bad_file(file.name(), "a ", reader.name, " file has no variable ", quote(variable),
                     "; FILE:N picks index N of the leading axis");
    }
    return reader.open(header, variable);
  }
  throw bad_file(file.name(), "its content is not ", list_of(names));
}

const Writer& writer_for(std::span<const Writer> writers, const std::filesystem::path& path) {
  for (const Writer& writer : writers) {
    if (has_extension(path, writer.extension)) {
      return writer;
    }
  }
  throw bad_file(name_of(path), "an output's name must end in ", extensions_of(writers));
}

std::string extensions_of(std::span<const Writer> writers) {
  std::vector<std::string_view> extensions(writers.size());
  std::ranges::transform(writers, extensions.begin(), &Writer::extension);
  return list_of(extensions);
}

Pictures::Pictures(const std::string& name, const Layout& layout) {
  const Shape job = layout.sequence ? layout.frame.shape.without_first() : layout.frame.shape;
  int rank = job.rank();
  if (rank >= 3 && job[-1] <= 4 && layout.details.colour.value_or(true)) {
    channels = job[--rank];
  }
  if (rank < 2) {
    throw Error(Code::shape, name, ": a picture needs two axes, but the result is ", job, "; write .npy or .tsv");
  }
  height = job[rank - 2];
  width = job[rank - 1];
  count = layout.frame.shape.count() / std::max<std::int64_t>(1, height * width * channels);
}

}  // namespace framering::formats
