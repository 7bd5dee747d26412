#include "tools/cli/settings.hpp"

#include <framering/text.hpp>

#include "ipc/toml/toml.hpp"
#include "tools/formats/convert.hpp"

namespace framering::cli {
namespace {

/// Whether `key`, which is `name` or `stage.name`, reaches that name in the stage.
bool reaches(const std::string& key, const StageInfo& stage, const std::string& name) {
  return key == name || key == stage.name + "." + name;
}

bool has_param(const StageInfo& stage, const std::string& key) {
  return std::ranges::any_of(stage.params, [&](const std::string& name) { return reaches(key, stage, name); });
}

const ArrayInfo* find_resource(const StageInfo& stage, const std::string& key) {
  const auto found =
      std::ranges::find_if(stage.resources, [&](const auto& each) { return reaches(key, stage, each.name); });
  return found != stage.resources.end() ? &*found : nullptr;
}

template <typename Test>
bool any_stage(const std::vector<StageInfo>& stages, const std::string& key, Test test) {
  return std::ranges::any_of(stages, [&](const StageInfo& stage) { return test(stage, key); });
}

/// The pipeline's own first, so that they win a tie for the nearest.
std::vector<std::string> known_keys(const PipelineInfo& pipeline, bool addressed) {
  std::vector<std::string> keys;
  for (const auto* stages : {&pipeline.stages, &pipeline.known_stages}) {
    for (const StageInfo& stage : *stages) {
      const std::string prefix = addressed ? stage.name + "." : "";
      for (const std::string& name : stage.params) {
        keys.push_back(prefix + name);
      }
      for (const ArrayInfo& resource : stage.resources) {
        keys.push_back(prefix + resource.name);
      }
    }
  }
  return keys;
}

std::unique_ptr<formats::Source> fit_resource(std::unique_ptr<formats::Source> source, const ArrayInfo& declared) {
  const int most = declared.ranks.empty() ? Shape::max_rank : std::ranges::max(declared.ranks);
  while (source->frame.shape.rank() > most && source->frame.shape[0] == 1) {
    source = formats::pick(std::move(source), 0);
  }
  if (source->frame.shape.rank() > most) {
    throw Error(Code::shape, source->name, " is ", source->frame, ", but the resource ", declared.name, " has ",
                list_of(declared.ranks), " axes (", declared.help, ")",
                source->details.colour == true ? "" : "; FILE:0 picks the first of a series");
  }
  return formats::convert_for(std::move(source), declared.dtypes, "the resource " + declared.name);
}

}  // namespace

std::pair<std::string, std::string> split_assignment(const std::string& flag, const std::string& text) {
  const std::size_t equals = text.find('=');
  const std::size_t first = text.find_first_not_of(' ');
  const std::size_t value = equals == std::string::npos ? equals : text.find_first_not_of(' ', equals + 1);
  if (value == std::string::npos || first == equals) {
    throw UsageError(flag, " takes a name, = and a value, not ", quote(text));
  }
  return {text.substr(first, text.find_last_not_of(' ', equals - 1) + 1 - first), text.substr(value)};
}

void Settings::add_file(const std::string& path) {
  std::vector<toml::Node> entries = toml::flatten(toml::parse_file(path));
  // Within one file, `stage.key` wins over `key` wherever it stands.
  std::stable_partition(entries.begin(), entries.end(),
                        [](const toml::Node& entry) { return entry.name.find('.') == std::string::npos; });
  for (const toml::Node& entry : entries) {
    const std::string& key = entry.name;
    if (any_stage(pipeline_.stages, key, has_param)) {
      set(key, entry.value, entry.where);
    } else if (any_stage(pipeline_.stages, key, find_resource)) {
      if (entry.value.kind() != Value::Kind::text) {
        throw Error(Code::invalid, entry.where, ": ", key, " is a resource; give the name of its file, in quotes");
      }
      set_resource(key, std::filesystem::path(path).parent_path() / entry.value.text());
    } else if (!any_stage(pipeline_.known_stages, key, has_param) &&
               !any_stage(pipeline_.known_stages, key, find_resource)) {
      throw Error(Code::invalid, entry.where, ": no kernel has a parameter ", quote(key), "; ",
                  nearest_name_hint(key, known_keys(pipeline_, key.find('.') != std::string::npos)));
    }
  }
}

void Settings::set(const std::string& key, const Value& value, const std::string& where) {
  for (const StageInfo& stage : pipeline_.stages) {
    params.erase(stage.name + "." + key);
    places_.erase(stage.name + "." + key);
  }
  params[key] = value;
  places_[key] = where;
}

void Settings::load_resources() {
  std::vector<std::pair<const StageInfo*, std::unique_ptr<formats::Source>>> shown;
  for (const auto& [name, file] : resource_files_) {
    auto source = formats::open_input(file);
    const auto stage =
        std::ranges::find_if(pipeline_.stages, [key = name](const auto& each) { return find_resource(each, key); });
    if (stage != pipeline_.stages.end()) {
      source = fit_resource(std::move(source), *find_resource(*stage, name));
    }
    resources[name] = formats::read_all(*source);
    if (stage != pipeline_.stages.end() && reaches(name, *stage, "image")) {
      shown.emplace_back(&*stage, std::move(source));
    }
  }
  for (const auto& [stage, source] : shown) {
    add_header(*stage, *source);
  }
}

void Settings::add_header(const StageInfo& stage, const formats::Source& source) {
  const auto is_given = [&](const std::string& name) {
    const auto names_it = [&](const auto& entry) { return reaches(entry.first, stage, name); };
    return std::ranges::any_of(params, names_it) || std::ranges::any_of(resources, names_it);
  };
  const auto suggest = [&](const std::string& name, const Value& value) {
    if (has_param(stage, name) && !is_given(name)) {
      set(stage.name + "." + name, value, "the header of " + source.name);
    }
  };
  const formats::Details& details = source.details;
  if (source.palette && find_resource(stage, "lut") != nullptr && !is_given("lut") && !is_given("level") &&
      !is_given("colormap")) {
    resources[stage.name + ".lut"] = *source.palette;
    suggest("lut_first", details.palette_first);
  }
  if (details.window) {
    constexpr std::array curves{"linear", "exact", "sigmoid"};
    suggest("level", {details.window->centre, details.window->width});
    suggest("level_shape", curves.at(static_cast<std::size_t>(details.window->curve)));
  }
  if (details.inverted) {
    suggest("colormap", "inverted");
  }
}

Error Settings::locate(const Error& error) const {
  const std::string_view message = error.what();
  // The longest key that fits, since `stage.key` wins over `key`.
  const std::string* place = nullptr;
  std::size_t longest = 0;
  for (const auto& [key, where] : places_) {
    const bool addressed = key.find('.') != std::string::npos;
    if (!where.empty() && key.size() > longest &&
        message.find((addressed ? " " : ".") + key + " is ") != std::string_view::npos) {
      place = &where;
      longest = key.size();
    }
  }
  return place != nullptr ? Error(error.code(), *place, ": ", message) : error;
}

}  // namespace framering::cli
