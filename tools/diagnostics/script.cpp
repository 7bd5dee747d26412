#include "tools/diagnostics/script.hpp"

#include <framering/text.hpp>

#include "ipc/wire/json.hpp"

namespace framering::cli {
namespace {

using wire::Json;
using LiveNumbers = std::array<double, wire::numbers_per_live_param>;

constexpr std::int64_t most_input_bytes = std::int64_t{1} << 44U;

/// Reads a struct that starts with its size, and returns what follows it.
template <typename Header>
std::span<const std::byte> split(std::span<const std::byte> content, Header& header) {
  if (content.size() >= sizeof header) {
    std::memcpy(&header, content.data(), sizeof header);
    if (header.size >= sizeof header && header.size <= content.size()) {
      return content.subspan(header.size);
    }
  }
  throw Error(Code::invalid, "a record of ", content.size(), " bytes is too short");
}

void expect_bytes(const char* what, std::size_t found, std::size_t described) {
  if (found != described) {
    throw Error(Code::invalid, what, " has ", found, " bytes, and its description ", described);
  }
}

}  // namespace

Script::Script(const std::filesystem::path& path) : file_(path) {
  const std::string name = quote(path.string());
  try {
    for (const RecordingFile::Record& record : file_.records()) {
      description.is_null() ? read_description(record.text()) : read_record(record);
    }
  } catch (const std::exception& error) {
    throw Error(Code::invalid, name, " is damaged: ", printable(error.what()));
  }
  if (description.is_null() || resources_read_ < options.resources.size()) {
    throw Error(Code::invalid, name, " was cut short before its first frame");
  }
}

void Script::read_description(std::string_view text) {
  description = wire::parse_object(text, "the description");
  wire::name_field(description, "producer");
  static_cast<void>(description.at("pipeline").get<std::string>());
  for (const Json& live : wire::list_field(description, "live", 64)) {
    live_.push_back(
        {wire::name_field(live, "stage") + "." + wire::name_field(live, "name"),
         static_cast<std::size_t>(wire::whole_number(live.at("count"), "count", 1, wire::numbers_per_live_param))});
    job_bytes_ += sizeof(LiveNumbers);
  }
  for (const Json& json : wire::list_field(description, "inputs", wire::max_inputs)) {
    Input& input = options.inputs.emplace_back(Input::like(json.get<Frame>()));
    input.strides = json.value("strides", input.strides);
    input.offset = wire::whole_field(json, "offset", 0, 0, most_input_bytes);
    input.buffer_bytes = wire::whole_number(json.at("bytes"), "bytes", 1, most_input_bytes);
    job_bytes_ += input.buffer_bytes;
  }
  for (const Json& resource : wire::list_field(description, "resources", wire::max_resources)) {
    options.resources.push_back({wire::name_field(resource, "name"), resource.get<Frame>()});
  }
  for (const Json& output : wire::list_field(description, "outputs", wire::max_outputs)) {
    options.outputs.push_back(wire::name_field(output, "name"));
  }
  options.params = wire::params_field(description, "params");
  options.slots = wire::whole_field(description, "slots", 0, 0, wire::max_slots);
  options.deadline_us = wire::whole_field(description, "deadline_us", 0, 0, UINT32_MAX);
  // Every recorded frame ran, so each must again.
  options.overflow = Overflow::wait;
  options.request = wire::to_text({{"stages", description.at("stages")}, {"defaults", description.at("defaults")}});
}

Frame Script::frame_of(const wire::UpdateRecord& update) const {
  Frame frame = options.resources.at(update.resource).frame;
  const wire::Rectangle& part = update.rectangle;
  if (part.rows < 1 || part.columns < 1 || part.rows > frame.shape.rows() || part.columns > frame.shape.columns()) {
    throw Error(Code::invalid, "an update does not fit its resource");
  }
  std::vector<std::int64_t> extents(frame.shape.begin(), frame.shape.end());
  std::copy_n(std::array{part.rows, part.columns}.begin(), std::min<std::size_t>(extents.size(), 2), extents.begin());
  return {frame.dtype, Shape(extents.data(), extents.data() + extents.size())};
}

void Script::read_record(const RecordingFile::Record& record) {
  if (record.kind == wire::RecordKind::resource) {
    ResourceData& resource = options.resources.at(resources_read_++);
    expect_bytes("a resource", record.content.size(), resource.frame.bytes());
    resource.data = record.content.data();
  } else if (record.kind == wire::RecordKind::job) {
    Job job{};
    job.rest = split(record.content, job.record);
    expect_bytes("a frame", job.rest.size(), job_bytes_);
    steps.emplace_back(job);
    ++frames;
    missed += job.record.missed;
    not_run += job.record.not_run;
  } else if (record.kind == wire::RecordKind::update) {
    Update update{};
    update.rows = split(record.content, update.record);
    expect_bytes("an update", update.rows.size(), frame_of(update.record).bytes());
    steps.emplace_back(update);
  } else if (record.kind == wire::RecordKind::end) {
    const Json totals = wire::parse_object(record.text(), "the end record");
    missed = totals.at("missed");
    not_run = totals.at("not_run");
    is_cut_short = false;
  }
}

void Script::fill(Slot& slot, const Job& job) const {
  const std::byte* next = job.rest.data();
  for (std::size_t index = 0; index < live_.size(); ++index, next += sizeof(LiveNumbers)) {
    if ((job.record.live_mask >> index & 1U) != 0) {
      LiveNumbers numbers;
      std::memcpy(numbers.data(), next, sizeof numbers);
      slot.set(live_[index].key.c_str(), std::span(numbers.data(), live_[index].numbers));
    }
  }
  for (std::uint32_t port = 0; port < options.inputs.size(); next += options.inputs[port++].buffer_bytes) {
    std::memcpy(slot.input<std::byte>(port).data(), next, options.inputs[port].buffer_bytes);
  }
}

void Script::apply(Channel& channel, const Update& update) const {
  channel.update_resource(options.resources[update.record.resource].name.c_str(), frame_of(update.record),
                          update.rows.data(), update.record.rectangle.row, update.record.rectangle.column);
}

}  // namespace framering::cli
