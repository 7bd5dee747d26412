#include "kernels/view/renderer.hpp"

namespace framering::view {
namespace {

/// A band of rows holds at least this many pixels: enough for a block of threads, few enough to spread a small image.
constexpr int band_pixels = 8192;

Region enclosing(const Region& a, const Region& b) {
  if (a.rows == 0) {
    return b;
  }
  const std::int64_t row = std::min(a.row, b.row);
  const std::int64_t column = std::min(a.column, b.column);
  return {row, column, std::max(a.row + a.rows, b.row + b.rows) - row,
          std::max(a.column + a.columns, b.column + b.columns) - column};
}

std::size_t pyramid_texels(const Scene& scene) {
  return scene.may_use_area ? texels_before(scene.source, top_level + 1) : 0;
}

Target picture(const Scene& scene, const Buffer& output) {
  Target target{output.data, output.stride, false, scene.width, scene.height, 0, 1, scene.width};
  if (scene.flip_y) {
    target.first = (scene.height - 1) * target.step_j;
    target.step_j = -target.step_j;
  }
  return target;
}

/// Renumbers the target of a view turned by a multiple of 90 degrees, so that it runs the way the source does.
void make_upright(Mapping& mapping, Target& target) {
  if (mapping.xi == 0) {
    std::swap(mapping.xi, mapping.xj);
    std::swap(mapping.yi, mapping.yj);
    std::swap(target.width, target.height);
    std::swap(target.step_i, target.step_j);
  }
  const auto forwards = [&target](double& start, double& step, int count, std::int64_t& target_step) {
    if (step < 0) {
      start += (count - 1) * step;
      step = -step;
      target.first += (count - 1) * target_step;
      target_step = -target_step;
    }
  };
  forwards(mapping.x, mapping.xi, target.width, target.step_i);
  forwards(mapping.y, mapping.yj, target.height, target.step_j);
}

void outline_footprint(Pass& pass) {
  const Mapping& m = pass.mapping;
  const auto corner = [&m](int n) {
    const double i = n % 4 == 1 || n % 4 == 2 ? 0.5 : -0.5;
    const double j = n % 4 >= 2 ? 0.5 : -0.5;
    return std::pair(static_cast<float>(i * m.xi + j * m.xj), static_cast<float>(i * m.yi + j * m.yj));
  };
  for (int n = 0; n < 4; ++n) {
    const bool descends = corner(n).second < corner(n + 1).second;
    const auto [x, top] = corner(descends ? n : n + 1);
    const auto [other_x, bottom] = corner(descends ? n + 1 : n);
    const float run = bottom > top ? (other_x - x) / (bottom - top) : 0;
    const float sign = descends ? 1 : -1;
    pass.sides[n] = {x, top, bottom, run, run != 0 ? sign / std::abs(2 * run) : 0, sign};
  }
  pass.per_area = static_cast<float>(1 / (m.xi * m.yj - m.xj * m.yi));
}

/// Aims the pass at a level, and chooses the method that takes means there.
void use_area(Pass& pass, const Level& level) {
  Mapping& m = pass.mapping;
  m = {level.x.to_texels(m.x), level.y.to_texels(m.y), m.xi / level.x.size,
       m.yi / level.y.size,    m.xj / level.x.size,    m.yj / level.y.size};
  pass.box_width = std::abs(m.xi) + std::abs(m.xj);
  pass.box_height = std::abs(m.yi) + std::abs(m.yj);
  pass.method = m.xi == 0 || m.xj == 0 ? Method::box : Method::turned;
  if (pass.method == Method::box) {
    make_upright(m, pass.target);
  } else {
    outline_footprint(pass);
  }
}

}  // namespace

std::size_t Renderer::bytes_per_image(const Scene& scene) {
  return pyramid_texels(scene) * sizeof(Texel) + scene.source.height * sizeof(Range) + sizeof(Ramp);
}

Renderer::Renderer(const Scene& scene, Setup& setup)
    : scene_(scene), table_stale_(scene.lut != nullptr), range_stale_(whole_image()) {
  const std::size_t images = scene.image != nullptr ? 1 : setup.max_jobs;
  if (scene.lut != nullptr) {
    table_ = setup.allocate<std::uint32_t>(round_up(scene.lut->frame.shape[0], table_granule));
  } else {
    ranges_ = setup.allocate<Range>(images * scene.source.height);
    ramps_ = setup.allocate<Ramp>(images);
  }
  if (scene.may_use_area) {
    pyramid_ = setup.allocate<Texel>(images * pyramid_texels(scene));
    pyramid_stride_ = scene.image != nullptr ? 0 : pyramid_texels(scene) * sizeof(Texel);
  }
  mark_levels_stale(whole_image());
}

void Renderer::resource_changed(const Resource& resource, const Region& region, Stream /*stream*/) {
  if (&resource == scene_.image) {
    range_stale_ = enclosing(range_stale_, region);
    mark_levels_stale(region);
  } else {
    table_stale_ = true;
    if (scene_.shading.mix != Mix::values) {
      mark_levels_stale(whole_image());
    }
  }
}

void Renderer::run(const Batch& batch) {
  const bool resident = scene_.image != nullptr;
  Pass pass{.jobs = resident ? 1 : batch.jobs, .source = scene_.source, .shading = scene_.shading};
  pass.source.data = resident ? scene_.image->data : batch.inputs[0].data;
  pass.source.job_stride = resident ? 0 : batch.inputs[0].stride;
  pass.shading.table = table_;
  if (!resident) {
    range_stale_ = whole_image();
    level_stale_.fill(whole_image());
  }
  if (table_stale_) {
    pack_table(*scene_.lut, table_, batch.stream);
    table_stale_ = false;
  }
  refresh_window(pass.source, pass.jobs, batch.stream);
  if (scene_.automatic_level) {
    pass.ramps = ramps_;
    pass.ramp_stride = resident ? 0 : 1;
  }
  const int level =
      scene_.filter == Filter::area ? level_for(scene_.zoom, 1.0 * scene_.width * scene_.height, pass.source.edge) : 0;
  for (int finer = 1; finer <= level; ++finer) {
    refresh_level(pass, finer, batch.stream);
  }

  pass.jobs = batch.jobs;
  pass.source = level_source(pass.source, level);
  pass.target = picture(scene_, batch.outputs[0]);
  pass.mapping = scene_.mapping;
  pass.shading.centred = level == 0 && table_ == nullptr;
  pass.method = scene_.filter == Filter::nearest ? Method::nearest : Method::bilinear;
  if (scene_.filter == Filter::area) {
    use_area(pass, Level(scene_.source, level));
  }
  filter(pass, batch.stream);
}

Source Renderer::level_source(const Source& image, int level) const {
  if (level == 0) {
    return image;
  }
  const Level layout(image, level);
  const auto* data = reinterpret_cast<const std::byte*>(pyramid_ + texels_before(image, level));
  return {data, pyramid_stride_, Storage::texel, layout.x.count, layout.y.count, image.edge};
}

void Renderer::mark_levels_stale(const Region& region) {
  for (Region& stale : level_stale_) {
    stale = enclosing(stale, region);
  }
}

void Renderer::refresh_window(const Source& image, int images, Stream stream) {
  const bool rescan = scene_.automatic_level && range_stale_.rows > 0;
  if (rescan) {
    const int band_rows = ceil_div(band_pixels, image.width);
    const auto first = static_cast<int>(range_stale_.row / band_rows);
    const auto end = static_cast<int>(ceil_div(range_stale_.row + range_stale_.rows, band_rows));
    scan({image, images, band_rows, first, end - first, ceil_div(image.height, band_rows), ranges_, ramps_}, stream);
    range_stale_ = {};
  }
  const std::optional<Ramp> ramp = scene_.automatic_level ? std::nullopt : std::optional(scene_.shading.ramp);
  const bool holds_window = scene_.shading.mix == Mix::curve || scene_.shading.mix == Mix::linear;
  if (holds_window && (rescan || ramp != pyramid_ramp_)) {
    mark_levels_stale(whole_image());
    pyramid_ramp_ = ramp;
  }
}

/// `pass` reads the image.
void Renderer::refresh_level(Pass pass, int level, Stream stream) {
  Region& stale = level_stale_[level];
  if (stale.rows == 0) {
    return;
  }
  const Source image = pass.source;
  const Level finer(image, level - 1);
  const Level coarser(image, level);
  const Region part = coarser.affected_by(stale);
  const auto aim = [&image](const LevelAxis& from, const LevelAxis& to, std::int64_t first, double& start, double& step,
                            double& box) {
    step = to.size / from.size;
    // A lone texel of a periodic axis is the mean of exactly one period.
    box = is_periodic(image.edge) && to.count == 1 ? from.count : step;
    start = from.to_texels(to.origin + static_cast<double>(first) * to.size) + box / 2;
  };
  aim(finer.x, coarser.x, part.column, pass.mapping.x, pass.mapping.xi, pass.box_width);
  aim(finer.y, coarser.y, part.row, pass.mapping.y, pass.mapping.yj, pass.box_height);
  pass.method = Method::box;
  pass.source = level_source(image, level - 1);
  pass.target = {.data = reinterpret_cast<std::byte*>(pyramid_ + texels_before(image, level)),
                 .job_stride = pyramid_stride_,
                 .holds_texels = true,
                 .width = static_cast<int>(part.columns),
                 .height = static_cast<int>(part.rows),
                 .first = part.row * coarser.x.count + part.column,
                 .step_j = coarser.x.count};
  filter(pass, stream);
  stale = {};
}

}  // namespace framering::view
