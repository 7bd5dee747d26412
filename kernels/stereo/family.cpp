#include "kernels/stereo/family.hpp"

#include "kernels/stereo/rectify.hpp"
#include "kernels/stereo/sgm.hpp"
#include "kernels/stereo/window_stats.hpp"
#include "kernels/stereo/zncc.hpp"

namespace framering::stereo {
namespace {

enum class ChannelOrder { rgb, bgr };

void check_sides(const std::string& name, const Shape& shape) {
  if (shape[0] > max_side || shape[1] > max_side) {
    throw Error(Code::limit, name, " has the shape ", shape, "; a side may hold at most ", max_side, " pixels");
  }
}

ImageLayout layout_of(const PlanContext& context, std::size_t input) {
  const Frame& frame = context.inputs[input];
  const std::string name = "input " + context.kernel->inputs[input].name;
  if (frame.shape.rank() == 3 && frame.shape[2] != 3 && frame.shape[2] != 4) {
    throw Error(Code::shape, name, " has the shape ", frame.shape, "; it must be [h, w], [h, w, 3] or [h, w, 4]");
  }
  check_sides(name, frame.shape);
  ImageLayout layout{frame.dtype, static_cast<int>(frame.shape[1]), static_cast<int>(frame.shape[0])};
  if (frame.shape.rank() == 3) {
    const bool blue_first = context.choice<ChannelOrder>("channel_order") == ChannelOrder::bgr;
    layout.channels = static_cast<int>(frame.shape[2]);
    layout.first_weight = blue_first ? 11 : 30;
    layout.second_weight = 59;
    layout.third_weight = blue_first ? 30 : 11;
  }
  return layout;
}

/// Buffers are sized when the channel opens, so an earlier stage may not shrink the images later.
Status describe_outputs(const Update& update, const std::vector<Frame>& at_open, const Frame& output) {
  for (std::size_t input = 0; input < at_open.size(); ++input) {
    const Shape& now = update.inputs[input].shape;
    const Shape& then = at_open[input].shape;
    if (now != then) {
      return Status::failure(Code::shape, "an image is %ld x %ld; it must stay %ld x %ld, as when the channel opened",
                             now[1], now[0], then[1], then[0]);
    }
  }
  std::fill(update.outputs.begin(), update.outputs.end(), output);
  return {};
}

class WindowStatsPlan final : public Plan {
 public:
  explicit WindowStatsPlan(PlanContext& context)
      : inputs_(context.inputs), stats_{layout_of(context, 0), context.integer("radius")} {
    traits.streamed_outputs = stats_.image.dtype == float32 ? 0b00 : 0b11;
    if (context.device->backend == Backend::cuda) {
      // Column sums for every fourth row, or wide ones for every second.
      traits.working_bytes_per_job = static_cast<std::size_t>(stats_.image.width) * (stats_.image.height + 3) *
                                     (stats_.narrow() ? sizeof(NarrowSums) / 4 : sizeof(WideSums) / 2);
    }
  }

  Status update(const Update& update) override {
    return describe_outputs(update, inputs_, {float32, {stats_.image.height, stats_.image.width}, inputs_[0].geometry});
  }

  std::unique_ptr<Runner> cpu(Setup& setup) override { return make_window_stats_cpu(stats_, setup); }
  std::unique_ptr<Runner> cuda(Setup& setup) override {
    return FRAMERING_CUDA_RUNNER(make_window_stats_cuda(stats_, setup));
  }

 private:
  std::vector<Frame> inputs_;
  WindowStats stats_;
};

class StereoPlan final : public Plan {
 public:
  explicit StereoPlan(PlanContext& context)
      : inputs_(context.inputs), maps_{context.resource("left_map"), context.resource("right_map")} {
    read_images(context);
    read_search(context);
    traits.streamed_outputs = 0b111;
    traits.working_bytes = working_bytes(*context.device);
    if (traits.working_bytes > context.device->memory_bytes) {
      throw Error(Code::limit, "a search of ", search_.width, " x ", search_.height, " pixels and ",
                  search_.disparities, " disparities needs ", format_bytes(static_cast<double>(traits.working_bytes)),
                  ", and ", context.device->name, " has ",
                  format_bytes(static_cast<double>(context.device->memory_bytes)),
                  "; use fewer disparities or smaller images");
    }
  }

