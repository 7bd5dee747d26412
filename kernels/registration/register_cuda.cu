// The CUDA runner. A job is a few launches that prepare the volume, the search, and two launches for the outputs.
// The host never learns how many iterations the search takes: it launches enough for the most that are allowed,
// and a launch that finds the search ended returns at once.
#include "kernels/registration/layout.hpp"
#include "kernels/registration/prepare.cuh"
#include "kernels/registration/search.cuh"

namespace framering::registration {
namespace {

/// The search fills the GPU, so it gives way to other streams after iterations over this many voxels: about 250 us
/// on an H100, where each launch that is left unused costs 2 us.
constexpr int voxels_per_launch = 4'000'000;
/// A smaller level's iteration takes about as long, in barriers and the solve.
constexpr int least_iteration_voxels = 150'000;
/// The blur's radius on the reference's grid, and on any like it.
constexpr int usual_blur_radius = 10;

class RegisterCuda final : public Runner {
 public:
  RegisterCuda(const Layout& layout, const Resource& reference, Setup& setup)
      : layout_(layout),
        device_(setup.device.info()),
        reference_(layout.reference, setup),
        moving_(layout.moving, setup),
        state_(setup.allocate<gpu::State>(1)),
        mean_(setup.allocate<Weighted>(2 * layout.largest_count())),
        load_blocks_(device_.processors * 4),
        output_blocks_(device_.processors * cuda::require_launch(device_, gpu::resample_output, gpu::output_threads)),
        output_tiles_(gpu::tile_pieces(layout.output.size, {output_blocks_, gpu::output_threads / cuda::warp_size})),
        survey_parts_(setup.allocate<SurveySums>(load_blocks_)),
        pair_parts_(setup.allocate<PairSums>(output_blocks_)) {
    cuda::require_launch(device_, gpu::begin_job, gpu::lone_threads);
    cuda::require_launch(device_, gpu::iterate, gpu::search_threads);
    plan_search(setup);
    take_reference(reference, setup.stream);
  }

  void resource_changed(const Resource& reference, const Region& /*region*/, Stream stream) override {
    take_reference(reference, stream);
  }

  void run(const Batch& batch) override {
    const Stream stream = batch.stream;
    const int coarsest = layout_.method.levels - 1;
    for (int job = 0; job < batch.jobs; ++job) {
      const gpu::Parts<SurveySums> parts = load(batch.inputs[0].job<const std::byte>(job), moving_, stream);
      cuda::launch(gpu::begin_job, {1, gpu::lone_threads, 0, stream}, parts, layout_.moving.grids[0].to_world,
                   layout_.method, layout_.levels[coarsest], reference_.plain(coarsest), moving_.plain(coarsest),
                   state_);
      remove_shading(moving_, &state_->moving, quads_, stream);
      for (int launch = 0; launch < search_launches_; ++launch) {
        cuda::launch(gpu::iterate, {dim3(device_.processors), gpu::search_threads, 0, stream, true}, search_);
      }
      finish(batch, job);
    }
  }

 private:
  static cuda::LaunchShape pass(int threads, Stream stream) {
    return {dim3(ceil_div(threads, gpu::pass_threads)), gpu::pass_threads, 0, stream};
  }

  void plan_search(Setup& setup) {
    const int parts_per_axis = device_.processors / 3;
    if (parts_per_axis == 0) {
      throw Error(Code::limit, "the search needs 3 multiprocessors, and ", device_.name, " has ", device_.processors);
    }
    if (layout_.method.cubic) {
      quads_ = setup.allocate<float4>(count_of(moving_.even.size));
    }
    gpu::Levels levels{};
    std::int64_t most_cost = 0;
    for (const Level& level : layout_.levels) {
      const int index = static_cast<int>(responses_.size());
      gpu::LevelWork work{.level = level,
                          .moving = moving_.searched(index),
                          .quads = index == 0 ? quads_ : nullptr,
                          .tiles = gpu::tile_pieces(level.size, {device_.processors, gpu::search_warps}),
                          .cost = std::clamp(count_of(level.size), least_iteration_voxels, voxels_per_launch)};
      Triple<Complex*>& responses = responses_.emplace_back();
      for (int axis = 0; axis < 3; ++axis) {
        work.responses[axis] = responses[axis] = setup.allocate<Complex>(count_of(level.size));
        work.lines[axis] = gpu::line_pieces(level.size, axis, {parts_per_axis, gpu::search_warps});
      }
      levels[index] = work;
      most_cost += std::int64_t{work.cost} * layout_.method.iterations;
    }
    search_ = {.method = layout_.method,
               .levels = setup.upload(std::vector{levels}),
               .state = state_,
               .warped = setup.allocate<float>(count_of(layout_.output.size)),
               .parts = setup.allocate<Moments<float>>(3 * parts_per_axis),
               .parts_per_axis = parts_per_axis,
               .budget = voxels_per_launch};
    search_launches_ = static_cast<int>(ceil_div(most_cost, voxels_per_launch));
  }

