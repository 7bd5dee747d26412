// The part of the runner that both backends share: it turns a scene into passes, and keeps track of what derives from
// the image (its range of values, the pyramid). Those are refreshed by the first frame that needs them, and only
// where they are stale.
#pragma once

#include "kernels/view/pyramid.hpp"
#include "kernels/view/scene.hpp"

namespace framering::view {

/// Finds the ranges of some bands of rows, then each job's window from all its bands.
struct RangeScan {
  Source source{};
  int jobs = 1;
  int band_rows = 1;
  int first_band = 0;
  int stale_bands = 0;
  int bands = 0;
  Range* ranges = nullptr;  ///< [jobs, bands]
  Ramp* ramps = nullptr;    ///< [jobs]
};

class Renderer : public Runner {
 public:
  Renderer(const Scene& scene, Setup& setup);

  /// The device memory that derives from one image.
  static std::size_t bytes_per_image(const Scene& scene);

  void run(const Batch& batch) final;
  void resource_changed(const Resource& resource, const Region& region, Stream stream) final;

 protected:
  virtual void pack_table(const Resource& lut, std::uint32_t* words, Stream stream) = 0;
  virtual void scan(const RangeScan& scan, Stream stream) = 0;
  virtual void filter(const Pass& pass, Stream stream) = 0;

 private:
  [[nodiscard]] Region whole_image() const { return {0, 0, scene_.source.height, scene_.source.width}; }
  [[nodiscard]] Source level_source(const Source& image, int level) const;
  void mark_levels_stale(const Region& region);
  void refresh_window(const Source& image, int images, Stream stream);
  void refresh_level(Pass pass, int level, Stream stream);

  const Scene& scene_;
  std::uint32_t* table_ = nullptr;
  Range* ranges_ = nullptr;
  Ramp* ramps_ = nullptr;
  Texel* pyramid_ = nullptr;
  std::size_t pyramid_stride_ = 0;

  bool table_stale_ = false;
  /// The pixels that changed since each was made.
  Region range_stale_;
  std::array<Region, top_level + 1> level_stale_{};
  /// The window that the pyramid's colours come from; none if it is the automatic one.
  std::optional<Ramp> pyramid_ramp_;
};

}  // namespace framering::view