  Status update(const Update& update) override {
    const auto geometry = maps_[left_view] == nullptr ? inputs_[left_view].geometry : std::nullopt;
    return describe_outputs(update, inputs_, {float32, {search_.height, search_.width}, geometry});
  }

  std::unique_ptr<Runner> cpu(Setup& setup) override { return make_stereo_cpu(search_, cameras(), setup); }
  std::unique_ptr<Runner> cuda(Setup& setup) override {
    return FRAMERING_CUDA_RUNNER(make_stereo_cuda(search_, cameras(), setup));
  }

 private:
  static float white_of(const ImageLayout& image) {
    return static_cast<float>(image.weight_sum() * (image.dtype == uint8 ? 255 : image.dtype == uint16 ? 65535 : 1));
  }

  [[nodiscard]] Shape rectified_shape(std::size_t view) const {
    if (maps_[view] == nullptr) {
      return {images_[view].height, images_[view].width};
    }
    const Shape& shape = maps_[view]->frame.shape;
    if (shape[2] != 2) {
      throw Error(Code::invalid, "resource ", maps_[view]->name, " has the shape ", shape,
                  "; it must be [h, w, 2], the source x and y of each rectified pixel");
    }
    check_sides("resource " + maps_[view]->name, shape);
    return {shape[0], shape[1]};
  }

  void read_images(const PlanContext& context) {
    images_ = {layout_of(context, left_view), layout_of(context, right_view)};
    if (images_[left_view].width != images_[right_view].width ||
        images_[left_view].height != images_[right_view].height) {
      throw Error(Code::shape, "left has the shape ", inputs_[left_view].shape, " and right ",
                  inputs_[right_view].shape, "; both must have the same height and width");
    }
    const Shape shape = rectified_shape(left_view);
    if (shape != rectified_shape(right_view)) {
      throw Error(Code::invalid, "after rectification left is ", shape, " and right ", rectified_shape(right_view),
                  "; give left_map and right_map the same height and width");
    }
    search_.height = static_cast<int>(shape[0]);
    search_.width = static_cast<int>(shape[1]);
    search_.left_white = white_of(images_[left_view]);
    search_.right_white = white_of(images_[right_view]);
  }

  void read_search(const PlanContext& context) {
    search_.disparities = context.integer("disparities");
    search_.padded = round_up(search_.disparities, context.device->backend == Backend::cpu ? cpu_vector : cuda_vector);
    search_.min_disparity = context.integer("min_disparity");
    search_.method = context.choice<Method>("method");
    search_.radius = context.integer("radius");
    search_.paths = context.integer("paths");
    if (search_.paths != 4 && search_.paths != max_paths) {
      throw Error(Code::invalid, "paths is ", search_.paths, "; it must be 4 or 8");
    }
    search_.p1 = context.integer("p1");
    search_.p2 = context.integer("p2");
    if (search_.p2 < search_.p1) {
      throw Error(Code::invalid, "p2 is ", search_.p2, "; it must be at least p1, which is ", search_.p1);
    }
    search_.uniqueness = static_cast<float>(context.real("uniqueness"));
    search_.lr_check = context.boolean("lr_check");
    search_.fill = context.boolean("fill");
    search_.disparity_offset = static_cast<float>(context.real("disparity_offset"));
    if (constexpr std::size_t depth = 2; context.wanted[depth]) {
      const double focal = context.real("focal");
      search_.focal_times_baseline = static_cast<float>(focal * context.real("baseline"));
    }
  }

  [[nodiscard]] std::size_t working_bytes(const DeviceInfo& device) const {
    const bool on_cpu = device.backend == Backend::cpu;
    const std::size_t common = search_.pixels() * (Planes::bytes_per_pixel + sizeof(float));
    if (search_.method == Method::sgm) {
      // Beside the costs, the CPU keeps their sum over the paths, and the GPU each path's own.
      return common + search_.pixels() * SgmPlanes::bytes_per_pixel +
             search_.cells() * (1 + (on_cpu ? sizeof(std::uint16_t) : search_.paths));
    }
    // The CPU keeps a row of column sums and of costs for each thread, and the GPU all costs.
    const auto pitch = static_cast<std::size_t>(ZnccPlanes::pitch(search_));
    return common +
           pitch * search_.height * (ZnccPlanes::bytes_per_column + (on_cpu ? 0 : views * sizeof(NarrowSums) / 4)) +
           (on_cpu ? pitch * search_.padded * device.processors * (sizeof(std::uint32_t) + sizeof(std::uint16_t))
                   : search_.cells() * sizeof(std::uint16_t));
  }

