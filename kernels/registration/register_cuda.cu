// The CUDA runner. A job is a few launches that prepare the volume, the phase search, one launch for the output and the
// check, and one for the wide search. The host never learns how the search goes: it launches enough for the most that
// is allowed, and a launch that is not needed returns at once.
#include "kernels/registration/morphon.hpp"
#include "kernels/registration/prepare.cuh"
#include "kernels/registration/search.cuh"
#include "kernels/registration/wide.cuh"

namespace framering::registration {
namespace {

/// The phase search fills the GPU, so it gives way to other streams after iterations over this many voxels: about 100
/// us on an H100, where each launch that is left unused costs 2 us.
constexpr int voxels_per_launch = 1'600'000;
constexpr int voxels_per_slice = 2'200'000;
/// A smaller level's iteration takes about as long, in barriers and the solve.
constexpr int least_iteration_voxels = 150'000;
/// A live series' volume settles within those 100 us anyway, so it has fewer and longer launches to leave unused.
constexpr int live_voxels_per_launch = 4'000'000;
/// Keeps the output's blocks short.
constexpr int most_output_block_voxels = 8192;
/// The blur's radius on the reference's grid, and on any like it.
constexpr int usual_blur_radius = 10;

cuda::LaunchShape pass(int threads, Stream stream, int more_blocks = 0) {
  return {dim3(ceil_div(threads, gpu::pass_threads) + more_blocks), gpu::pass_threads, 0, stream};
}

struct LaunchEach {
  template <typename Pass>
  void operator()(const Size& size, const Pass& body) const {
    cuda::launch(gpu::each_voxel<Pass>, pass(count_of(size), stream), size, body);
  }

  Stream stream;
};

class RegisterCuda final : public Runner {
 public:
  RegisterCuda(const Layout& layout, Setup& setup)
      : layout_(layout),
        device_(setup.device.info()),
        reference_(layout.fixed, setup),
        moving_(layout.moving, setup),
        wide_(prepare_wide_search(layout, reference_, moving_, setup)),
        progress_(setup.allocate<gpu::Progress>(1)),
        mean_(setup.allocate<Weighted>(2 * layout.largest_count())),
        load_blocks_(
            std::max(device_.processors * 4, count_of(layout.moving.grids[0].size) / (8 * most_output_block_voxels))),
        survey_parts_(setup.allocate<SurveySums>(load_blocks_)) {
    plan_output(setup);
    if (layout.method.phased) {
      plan_search(setup);
    }
    plan_wide_search(setup);
    if (layout.nonrigid) {
      morphon_.emplace(layout, reference_, moving_, wide_.state, setup);
    }
    take_reference(setup.stream);
  }

  void resource_changed(const Resource& resource, const Region& /*region*/, Stream stream) override {
    if (&resource == layout_.reference || &resource == layout_.reference_mask) {
      take_reference(stream);
    }
  }

  void run(const Batch& batch) override {
    const Stream stream = batch.stream;
    for (int job = 0; job < batch.jobs; ++job) {
      gpu::Beginning beginning = beginning_for(moving_);
      beginning.earlier = batch.earlier;
      beginning.job = job;
      prepare(batch.inputs[0].job<const std::byte>(job), moving_, beginning, stream);
      for (int launch = 0; launch < search_launches_; ++launch) {
        cuda::launch(gpu::iterate, {dim3(device_.processors), gpu::search_threads, 0, stream, true}, search_);
      }
      finish(batch, job);
    }
  }

 private:
  void plan_output(Setup& setup) {
    const int resident = device_.processors * cuda::require_launch(device_, gpu::resample_and_check, gpu::pass_threads);
    const int blocks = resident * ceil_div(count_of(layout_.output.size), resident * most_output_block_voxels);
    output_ = {.moving = moving_.whole,
               .reference = reference_.grids[0],
               .level = layout_.output,
               .tiles = gpu::tile_pieces(layout_.output.size, {blocks, gpu::pass_warps}),
               .cubic = layout_.method.cubic,
               .fill = layout_.filling(),
               .volume = nullptr,
               .parts = {setup.allocate<PairSums>(blocks), 0}};
  }

