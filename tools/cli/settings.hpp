// Parameters and resources, from --params files, --set, --resource and the inputs' own headers.
#pragma once

#include "tools/cli/daemon.hpp"
#include "tools/formats/formats.hpp"

namespace framering::cli {

/// Splits `KEY=VALUE`, or throws a `UsageError` that names `flag`.
std::pair<std::string, std::string> split_assignment(const std::string& flag, const std::string& text);

class Settings {
 public:
  explicit Settings(const PipelineInfo& pipeline) : pipeline_(pipeline) {}

  // A later one of these wins over an earlier one.
  /// Skips keys that only other kernels use. A key that names a resource gives its file, relative to this one.
  void add_file(const std::string& path);
  void set(const std::string& key, const Value& value, const std::string& where);
  void set_resource(const std::string& name, const std::string& file) { resource_files_[name] = file; }

  /// Reads the resources' files. After that, `add_header` fills in what was left unset.
  void load_resources();
  /// The window and palette of a file that `stage` takes.
  void add_header(const StageInfo& stage, const formats::Source& source);

  /// The daemon's error, with the place that gave the parameter it is about.
  [[nodiscard]] Error locate(const Error& error) const;

  Params params;
  std::map<std::string, Array> resources;

 private:
  const PipelineInfo& pipeline_;
  std::map<std::string, std::string> places_;
  std::map<std::string, std::string> resource_files_;
};

}  // namespace framering::cli