  [[nodiscard]] Cameras cameras() const {
    Cameras cameras;
    for (std::size_t view = 0; view < views; ++view) {
      cameras[view] = {images_[view], maps_[view] != nullptr ? reinterpret_cast<float*>(maps_[view]->data) : nullptr};
    }
    return cameras;
  }

  std::vector<Frame> inputs_;
  std::array<const Resource*, views> maps_;
  std::array<ImageLayout, views> images_;
  Search search_;
};

ArrayDecl image_input(const char* name) {
  return {name, "grey [h, w], or colour [h, w, 3 or 4]", {uint8, uint16, float32}, {2, 3}};
}

ArrayDecl map_resource(const char* name) {
  return {name, "[h, w, 2], the source x and y of each rectified pixel", {float32}, {3}, true};
}

Param channel_order() {
  return Param::choice("channel_order", {"rgb", "bgr"}, "the order of a colour image's channels");
}

std::vector<Param> stereo_params() {
  return {
      Param::choice("method", {"sgm", "zncc"}, "semi-global matching, or normalised cross-correlation of windows"),
      Param::integer("disparities", "how many disparities are searched").between(1, max_disparities).by_default(128),
      Param::integer("min_disparity", "the first disparity searched")
          .in("pixels")
          .between(-max_side, max_side)
          .by_default(0),
      Param::integer("radius", "zncc: the window reaches this far from its centre")
          .in("pixels")
          .between(1, max_radius)
          .by_default(4),
      Param::integer("paths", "sgm: 4 paths along the axes, or 8 with the diagonals")
          .between(4, max_paths)
          .by_default(4),
      Param::integer("p1", "sgm: the penalty for a change of one disparity; a match costs 0 to 31")
          .between(0, max_penalty)
          .by_default(24),
      Param::integer("p2", "sgm: the penalty for a larger change, eased towards p1 at the image's edges")
          .between(0, max_penalty)
          .by_default(100),
      Param::real("uniqueness", "a pixel whose confidence is lower is rejected").between(0, 1).by_default(0.1),
      Param::boolean("lr_check", "reject a pixel where the two views' disparities differ by more than 1")
          .by_default(true),
      Param::boolean("fill", "give a rejected pixel the smaller of the nearest valid disparities in its row")
          .by_default(false),
      Param::real("focal", "the rectified cameras' focal length")
          .in("pixels")
          .above(0)
          .when_absent("there is no depth"),
      Param::real("baseline", "the distance between the cameras, in the unit that depth will have")
          .above(0)
          .when_absent("there is no depth"),
      Param::real("disparity_offset", "the right principal point's x less the left one's").in("pixels").by_default(0),
      channel_order(),
  };
}

}  // namespace

void add_kernels(Registry& registry) {
  registry.add({.name = "window_stats",
                .family = "stereo",
                .help = "The mean and the standard deviation of grey in a square around each pixel.",
                .inputs = {image_input("image")},
                .outputs = {{"mean", "float32 [h, w]"}, {"std", "float32 [h, w], of the population"}},
                .params = {Param::integer("radius", "the square reaches this far from its centre")
                               .in("pixels")
                               .between(0, max_radius)
                               .by_default(4),
                           channel_order()},
                .plan = make_plan<WindowStatsPlan>});
  registry.add(
      {.name = "stereo",
       .family = "stereo",
       .help = "Finds for each left pixel (x, y) the disparity d at which the right image shows it, (x - d, y).",
       .inputs = {image_input("left"), image_input("right")},
       .outputs = {{"disparity", "float32 [h, w], in pixels; NaN where rejected"},
                   {"confidence", "float32 [h, w], 1 - best / second-best cost"},
                   {"depth", "float32 [h, w], focal * baseline / (d + disparity_offset); NaN unless positive"}},
       .resources = {map_resource("left_map"), map_resource("right_map")},
       .params = stereo_params(),
       .plan = make_plan<StereoPlan>});
}

}  // namespace framering::stereo