  void plan_search(Setup& setup) {
    cuda::require_launch(device_, gpu::iterate, gpu::search_threads);
    const int blocks_per_axis = device_.processors / 3;
    if (blocks_per_axis == 0) {
      throw Error(Code::limit, "the search needs 3 multiprocessors, and ", device_.name, " has ", device_.processors);
    }
    if (layout_.method.cubic) {
      quads_ = setup.allocate<float4>(count_of(moving_.even.size));
    }
    gpu::Levels levels{};
    std::int64_t most_cost = 0;
    for (const Level& level : layout_.levels) {
      const int index = static_cast<int>(responses_.size());
      const int slices = ceil_div(count_of(level.size), voxels_per_slice);
      gpu::LevelWork work{.level = level,
                          .moving = moving_.searched(index),
                          .quads = index == 0 ? quads_ : nullptr,
                          .tiles = gpu::tile_pieces(level.size, {slices * device_.processors, gpu::search_warps}),
                          .slices = slices,
                          .cost = std::max(count_of(level.size), least_iteration_voxels) / (2 * slices)};
      Triple<Complex*>& responses = responses_.emplace_back();
      for (int axis = 0; axis < 3; ++axis) {
        work.responses[axis] = responses[axis] = setup.allocate<Complex>(count_of(level.size));
        work.lines[axis] = gpu::line_pieces(level.size, axis, {slices * blocks_per_axis, gpu::search_warps});
      }
      levels[index] = work;
      most_cost += std::int64_t{work.cost} * 2 * slices * layout_.method.iterations;
    }
    const int parts_per_axis = levels[0].slices * blocks_per_axis;
    search_ = {
        .method = layout_.method,
        .levels = setup.upload(std::vector{levels}),
        .state = wide_.state,
        .progress = progress_,
        .warped = setup.allocate<float>(count_of(layout_.output.size)),
        .parts = setup.allocate<Moments<float>>(3 * parts_per_axis),
        .blocks_per_axis = blocks_per_axis,
        .parts_per_axis = parts_per_axis,
        .budget = count_of(layout_.output.size) <= most_live_voxels ? live_voxels_per_launch : voxels_per_launch};
    search_launches_ = static_cast<int>(ceil_div(most_cost, search_.budget));
  }

  void plan_wide_search(Setup& setup) {
    cuda::require_launch(device_, gpu::search_widely, gpu::pass_threads);
    std::vector<Stage> stages = layout_.program.stages;
    stages.push_back({.task = Task::resample, .tasks = output_.tiles.busy.blocks});
    stages.push_back({.task = Task::end});
    std::vector<gpu::ScheduledStage> scheduled;
    for (const Stage& stage : stages) {
      scheduled.push_back({stage, wide_blocks_, stage.joins ? scheduled.back().after : wide_blocks_});
      wide_blocks_ += ceil_div(stage.tasks, gpu::pass_threads / gpu::team_threads(stage));
    }
    schedule_ = {setup.upload(scheduled), static_cast<int>(scheduled.size())};
  }

  [[nodiscard]] gpu::Beginning beginning_for(const Images& images) const {
    const int coarsest = layout_.method.levels - 1;
    return {
        .is_reference = &images == &reference_,
        .parts = {survey_parts_, std::min(load_blocks_, ceil_div(count_of(images.whole.size), 4 * gpu::pass_threads))},
        .whole = images.whole,
        .to_world = images.layout.grids[0].to_world,
        .method = layout_.method,
        .start = layout_.given_start(),
        .coarsest = layout_.levels[coarsest],
        .reference = reference_.plain(coarsest),
        .moving = moving_.plain(coarsest),
        .earlier = {},
        .job = 0,
        .state = wide_.state,
        .progress = progress_};
  }

  void prepare(const std::byte* data, const Images& images, const gpu::Beginning& beginning, Stream stream) const {
    const Pyramid& pyramid = images.layout;
    visit_as<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t, float, double>(
        pyramid.dtype, [&]<typename T>(T) {
          cuda::launch_early(gpu::load_volume<T>, pass(0, stream, beginning.parts.count), data, images.whole,
                             survey_parts_);
        });
    if (pyramid.mask != nullptr) {
      LaunchEach{stream}(images.whole.size, ApplyMask(images));
    }
    // The last halving rides with the blur, unless the blur reads what it makes.
    gpu::Halving last{};
    for (std::size_t grid = 1; grid < pyramid.built; ++grid) {
      const gpu::Halving halving{images.grids[grid - 1], images.grids[grid]};
      if (grid + 1 == pyramid.built && grid != pyramid.grid_of_level[0]) {
        last = halving;
      } else {
        cuda::launch(gpu::halve_volume, pass(count_of(halving.to.size), stream), halving);
      }
    }
    remove_shading(images, last, beginning, stream);
  }