  gpu::Parts<SurveySums> load(const std::byte* data, const Images& images, Stream stream) const {
    const Image& whole = images.grids[0];
    const int blocks = std::min(load_blocks_, ceil_div(count_of(whole.size), 4 * gpu::pass_threads));
    visit_as<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t, float, double>(
        images.layout.dtype, [&]<typename T>(T) {
          cuda::launch(gpu::load_volume<T>, pass(blocks * gpu::pass_threads, stream), data, whole, survey_parts_);
        });
    for (std::size_t grid = 1; grid < images.grids.size(); ++grid) {
      cuda::launch(gpu::halve_volume, pass(count_of(images.grids[grid].size), stream), images.grids[grid - 1],
                   images.grids[grid]);
    }
    return {survey_parts_, blocks};
  }

  void remove_shading(const Images& images, const Survey* survey, float4* quads, Stream stream) const {
    constexpr int usual = usual_blur_radius;
    constexpr int widest = Blur::max_radius;
    const Image& plain = images.plain(0);
    const auto& [along_x, along_y, along_z] = images.layout.blur;
    Weighted* first = mean_;
    Weighted* second = mean_ + layout_.largest_count();
    cuda::launch(along_z.radius <= usual ? gpu::blur_z<usual> : gpu::blur_z<widest>,
                 pass(gpu::blur_threads(plain.size, 2), stream), plain, along_z, first);
    cuda::launch(along_y.radius <= usual ? gpu::blur_y<usual> : gpu::blur_y<widest>,
                 pass(gpu::blur_threads(plain.size, 1), stream), first, plain.size, along_y, second);
    cuda::launch(along_x.radius <= usual ? gpu::even_volume<usual> : gpu::even_volume<widest>,
                 {dim3(ceil_div(count_of(plain.size), gpu::even_run)), gpu::pass_threads, 0, stream}, plain, second,
                 along_x, survey, images.even.data, quads);
  }

  void take_reference(const Resource& reference, Stream stream) const {
    cuda::launch(gpu::begin_reference, {1, gpu::lone_threads, 0, stream}, load(reference.data, reference_, stream),
                 layout_.reference.grids[0].to_world, state_);
    remove_shading(reference_, &state_->reference, nullptr, stream);
    for (int level = 0; level < layout_.method.levels; ++level) {
      const Image& image = reference_.searched(level);
      for (int axis = 0; axis < 3; ++axis) {
        cuda::launch(gpu::filter_reference, pass(count_of(image.size), stream), image, &state_->reference, level, axis,
                     responses_[level][axis]);
      }
    }
  }

  void finish(const Batch& batch, int job) const {
    const Buffer& volume = batch.outputs[volume_output];
    const Report report = report_of(batch, job);
    gpu::Parts<PairSums> parts{pair_parts_, 0};
    if (volume.data != nullptr || report.quality != nullptr) {
      parts.count = output_tiles_.busy.blocks;
      cuda::launch(gpu::resample_output, {dim3(parts.count), gpu::output_threads, 0, batch.stream}, moving_.grids[0],
                   reference_.grids[0], layout_.output, output_tiles_, layout_.method.cubic, state_,
                   volume.data == nullptr ? nullptr : volume.job<float>(job), parts.data);
    }
    cuda::launch(gpu::end_job, {1, gpu::lone_threads, 0, batch.stream}, parts, layout_.method, layout_.output, state_,
                 report);
  }

  const Layout& layout_;
  const DeviceInfo& device_;
  Images reference_;
  Images moving_;
  gpu::State* state_;
  /// Two volumes, for the passes of the local mean.
  Weighted* mean_;
  int load_blocks_;
  int output_blocks_;
  gpu::Pieces output_tiles_;
  SurveySums* survey_parts_;
  PairSums* pair_parts_;
  float4* quads_ = nullptr;
  /// The reference's, for each level and axis.
  std::vector<Triple<Complex*>> responses_;
  gpu::SearchWork search_{};
  int search_launches_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_register_cuda(const Layout& layout, const Resource& reference, Setup& setup) {
  return std::make_unique<RegisterCuda>(layout, reference, setup);
}

}  // namespace framering::registration
