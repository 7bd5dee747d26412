#include "kernels/view/family.hpp"

#include <numbers>

#include "kernels/view/renderer.hpp"

namespace framering::view {
namespace {

constexpr int longest_image_side = 65536;
constexpr int longest_picture_side = 32768;
constexpr int most_entries = 65536;
constexpr double default_width = 1600;
constexpr double default_height = 1200;
/// Beyond these, float32 weights and float64 positions would no longer be exact to a grey level.
constexpr double most_zoom = 1e4;
constexpr double farthest_centre = 1e9;

/// In the order of the parameters' choices.
enum class LevelShape { automatic, linear, exact, sigmoid };
enum class Colormap { gray, inverted, hot };

Storage storage_of(DType dtype) {
  return dtype == uint8    ? Storage::uint8
         : dtype == uint16 ? Storage::uint16
         : dtype == int16  ? Storage::int16
                           : Storage::float32;
}

/// Cosine and sine, exact at quarter turns. So are angles too near one to move any pixel.
std::pair<double, double> turn(double degrees) {
  constexpr double negligible_deg = 1e-9;
  int quarters = 0;
  const double rest = std::remquo(std::fmod(degrees, 360), 90, &quarters);
  const double radians = std::abs(rest) < negligible_deg ? 0 : rest * std::numbers::pi / 180;
  std::pair result(std::cos(radians), std::sin(radians));
  for (int n = 0; n < (quarters + 4) % 4; ++n) {
    result = {-result.second, result.first};
  }
  return result;
}

class ViewPlan final : public Plan {
 public:
  explicit ViewPlan(PlanContext& context)
      : filter_(context.choice<Filter>("filter")), level_shape_(context.choice<LevelShape>("level_shape")) {
    scene_.image = context.resource("image");
    scene_.lut = context.resource("lut");
    const Frame& image = image_of(context);
    scene_.source = {.storage = storage_of(image.dtype), .edge = context.choice<Edge>("edge")};
    set_image_size(image.shape);
    scene_.may_use_area = filter_ == Filter::automatic || filter_ == Filter::area;
    scene_.flip_y = context.boolean("flip_y");
    if (level_shape_ == LevelShape::automatic) {
      level_shape_ = image.dtype == float32 ? LevelShape::exact : LevelShape::linear;
    }
    read_shading(context);

    const double shrink = std::min({1.0, default_width / scene_.source.width, default_height / scene_.source.height});
    default_size_ = {std::max(1.0, std::round(scene_.source.width * shrink)),
                     std::max(1.0, std::round(scene_.source.height * shrink))};
    set_size(context.has("size") ? context.reals("size") : std::vector<double>());

    traits.streamed_outputs = 1;
    traits.working_bytes = scene_.picture_bytes() + (scene_.lut != nullptr ? 2 * scene_.lut->frame.bytes() : 0);
    (scene_.image != nullptr ? traits.working_bytes : traits.working_bytes_per_job) +=
        Renderer::bytes_per_image(scene_);
  }

  Status update(const Update& update) override {
    if (scene_.image == nullptr) {
      set_image_size(update.inputs[0].shape);
    }
    set_size(update.live("size"));
    update.outputs[0] = {uint8, {scene_.height, scene_.width, 4}};
    aim(update);
    return set_level(update.live("level"));
  }

  std::unique_ptr<Runner> cpu(Setup& setup) override { return make_view_cpu(scene_, setup); }
  std::unique_ptr<Runner> cuda(Setup& setup) override { return FRAMERING_CUDA_RUNNER(make_view_cuda(scene_, setup)); }

 private:
  [[nodiscard]] const Frame& image_of(const PlanContext& context) const {
    if (context.inputs.empty() == (scene_.image == nullptr)) {
      throw Error(Code::invalid, context.inputs.empty() ? "there is no image" : "there are two images",
                  "; give either an input, or the resource image for one that stays on the device");
    }
    const Frame& image = scene_.image != nullptr ? scene_.image->frame : context.inputs[0];
    if (std::max(image.shape[0], image.shape[1]) > longest_image_side) {
      throw Error(Code::limit, "the image is ", image.shape, "; a side may have at most ", longest_image_side,
                  " pixels");
    }
    return image;
  }

  void set_image_size(const Shape& shape) {
    scene_.source.height = static_cast<int>(shape[0]);
    scene_.source.width = static_cast<int>(shape[1]);
  }

  void set_size(std::span<const double> given) {
    const std::span<const double> size = given.empty() ? default_size_ : given;
    scene_.width = static_cast<int>(size[0]);
    scene_.height = static_cast<int>(size[1]);
  }

  void read_shading(const PlanContext& context) {
    Shading& shading = scene_.shading;
    const auto colormap = context.choice<Colormap>("colormap");
    shading.sigmoid = level_shape_ == LevelShape::sigmoid;
    shading.gain = colormap == Colormap::hot ? 3 : colormap == Colormap::inverted ? -1 : 1;
    shading.bias = colormap == Colormap::inverted ? 1 : 0;
    shading.stagger = colormap == Colormap::hot ? 1 : 0;
    shading.mix = shading.sigmoid || colormap == Colormap::hot ? Mix::curve : Mix::linear;
    if (scene_.lut != nullptr) {
      const Shape& shape = scene_.lut->frame.shape;
      if (shape[0] > most_entries || (shape[1] != 3 && shape[1] != 4)) {
        throw Error(Code::shape, "resource lut has the shape ", shape, "; it must be [n, 3] or [n, 4] with n at most ",
                    most_entries);
      }
      shading.mix = Mix::table;
      shading.table_first = context.integer("lut_first");
      shading.table_last = static_cast<int>(shape[0]) - 1;
    }
    if (context.value("interpolate").text() == "values") {
      shading.mix = Mix::values;
    }
    shading.bgra = context.value("format").text() == "bgra";
    std::vector<double> border = context.reals("border_color");
    border.resize(4, 255);
    for (unsigned channel = 0; channel < 4; ++channel) {
      shading.border |= static_cast<std::uint32_t>(border[channel]) << 8 * channel;
    }
  }