  void remove_shading(const Images& images, const gpu::Halving& halving, const gpu::Beginning& beginning,
                      Stream stream) const {
    constexpr int usual = usual_blur_radius;
    constexpr int widest = Blur::max_radius;
    const Image& plain = images.plain(0);
    const auto& [along_x, along_y, along_z] = images.layout.blur;
    Weighted* first = mean_;
    Weighted* second = mean_ + layout_.largest_count();
    const int halving_blocks = ceil_div(count_of(halving.to.size), gpu::pass_threads);
    cuda::launch_early(along_z.radius <= usual ? gpu::blur_z<usual> : gpu::blur_z<widest>,
                       pass(gpu::blur_threads(plain.size, 2), stream, halving_blocks), plain, along_z, first, halving,
                       halving_blocks);
    cuda::launch_early(along_y.radius <= usual ? gpu::blur_y<usual> : gpu::blur_y<widest>,
                       pass(gpu::blur_threads(plain.size, 1), stream, 1), first, plain.size, along_y, second,
                       beginning);
    cuda::launch_early(along_x.radius <= usual ? gpu::even_volume<usual> : gpu::even_volume<widest>,
                       {dim3(ceil_div(count_of(plain.size), gpu::even_run)), gpu::pass_threads, 0, stream}, plain,
                       second, along_x, beginning.is_reference ? &wide_.state->reference : &wide_.state->moving,
                       images.even.data, beginning.is_reference ? nullptr : quads_);
  }

  void take_reference(Stream stream) const {
    prepare(layout_.reference->data, reference_, beginning_for(reference_), stream);
    for (int level = 0; level < std::ssize(responses_); ++level) {
      const Image& image = reference_.searched(level);
      for (int axis = 0; axis < 3; ++axis) {
        cuda::launch(gpu::filter_reference, pass(count_of(image.size), stream), image, &wide_.state->reference, level,
                     axis, responses_[level][axis]);
      }
    }
  }

  void finish(const Batch& batch, int job) const {
    const Stream stream = batch.stream;
    const Report report = report_of(batch, job);
    gpu::OutputWork output = output_;
    output.volume = output_of<float>(batch, volume_output, job);
    if (!morphon_ && (output.volume != nullptr || report.quality != nullptr)) {
      output.parts.count = output.tiles.busy.blocks;
    }
    cuda::launch_early(gpu::resample_and_check, pass(0, stream, std::max(output.parts.count, gpu::check_blocks)),
                       output, &wide_.hunt->scales[check_scale], layout_.pairing, wide_.state, progress_);
    cuda::launch_early(gpu::search_widely, pass(0, stream, wide_blocks_), wide_, schedule_, output, progress_,
                       morphon_ ? Report{} : report);
    if (morphon_) {
      morphon_->run(LaunchEach{stream}, batch, job);
      const std::span<PairSums> parts = morphon_->overlap();
      cuda::launch(gpu::end_job, pass(1, stream), gpu::Parts<PairSums>{parts.data(), static_cast<int>(parts.size())},
                   layout_.method, layout_.output, wide_.state, report);
    }
  }

  const Layout& layout_;
  const DeviceInfo& device_;
  Images reference_;
  Images moving_;
  WideWork wide_;
  gpu::Progress* progress_;
  /// Two volumes, for the passes of the local mean.
  Weighted* mean_;
  int load_blocks_;
  SurveySums* survey_parts_;
  gpu::OutputWork output_{};
  float4* quads_ = nullptr;
  /// The reference's, for each level and axis.
  std::vector<Triple<Complex*>> responses_;
  gpu::SearchWork search_{};
  int search_launches_ = 0;
  gpu::Schedule schedule_{};
  int wide_blocks_ = 0;
  std::optional<Morphon> morphon_;
};

}  // namespace

std::unique_ptr<Runner> make_register_cuda(const Layout& layout, Setup& setup) {
  return std::make_unique<RegisterCuda>(layout, setup);
}

}  // namespace framering::registration
