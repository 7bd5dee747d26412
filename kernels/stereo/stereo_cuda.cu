// The order of the steps on the GPU, and those that give each thread one pixel after the matching.
#include "kernels/stereo/refine.cuh"
#include "kernels/stereo/sgm.hpp"
#include "kernels/stereo/zncc.hpp"

namespace framering::stereo {
namespace {

__global__ void __launch_bounds__(pixel_threads)
    cast_votes(Search search, Planes planes, Plane<Vote> votes, Results results) {
  cuda::follow_previous_kernel();
  if (search.contains(own_x(), own_y())) {
    const Verdict verdict = judge(search, planes, own_x(), own_y());
    votes(own_x(), own_y()) = verdict.vote;
    results.put_confidence(search, own_x(), own_y(), verdict.confidence);
  }
}

/// With `fill`, it writes only `valid`: a bit for each pixel that is kept.
__global__ void __launch_bounds__(pixel_threads)
    drop_speckles(Search search, Regions regions, Plane<unsigned> valid, Results results) {
  cuda::follow_previous_kernel();
  const bool inside = search.contains(own_x(), own_y());
  const float disparity = inside ? regions.kept(search, own_x(), own_y()) : not_a_number;
  const unsigned bits = __ballot_sync(cuda::all_lanes, is_finite(disparity));
  if (inside && !search.fill) {
    results.put_disparity(search, own_x(), own_y(), disparity);
  } else if (inside && threadIdx.x == 0) {
    valid(blockIdx.x, own_y()) = bits;
  }
}

__global__ void __launch_bounds__(pixel_threads)
    fill_gaps(Search search, Plane<float> disparities, Plane<unsigned> valid, Results results) {
  cuda::follow_previous_kernel();
  constexpr int word_bits = cuda::warp_size;
  const int y = own_y();
  if (!search.contains(own_x(), y)) {
    return;
  }
  // Either search includes the pixel, so a valid one finds itself.
  const unsigned* words = valid.row(y);
  int word = blockIdx.x;
  unsigned bits = words[word] & cuda::all_lanes >> (word_bits - 1 - threadIdx.x);
  while (bits == 0 && word > 0) {
    bits = words[--word];
  }
  const float before = bits != 0 ? disparities((word + 1) * word_bits - 1 - __clz(bits), y) : not_a_number;
  word = blockIdx.x;
  bits = words[word] & cuda::all_lanes << threadIdx.x;
  while (bits == 0 && word + 1 < valid.width) {
    bits = words[++word];
  }
  const float after = bits != 0 ? disparities(word * word_bits + __ffs(bits) - 1, y) : not_a_number;
  results.put_disparity(search, own_x(), y, farther_of(search, before, after));
}

class StereoCuda final : public Runner {
 public:
  StereoCuda(const Search& search, const Cameras& cameras, Setup& setup)
      : search_(search),
        planes_(setup, search),
        prepare_(search, cameras, setup),
        matcher_((search.method == Method::sgm ? make_sgm_cuda : make_zncc_cuda)(search, planes_, setup)),
        votes_(allocate_plane<Vote>(setup, search.width, search.height)),
        regions_(setup, search),
        valid_(allocate_plane<unsigned>(setup, ceil_div(search.width, cuda::warp_size), search.height)) {
    const DeviceInfo& device = setup.device.info();
    cuda::require_launch(device, cast_votes, pixel_threads);
    cuda::require_launch(device, refine_tiles, pixel_threads);
    cuda::require_launch(device, join_seams, 2 * cuda::warp_size);
    cuda::require_launch(device, add_sizes, pixel_threads);
    cuda::require_launch(device, drop_speckles, pixel_threads);
    cuda::require_launch(device, fill_gaps, pixel_threads);
  }

  void run(const Batch& batch) override {
    for (int job = 0; job < batch.jobs; ++job) {
      prepare_.run(batch, job, planes_);
      matcher_->match(batch.stream);
      decide({batch, job}, batch.stream);
    }
  }

 private:
  void decide(const Results& results, Stream stream) const {
    const cuda::LaunchShape pixels = each_pixel(search_.width, search_.height, stream);
    const dim3 tiles(ceil_div(search_.width, refine_side), ceil_div(search_.height, refine_side));
    cuda::launch_early(cast_votes, pixels, search_, planes_, votes_, results);
    cuda::launch_early(refine_tiles, {tiles, pixels.block, 0, stream}, search_, votes_, regions_);
    if (search_.speckle > 0) {
      cuda::launch_early(join_seams, {tiles, dim3(cuda::warp_size, 2), 0, stream}, search_, regions_);
      cuda::launch_early(add_sizes, pixels, search_, regions_);
    }
    cuda::launch_early(drop_speckles, pixels, search_, regions_, valid_, results);
    if (search_.fill) {
      cuda::launch_early(fill_gaps, pixels, search_, regions_.disparities, valid_, results);
    }
  }

  const Search& search_;
  Planes planes_;
  PrepareCuda prepare_;
  std::unique_ptr<Matcher> matcher_;
  Plane<Vote> votes_;
  Regions regions_;
  Plane<unsigned> valid_;
};

}  // namespace

std::unique_ptr<Runner> make_stereo_cuda(const Search& search, const Cameras& cameras, Setup& setup) {
  return std::make_unique<StereoCuda>(search, cameras, setup);
}

}  // namespace framering::stereo
