// A Gaussian, one axis after another. Up to a radius of 8, a block does y of a tile into shared memory and then x, and
// the image crosses memory once. Otherwise, and along z, a pass of its own takes each tap from the cache.
#include "kernels/image/kernels.hpp"
#include "kernels/runtime/stage/image_axes.hpp"
#include "kernels/runtime/stage/portable_plan.cuh"
#include "kernels/runtime/stage/tile.cuh"

namespace framering::image {
namespace {

struct BlurTiles {
  static constexpr int side = 64;
  static constexpr int reach = 8;
  static constexpr int pitch = side + 2 * reach;
  /// A thread makes this many pixels of a column, which share their loads.
  static constexpr int strip = 16;
  static constexpr int threads = pitch * side / strip;
  static constexpr int registers = 64;
  static constexpr std::size_t shared_bytes = side * pitch * sizeof(float);

  struct Line {
    int radius;
    /// From the middle outwards.
    float weights[reach + 1];

    /// `values` has `reach` more at each end.
    template <int Count>
    FRAMERING_HD void filter(const float* values, float (&sums)[Count]) const {
      repeat<Count>([&](int k) { sums[k] = weights[0] * values[reach + k]; });
      const auto add_taps = [&](int farthest) {
        repeat<reach>([&](int before) {
          const int away = before + 1;
          if (away <= farthest) {
            repeat<Count>(
                [&](int k) { sums[k] += weights[away] * (values[reach + k - away] + values[reach + k + away]); });
          }
        });
      };
      // Only the widest is limited by its instructions, so it goes without the tests.
      if (radius == reach) {
        add_taps(reach);
      } else {
        add_taps(radius);
      }
    }
  };

  Tiling<side, side> tiling;
  TypedBuffer input;
  TypedBuffer output;
  Line lines[2];

  template <typename Block>
  FRAMERING_HD void operator()(Block block, Place place) const {
    auto* columns = block.template shared<float>();
    const int left = tiling.left(place);
    const int top = tiling.top(place);
    const Sheet from = tiling.sheet(input, place);
    for (unsigned item = block.thread(); item < threads; item += block.threads()) {
      const unsigned first = item / pitch * strip * pitch + item % pitch;
      float values[strip + 2 * reach];
      const int x = clamp_index(left - reach + static_cast<int>(item % pitch), from.width);
      const int y = top - reach + static_cast<int>(item / pitch * strip);
      if (top >= reach && top + side + reach <= from.height) {
        gather(
            from.elements, [&](int k) { return from.at(x, y) + k * from.at(0, 1); }, values);
      } else {
        gather(
            from.elements, [&](int k) { return from.at(x, clamp_index(y + k, from.height)); }, values);
      }
      float sums[strip];
      lines[1].filter(values, sums);
      repeat<strip>([&](int k) { columns[first + k * pitch] = sums[k]; });
    }
    block.sync();
    const Sheet to = tiling.sheet(output, place);
    FRAMERING_KEEP_LOOP
    for (unsigned item = block.thread(); item < side * side / 4; item += block.threads()) {
      const int x = item % (side / 4) * 4;
      const int y = item / (side / 4);
      float values[4 + 2 * reach];
      repeat<1 + reach / 2>([&](int k) {
        const Quad<float> quad = reinterpret_cast<const Quad<float>*>(columns + y * pitch + x)[k];
        repeat<4>([&](int i) { values[4 * k + i] = quad.at[i]; });
      });
      Quad<float> sums[1];
      lines[0].filter(values, sums[0].at);
      to.store_four(left + x, top + y, sums);
    }
  }
};

/// A thread makes eight elements along the axis, which share their loads.
template <typename Real>
struct BlurAxis {
  static constexpr int strip = 8;
  TypedBuffer input;
  TypedBuffer output;
  /// The array as [any, length, inner].
  unsigned inner;
  int length;
  int radius;
  /// All taps, with `strip - 1` zeros before them and `2 * strip` after.
  const Real* weights;

  FRAMERING_HD void operator()(Place place) const {
    const unsigned strips = (length - 1) / strip + 1;
    const unsigned line = place.x / inner;
    const unsigned outer = line / strips;
    const int first = static_cast<int>(line - outer * strips) * strip;
    const unsigned start = outer * length * inner + (place.x - line * inner);
    Real sums[strip] = {};
    FRAMERING_KEEP_LOOP
    for (int done = 0; done < 2 * radius + strip; done += strip) {
      Real values[strip];
      gather(
          input.of(place.job), [&](int k) { return start + clamp_index(first - radius + done + k, length) * inner; },
          values);
      Real near[2 * strip - 1];
      repeat<2 * strip - 1>([&](int k) { near[k] = weights[done + k]; });
      repeat<strip * strip>(
          [&](int k) { add_tap(sums[k % strip], near[strip - 1 + k / strip - k % strip], values[k / strip]); });
    }
    scatter(output.of(place.job), start + first * inner, inner, sums, length - first);
  }
};

class BlurPlan final : public PortablePlan<BlurPlan> {
 public:
  explicit BlurPlan(PlanContext& context) : axes_("the image", context.inputs[0]), input_(context.inputs[0]) {
    std::vector<double> sigmas = context.reals("sigma");
    if (std::ssize(sigmas) > axes_.dimensions()) {
      throw Error(Code::shape, "sigma is ", context.value("sigma"), ", but the image ", input_.shape, " has no z axis");
    }
    sigmas.resize(static_cast<std::size_t>(axes_.dimensions()), sigmas.size() == 1 ? sigmas[0] : 0);
    sigmas.resize(3, 0);
    std::transform(sigmas.begin(), sigmas.end(), taps_.begin(), gaussian);
    tiled_ = fits_float(input_.dtype) && std::max(radius(0), radius(1)) <= BlurTiles::reach;
    for (int axis = 2; axis >= (tiled_ ? 2 : 0); --axis) {
      if (radius(axis) > 0 || axis == 0) {
        passes_.push_back(axis);
      }
    }
    scratch_.resize(passes_.size() - (tiled_ ? 0 : 1));
    scratch_bytes_ = round_up(Frame{working_dtype(), input_.shape}.bytes(), 256);
    traits.working_bytes_per_job = scratch_.size() * scratch_bytes_;
  }

