#include "tools/cli/workload.hpp"

#include <framering/text.hpp>
#include <random>

#include "ipc/toml/toml.hpp"
#include "ipc/wire/system.hpp"
#include "tools/formats/convert.hpp"
#include "tools/formats/format.hpp"

namespace framering::cli {
namespace {

/// Whole numbers from 0 to 127, which every dtype holds.
std::unique_ptr<formats::Source> noise(const PipelineOptions& options, unsigned seed) {
  const std::string name = "--shape";
  const Shape shape(options.shape.begin(), options.shape.end());
  Array array = formats::allocate(name, {parse_dtype(options.dtype).value_or(uint8), shape});
  std::vector<std::byte> values(static_cast<std::size_t>(shape.count()));
  std::ranges::generate(
      values, [random = std::minstd_rand(seed)]() mutable { return static_cast<std::byte>(random() >> 24U); });
  formats::cast_elements(uint8, values, array.frame.dtype, array.bytes);
  return formats::hold(name, std::move(array));
}

}  // namespace

void PipelineOptions::declare(Arguments& arguments) {
  arguments.text("PIPELINE", "", pipeline, "A configured pipeline, or kernels joined by commas", Arguments::required);
  arguments.texts("INPUT", "", inputs, "A file for each input; FILE:N picks an index, FILE.mat:NAME a variable");
  arguments.texts("--set", "KEY=VALUE", sets, "A parameter, as a TOML value or a bare word");
  arguments.texts("--params", "FILE", params_files, "A TOML file of parameters");
  arguments.texts("--resource", "NAME=FILE", resources, "An array that is sent once and kept");
  arguments.numbers("--axes", "A,B,...", axes, "Permute the inputs' axes, as numpy.transpose does");
  daemon.declare(arguments);
}

void PipelineOptions::declare_for_measuring(Arguments& arguments) {
  arguments.texts("-o,--output", "NAME", outputs, "An output to compute; by default the last stage's first");
  arguments.numbers("--shape", "N,N,...", shape, "Use noise of this shape in place of input files");
  arguments.choice("--dtype", {dtype_names.begin(), dtype_names.end()}, dtype, "The noise's type");
}

std::pair<std::string, std::string> split_output(const std::string& text) {
  const std::size_t end = text.find_first_of("=/");
  if (end == std::string::npos || text[end] != '=') {
    return {"", text};
  }
  return {text.substr(0, end), text.substr(end + 1)};
}

Workload::Workload(const Daemon& daemon, const PipelineOptions& options)
    : daemon_(daemon), name_(options.pipeline), info_(daemon.describe(name_)), settings_(info_) {
  if (!options.shape.empty() && !options.inputs.empty()) {
    throw UsageError("give input files or --shape, not both");
  }
  for (const std::string& path : options.params_files) {
    settings_.add_file(path);
  }
  // `stage.key` goes last, so that it wins over `key` in whichever order they were given.
  for (const bool addressed : {false, true}) {
    for (const std::string& text : options.sets) {
      if (const auto [key, value] = split_assignment("--set", text);
          addressed == (key.find('.') != std::string::npos)) {
        settings_.set(key, toml::parse_value(value), "");
      }
    }
  }
  for (const std::string& text : options.resources) {
    const auto [name, file] = split_assignment("--resource", text);
    settings_.set_resource(name, file);
  }
  settings_.load_resources();

  for (std::size_t port = 0; port < (options.shape.empty() ? options.inputs.size() : info_.inputs.size()); ++port) {
    auto source =
        options.shape.empty() ? formats::open_input(options.inputs[port], options.axes) : noise(options, port + 1);
    if (port < info_.inputs.size()) {
      const ArrayInfo& declared = info_.inputs[port];
      source = formats::convert_for(std::move(source), declared.dtypes, "the input " + declared.name);
    }
    parts_.push_back(source->frame);
    sources_.push_back(std::move(source));
  }
  for (const StageInfo& stage : info_.stages) {
    if (stage.reads_input && !sources_.empty()) {
      settings_.add_header(stage, *sources_[0]);
    }
  }
  for (const std::string& text : options.outputs) {
    const auto [name, file] = split_output(text);
    std::string output = resolve_output(name.empty() ? file : name);
    // A FILE alone stands for the default output, as in `run`.
    if (name.empty() && formats::is_output_name(file)) {
      output = resolve_output("");
    }
    if (std::ranges::find(outputs_, output) == outputs_.end()) {
      outputs_.push_back(output);
    }
  }
}

std::string Workload::resolve_output(const std::string& name) const {
  std::string found = name;
  for (const StageInfo& stage : info_.stages) {
    for (const auto& output : stage.outputs) {
      std::string whole = stage.name + "." + output.first;
      if (name == stage.name || name == whole || (name.empty() && &stage == &info_.stages.back())) {
        return whole;
      }
      found = name == output.first ? whole : found;
    }
  }
  return found;
}

bool Workload::has_declared_ranks() const {
  for (std::size_t port = 0; port < std::min(parts_.size(), info_.inputs.size()); ++port) {
    const std::vector<int>& ranks = info_.inputs[port].ranks;
    if (!ranks.empty() && std::ranges::find(ranks, parts_[port].shape.rank()) == ranks.end()) {
      return false;
    }
  }
  return true;
}

/// The inputs of the highest rank lose their leading axis; the others go with every job.
void Workload::choose_sequence() {
  const auto rank_of = [](const auto& source) { return source->frame.shape.rank(); };
  const formats::Source& longest = **std::ranges::max_element(sources_, {}, rank_of);
  jobs_ = longest.frame.shape[0];
  is_sequence_ = true;
  for (std::size_t port = 0; port < parts_.size(); ++port) {
    const formats::Source& source = *sources_[port];
    if (rank_of(&source) != rank_of(&longest)) {
      continue;
    }
    if (rank_of(&source) < (source.details.colour == true ? 4 : 2) || source.frame.shape[0] != jobs_) {
      jobs_ = 0;
    }
    parts_[port].shape = source.frame.shape.without_first();
  }
}

void Workload::split(int job_rank) {
  const Shape& whole = sources_.at(0)->frame.shape;
  parts_[0].shape = Shape(whole.end() - job_rank, whole.end());
  jobs_ = whole.count() / parts_[0].shape.count();
  is_chosen_ = true;
}

Channel Workload::open_as_chosen(bool no_spare_slots) {
  Options options = options_;
  std::ranges::transform(parts_, std::back_inserter(options.inputs), Input::like);
  options.slots = no_spare_slots && jobs_ == 1 ? 1 : options.slots;
  try {
    const std::int64_t start_ns = now_ns();
    Channel channel = framering::open(name_, options);
    open_ns_ = now_ns() - start_ns;
    options_ = std::move(options);
    is_chosen_ = true;
    return channel;
  } catch (const Error& error) {
    daemon_.explain(error);
    throw settings_.locate(error);
  }
}

Channel Workload::open(Options base, bool no_spare_slots) {
  options_ = std::move(base);
  options_.socket = daemon_.socket();
  options_.params = settings_.params;
  options_.outputs = options_.outputs.empty() ? outputs_ : options_.outputs;
  options_.inputs.clear();
  options_.resources.clear();
  for (const auto& [name, array] : settings_.resources) {
    options_.resources.push_back(ResourceData::of(name, array));
  }
  if (is_chosen_ || sources_.empty()) {
    return open_as_chosen(no_spare_slots);
  }

  const bool may_be_one_job = has_declared_ranks();
  std::string as_one_job;
  try {
    return open_as_chosen(no_spare_slots);
  } catch (const Error& error) {
    // With a rank that is not declared, the daemon may have met another fault first.
    if (error.code() != Code::shape && may_be_one_job) {
      throw;
    }
    as_one_job = error.what();
  }
  std::vector<std::string> files(sources_.size());
  std::ranges::transform(sources_, files.begin(),
                         [](const auto& source) { return concat(source->name, " (", source->frame, ")"); });
  choose_sequence();
  if (jobs_ == 0 || !has_declared_ranks()) {
    const bool lengths_differ =
        has_declared_ranks() && sources_.size() > 1 && sources_[0]->frame.shape[0] != sources_[1]->frame.shape[0];
    throw Error(Code::shape, list_of(files, " and "), ": ", as_one_job,
                lengths_differ ? "\nAs sequences, they differ in length." : "");
  }
  try {
    return open_as_chosen(no_spare_slots);
  } catch (const Error& error) {
    if (error.code() != Code::shape) {
      throw;
    }
    if (!may_be_one_job || as_one_job == error.what()) {
      throw Error(Code::shape, list_of(files, " and "), ": ", error.what());
    }
    throw Error(Code::shape, "the pipeline cannot take ", list_of(files, " and "), ".\nAs one job: ", as_one_job,
                "\nAs ", jobs_, " jobs: ", error.what());
  }
}

void Workload::fill(const Slot& slot, std::int64_t job) {
  for (std::uint32_t port = 0; port < parts_.size(); ++port) {
    const Frame& part = parts_[port];
    const bool is_whole = part.shape == sources_[port]->frame.shape;
    sources_[port]->read(is_whole ? 0 : job * part.shape.count(), slot.input<std::byte>(port).first(part.bytes()));
  }
}

void Workload::fill_all(Channel& channel) {
  for (std::uint32_t index = 0; index < channel.slots(); ++index) {
    const Slot slot = channel.acquire();
    fill(slot, slot.index() % jobs_);
  }
}

}  // namespace framering::cli
