#include "kernels/ultrasound/family.hpp"

#include "kernels/ultrasound/beamform.hpp"
#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/demodulate.hpp"

namespace framering::ultrasound {

void add_kernels(Registry& registry) {
  registry.add(demodulate_kernel());
  registry.add(beamform_kernel());
  registry.add(bmode_kernel());
}

}  // namespace framering::ultrasound