  Status update(const Update& update) override {
    update.outputs[0] = input_ = update.inputs[0];
    return {};
  }

  void prepare(Setup& setup) override {
    for (Buffer& scratch : scratch_) {
      scratch = {setup.allocate<std::byte>(scratch_bytes_ * static_cast<std::size_t>(setup.max_jobs)), scratch_bytes_};
    }
    for (const int axis : passes_) {
      constexpr std::size_t strip = BlurAxis<float>::strip;
      std::vector<double> padded(strip - 1);
      padded.insert(padded.end(), taps_.at(axis).begin(), taps_.at(axis).end());
      padded.resize(padded.size() + 2 * strip);
      if (fits_float(input_.dtype)) {
        tables_.at(axis) = setup.upload(std::vector<float>(padded.begin(), padded.end()));
      } else {
        tables_.at(axis) = setup.upload(padded);
      }
    }
  }

  template <typename On>
  void launch(const On& on, const Batch& batch) const {
    TypedBuffer from{batch.inputs[0], input_.dtype};
    const TypedBuffer output{batch.outputs[0], input_.dtype};
    for (std::size_t pass = 0; pass < passes_.size(); ++pass) {
      const TypedBuffer to = pass < scratch_.size() ? TypedBuffer{scratch_[pass], working_dtype()} : output;
      if (fits_float(input_.dtype)) {
        along<float>(on, passes_[pass], from, to, batch.jobs);
      } else {
        along<double>(on, passes_[pass], from, to, batch.jobs);
      }
      from = to;
    }
    if (tiled_) {
      BlurTiles tiles{{axes_.extent(input_.shape)}, from, output, {}};
      for (int axis = 0; axis < 2; ++axis) {
        tiles.lines[axis].radius = radius(axis);
        std::copy(taps_.at(axis).begin() + radius(axis), taps_.at(axis).end(), tiles.lines[axis].weights);
      }
      on.blocks({tiles.tiling.blocks(axes_.planes(input_.shape), batch.jobs), BlurTiles::shared_bytes, 16}, tiles);
    }
  }

 private:
  /// Cut at four sigma, and summing to 1.
  static std::vector<double> gaussian(double sigma) {
    const auto radius = static_cast<int>(std::lround(4 * sigma));
    std::vector<double> taps;
    for (int away = -radius; away <= radius; ++away) {
      taps.push_back(away == 0 ? 1 : std::exp(-0.5 * away * away / (sigma * sigma)));
    }
    const double sum = std::accumulate(taps.begin(), taps.end(), 0.0);
    std::transform(taps.begin(), taps.end(), taps.begin(), [&](double tap) { return tap / sum; });
    return taps;
  }

  [[nodiscard]] int radius(int axis) const { return static_cast<int>(taps_.at(axis).size() / 2); }
  [[nodiscard]] DType working_dtype() const { return fits_float(input_.dtype) ? float32 : float64; }

  template <typename Real, typename On>
  void along(const On& on, int axis, const TypedBuffer& from, const TypedBuffer& to, int jobs) const {
    const Extent extent = axes_.extent(input_.shape);
    const int length = std::array{extent.width, extent.height, extent.depth}.at(axis);
    const auto inner = static_cast<unsigned>(extent.offset(axis == 0 ? 1 : 0, axis == 1 ? 1 : 0, axis == 2 ? 1 : 0));
    const auto items = static_cast<int>(input_.shape.count() / length * ((length - 1) / BlurAxis<Real>::strip + 1));
    for_each_item(on, {items, 1, 1, jobs},
                  BlurAxis<Real>{from, to, inner, length, radius(axis), static_cast<const Real*>(tables_.at(axis))});
  }

  ImageAxes axes_;
  Frame input_;
  /// For x, y and z.
  std::array<std::vector<double>, 3> taps_;
  std::array<const void*, 3> tables_{};
  /// The axes that have a pass of their own, after which `tiled_` does y and x.
  std::vector<int> passes_;
  bool tiled_ = false;
  std::vector<Buffer> scratch_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

Kernel blur_kernel() {
  return {.name = "blur",
          .family = "image",
          .help = "Smooths an image or a volume with a Gaussian, cut at four sigma.",
          .inputs = {{"image", "[y, x] or [z, y, x], with any channels last", real_dtypes()}},
          .outputs = {{"image", "like the input; the edge pixel repeats"}},
          .params = {Param::real("sigma", "one for all axes, or [x, y] or [x, y, z]; 0 leaves an axis alone")
                         .in("pixels")
                         .list(1, 3)
                         .between(0, 100)
                         .required()},
          .plan = make_plan<BlurPlan>};
}

}  // namespace framering::image
