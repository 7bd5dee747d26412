// Simulated ultrasound: point scatterers in a uniform medium, heard by ideal elements. Units are SI.
#pragma once

#include <framering/array.hpp>
#include <framering/value.hpp>

namespace framering::simulate {

struct Position {
  double x = 0;
  double y = 0;
  double z = 0;
};

struct Scatterer {
  double x = 0;
  double y = 0;
  double z = 0;
  double amplitude = 1;
};

struct Scanner {
  std::vector<Position> elements;
  double fs = 20e6;
  double fc = 5e6;
  /// Of the Gaussian pulse at -6 dB, as a fraction of `fc`.
  double bandwidth = 0.6;
  double c = 1540;
  double t0 = 0;
  int samples = 1024;
  /// Elements face +z, and hear about as narrowly as ones a wavelength wide. Otherwise they hear all directions alike.
  bool directional = false;
};

std::vector<Position> linear_array(int elements, double pitch);
std::vector<Position> convex_array(int elements, double pitch, double radius);
std::vector<Position> matrix_array(int columns, int rows, double pitch);

/// RF [elements, samples] after an ideal plane wave that passes the origin at time 0.
std::vector<float> plane_wave(const Scanner& scanner, double angle_deg, const std::vector<Scatterer>& scatterers);

/// RF [elements, samples] after each element sent its own pulse at its delay. The work grows with the square of the
/// number of elements, so this suits a few scatterers.
std::vector<float> fire(const Scanner& scanner, const std::vector<double>& delays_s,
                        const std::vector<Scatterer>& scatterers);

/// One job's int16 RF, and the parameters that describe it.
struct Recording {
  Array rf;
  Params params;
};

/// Speckle with bright points, a dark cyst and a bright one, seen by 128 elements through plane waves at these angles.
Recording cyst_phantom(const std::vector<double>& angles_deg = {0});

/// A straight vessel through the middle of slowly moving tissue.
struct Vessel {
  int elements = 64;
  int ensemble = 32;
  double prf = 4000;
  /// The field's size, and the depth of its middle.
  double width = 0.016;
  double height = 0.012;
  double depth = 0.014;
  double radius = 0.002;
  /// Blood runs towards +x, and rises towards the probe by this angle.
  double angle_deg = 30;
  /// On the vessel's axis; negative for the other way.
  double speed = 0.4;
  /// The speed falls to 0 at the wall as a parabola; otherwise it is the same everywhere.
  bool parabolic = true;
  /// How much stronger the tissue's echo is than the blood's. Tissue also overlies the vessel, as clutter does.
  double tissue_db = 40;
  /// Towards the probe, in the middle of the field. It is 0 at the left edge and twice this at the right.
  double tissue_speed = 0.0005;
};

/// An ensemble of unsteered plane waves, [ensemble, elements, samples].
Recording flow_phantom(const Vessel& vessel = {});

}  // namespace framering::simulate
