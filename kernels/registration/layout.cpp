#include "kernels/registration/layout.hpp"

namespace framering::registration {
namespace {

constexpr int longest_side = 2048;
/// So that a voxel's index fits an int with room to spare.
constexpr std::int64_t most_voxels = std::int64_t{1} << 29U;
/// Leaves two slices in which the filters and their gradients fit.
constexpr int shortest_side = 2 * gradient_radius + 2;
constexpr int cubic_taps = 4;
/// An axis of the reference is halved only if it keeps this many voxels.
constexpr int shortest_halved_side = 16;
/// A thin slab's other axes go on being halved while they are longer than this.
constexpr int longest_coarse_side = 64;
/// Of the local mean, in the reference's voxels.
constexpr double blur_sigma = 4;
constexpr double blur_radius_sigmas = 2.5;
constexpr std::array axis_names{'x', 'y', 'z'};

double length(const Triple<double>& v) { return std::sqrt(dot(v, v)); }

Grid grid_of(const char* name, const Frame& frame) {
  Grid grid{};
  for (int axis = 0; axis < 3; ++axis) {
    if (frame.shape[2 - axis] > longest_side || frame.shape.count() > most_voxels) {
      throw Error(Code::limit, "the ", name, " is ", frame.shape, "; the limit is ", longest_side, " a side and ",
                  most_voxels, " voxels");
    }
    grid.size[axis] = static_cast<int>(frame.shape[2 - axis]);
  }
  const Geometry geometry = frame.geometry.value_or(Geometry{});
  for (std::size_t n = 0; n < geometry.matrix.size(); ++n) {
    grid.to_world.rows[n / 4][n % 4] = geometry.matrix[n];
  }
  const double box = geometry.spacing(0) * geometry.spacing(1) * geometry.spacing(2);
  if (!(std::fabs(grid.to_world.determinant()) > 1e-6 * box) || !std::isfinite(length(grid.to_world.column(3)))) {
    throw Error(Code::invalid, "the ", name, "'s voxel-to-world matrix is singular or not finite; correct its header");
  }
  return grid;
}

/// A voxel of the result lies between two of the grid's.
Grid halve(Grid grid, const Triple<bool>& axes) {
  Affine to_finer = Affine::identity();
  for (int axis = 0; axis < 3; ++axis) {
    if (axes[axis]) {
      grid.size[axis] /= 2;
      to_finer.rows[axis][axis] = 2;
      to_finer.rows[axis][3] = 0.5;
    }
  }
  return {grid.size, grid.to_world * to_finer};
}

/// The length of a step along an axis of `grid`, in voxels of `unit`.
double step_in(const Grid& unit, const Grid& grid, int axis) {
  return length(unit.to_world.inverse().turn(grid.to_world.column(axis)));
}

void check_thickness(const Grid& reference, const Grid& moving) {
  for (int axis = 0; axis < 3; ++axis) {
    if (reference.size[axis] < shortest_side) {
      throw Error(Code::shape, "the reference is too thin for the filters: it has ", reference.size[axis],
                  " voxels along ", axis_names[axis], ", and needs ", shortest_side);
    }
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double span = std::round(moving.size[axis] * step_in(reference, moving, axis));
    if (span < shortest_side || moving.size[axis] < cubic_taps) {
      throw Error(Code::shape, "the volume is too thin for the filters: along ", axis_names[axis], " it has ",
                  moving.size[axis], " voxels that span ", span, " of the reference's, and needs ", cubic_taps,
                  " that span ", shortest_side);
    }
  }
}

void add_reference_grids(Pyramid& pyramid, int most_levels) {
  pyramid.grid_of_level = {0};
  while (static_cast<int>(pyramid.grids.size()) < (most_levels > 0 ? most_levels : max_levels)) {
    const Size size = pyramid.grids.back().size;
    const auto keeps = [&](int axis) { return size[axis] / 2 >= shortest_halved_side; };
    const Triple<bool> axes{keeps(0), keeps(1), keeps(2)};
    const auto count = std::count(axes.begin(), axes.end(), true);
    const bool coarse_enough = *std::max_element(size.begin(), size.end()) <= longest_coarse_side;
    if (count == 0 || (most_levels == 0 && count < 3 && coarse_enough)) {
      return;
    }
    pyramid.grid_of_level.push_back(pyramid.grids.size());
    pyramid.grids.push_back(halve(pyramid.grids.back(), axes));
  }
}

/// Halves the moving volume until its voxels are as near to the level's as halving gets, so that sampling it does
/// not alias.
void add_moving_level(Pyramid& pyramid, const Grid& level) {
  for (;;) {
    const Grid grid = pyramid.grids.back();
    const auto finer = [&](int axis) {
      return step_in(level, grid, axis) < std::sqrt(0.5) && grid.size[axis] >= 2 * cubic_taps;
    };
    if (!finer(0) && !finer(1) && !finer(2)) {
      pyramid.grid_of_level.push_back(pyramid.grids.size() - 1);
      return;
    }
    pyramid.grids.push_back(halve(grid, {finer(0), finer(1), finer(2)}));
  }
}

void choose_blur(Pyramid& pyramid, const Grid& reference) {
  for (int axis = 0; axis < 3; ++axis) {
    const double sigma = std::clamp(blur_sigma / step_in(reference, pyramid.grids[pyramid.grid_of_level[0]], axis), 0.5,
                                    Blur::max_radius / blur_radius_sigmas);
    Blur& blur = pyramid.blur[axis];
    blur.radius = static_cast<int>(std::lround(blur_radius_sigmas * sigma));
    for (int n = 0; n <= blur.radius; ++n) {
      // Any scale cancels in the mean; this one keeps the sums of the largest floats finite.
      blur.weights[n] = static_cast<float>(std::exp(-n * n / (2 * sigma * sigma)) / (3 * sigma));
    }
  }
}

Level level_of(const Grid& reference, const Grid& moving) {
  const Affine centred = reference.to_world * Affine::shift(centre_of<double>(reference.size));
  return {reference.size, centred, centred.inverse(), moving.to_world.inverse()};
}

std::size_t voxels_of(const Pyramid& pyramid) {
  std::size_t voxels = 0;
  for (const Grid& grid : pyramid.grids) {
    voxels += static_cast<std::size_t>(count_of(grid.size));
  }
  return voxels;
}

}  // namespace

Layout lay_out(const Frame& reference, const Frame& moving, const Method& method) {
  Layout layout{.method = method,
                .reference = {.dtype = reference.dtype, .grids = {grid_of("reference", reference)}},
                .moving = {.dtype = moving.dtype, .grids = {grid_of("volume", moving)}}};
  check_thickness(layout.reference.grids[0], layout.moving.grids[0]);
  add_reference_grids(layout.reference, method.levels);
  for (const Grid& grid : layout.reference.grids) {
    add_moving_level(layout.moving, grid);
    layout.levels.push_back(level_of(grid, layout.moving.grids.back()));
  }
  layout.method.levels = static_cast<int>(layout.levels.size());
  layout.output = level_of(layout.reference.grids[0], layout.moving.grids[0]);
  choose_blur(layout.reference, layout.reference.grids[0]);
  choose_blur(layout.moving, layout.reference.grids[0]);
  return layout;
}

std::size_t working_bytes(const Layout& layout) {
  // The reference's grids hold an image and three complex responses. Level 0 adds two images without shading, the
  // warped one, two buffers of pairs for the local mean, and on the GPU the moving volume as quads.
  return sizeof(float) * (7 * voxels_of(layout.reference) + voxels_of(layout.moving) + 11 * layout.largest_count());
}

Images::Images(const Pyramid& pyramid, Setup& setup) : layout(pyramid) {
  const auto allocate = [&](const Size& size) { return Image{setup.allocate<float>(count_of(size)), size}; };
  for (const Grid& grid : pyramid.grids) {
    grids.push_back(allocate(grid.size));
  }
  even = allocate(pyramid.size(0));
}

Report report_of(const Batch& batch, int job) {
  const auto output = [&]<typename T>(Output which, T*& to) {
    to = batch.outputs[which].data == nullptr ? nullptr : batch.outputs[which].job<T>(job);
  };
  Report report{.fault = batch.faults + job};
  output(matrix_output, report.matrix);
  output(motion_output, report.motion);
  output(quality_output, report.quality);
  output(iterations_output, report.iterations);
  output(equations_output, report.equations);
  return report;
}

}  // namespace framering::registration