  void aim(const Update& update) {
    const double width = scene_.source.width;
    const double height = scene_.source.height;
    const std::span<const double> zoom = update.live("zoom");
    const std::span<const double> centre = update.live("center");
    scene_.zoom = zoom.empty() ? std::min(scene_.width / width, scene_.height / height) : zoom[0];
    scene_.filter = filter_ != Filter::automatic ? filter_ : scene_.zoom < 1 ? Filter::area : Filter::bilinear;

    const auto [cos, sin] = turn(update.live_number("rotate_deg"));
    const double u = (1 - scene_.width) / (2 * scene_.zoom);
    const double v = (1 - scene_.height) / (2 * scene_.zoom);
    scene_.mapping = {.x = (centre.empty() ? width / 2 : centre[0]) + (u * cos - v * sin),
                      .y = (centre.empty() ? height / 2 : centre[1]) + (u * sin + v * cos),
                      .xi = cos / scene_.zoom,
                      .yi = sin / scene_.zoom,
                      .xj = -sin / scene_.zoom,
                      .yj = cos / scene_.zoom};
  }

  Status set_level(std::span<const double> level) {
    scene_.automatic_level = level.empty() && scene_.lut == nullptr;
    if (level.empty() || scene_.lut != nullptr) {
      return {};
    }
    const bool linear = level_shape_ == LevelShape::linear;
    if (linear ? level[1] < 1 : level[1] <= 0) {
      return Status::failure(Code::invalid, "level is [%g, %g]; its width must be %s", level[0], level[1],
                             linear ? "1 or more, unless level_shape is \"exact\"" : "above 0");
    }
    scene_.shading.ramp = linear ? Ramp::around(level[0] - 0.5, level[1] - 1) : Ramp::around(level[0], level[1]);
    return {};
  }

  Scene scene_;
  Filter filter_;
  LevelShape level_shape_;
  std::array<double, 2> default_size_{};
};

std::vector<Param> parameters() {
  constexpr double largest_level = std::numeric_limits<float>::max();
  return {
      Param::integer("size", "[width, height] of the picture; a job's may not exceed the one at open")
          .in("pixels")
          .list(2)
          .between(1, longest_picture_side)
          .when_absent("the image's, scaled down to fit 1600 x 1200")
          .live(),
      Param::real("center", "[x, y] of the image at the middle of the picture; pixel k covers k to k + 1")
          .in("pixels")
          .list(2)
          .between(-farthest_centre, farthest_centre)
          .when_absent("the image's centre")
          .live(),
      Param::real("zoom", "picture pixels for each image pixel")
          .between(least_zoom, most_zoom)
          .when_absent("the whole image fits")
          .live(),
      Param::real("rotate_deg", "turns the image anticlockwise on the screen").in("degrees").by_default(0).live(),
      Param::real("level", "[centre, width] of the window of values; unused with a lut")
          .list(2)
          .between(-largest_level, largest_level)
          .when_absent("the image's minimum to its maximum")
          .live(),
      Param::choice("level_shape", {"auto", "linear", "exact", "sigmoid"},
                    "DICOM's window function; auto is exact for float32, else linear"),
      Param::choice("colormap", {"gray", "inverted", "hot"}, "the colours across the window; unused with a lut"),
      Param::integer("lut_first", "the pixel value that takes the first entry of the lut")
          .between(-most_entries, most_entries)
          .by_default(0),
      Param::choice("filter", {"auto", "nearest", "bilinear", "area"}, "auto is area below zoom 1, else bilinear"),
      Param::choice("interpolate", {"colors", "values"}, "mix the pixels' colours, or their values before colouring"),
      Param::choice("edge", {"border", "clamp", "wrap", "mirror"}, "what lies outside the image"),
      Param::integer("border_color", "[red, green, blue, alpha] of the border, and of NaN pixels")
          .list(3, 4)
          .between(0, 255)
          .by_default({0, 0, 0, 255}),
      Param::choice("format", {"rgba", "bgra"}, "the order of a pixel's bytes"),
      Param::boolean("flip_y", "put the bottom row first, for OpenGL").by_default(false),
  };
}

}  // namespace

void add_kernels(Registry& registry) {
  const std::vector<DType> pixels{uint8, uint16, int16, float32};
  registry.add({.name = "view",
                .family = "view",
                .help = "Pans, zooms and turns an image through a colour table or a window.",
                .inputs = {{"image", "[height, width]; absent if the image is a resource", pixels, {2}, true}},
                .outputs = {{"image", "uint8 [height, width, 4]"}},
                .resources = {{"image", "[height, width], an image that stays on the device", pixels, {2}, true},
                              {"lut", "[n, 3 or 4], the colour of each pixel value", {uint8}, {2}, true, true}},
                .params = parameters(),
                .plan = make_plan<ViewPlan>});
}

}  // namespace framering::view
