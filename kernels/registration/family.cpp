#include "kernels/registration/family.hpp"

#include "kernels/registration/layout.hpp"

namespace framering::registration {
namespace {

enum class Interpolation { cubic, linear };

class RegisterPlan final : public Plan {
 public:
  explicit RegisterPlan(PlanContext& context) : reference_(*context.resource("reference")), input_(context.inputs[0]) {
    const Frame reference = placed(reference_.frame, input_, context);
    layout_ = lay_out(reference, placed(input_, reference_.frame, context),
                      {.model = context.choice<Model>("model"),
                       .cubic = context.choice<Interpolation>("interpolation") == Interpolation::cubic,
                       .warm_start = context.boolean("warm_start"),
                       .iterations = context.integer("iterations"),
                       .levels = context.has("levels") ? context.integer("levels") : 0});
    outputs_ = {Frame{float32, reference.shape, reference.geometry},
                Frame{float64, {4, 4}},
                Frame{float64, {7}},
                Frame{float64, {2}},
                Frame{int32, {layout_.method.levels}},
                Frame{float64, {3, 4, 5}}};
    traits.streamed_inputs = 1;
    // The volume is written in tiles.
    traits.streamed_outputs = (1U << outputs_.size()) - 1 - (1U << volume_output);
    traits.working_bytes = working_bytes(layout_);
    traits.stateful = layout_.method.warm_start || context.wanted[motion_output];
  }

  Status update(const Update& update) override {
    if (update.inputs[0].shape != input_.shape) {
      return Status::failure(Code::shape, "the volume's shape must stay as it was when the channel opened");
    }
    std::copy(outputs_.begin(), outputs_.end(), update.outputs.begin());
    return {};
  }

  std::unique_ptr<Runner> cpu(Setup& setup) override { return make_register_cpu(layout_, reference_, setup); }
  std::unique_ptr<Runner> cuda(Setup& setup) override {
    return FRAMERING_CUDA_RUNNER(make_register_cuda(layout_, reference_, setup));
  }

  [[nodiscard]] const char* describe_fault(std::uint32_t code) const override {
    switch (static_cast<Fault>(code)) {
      case Fault::empty_reference:
        return "the reference is empty: its voxels are all equal or NaN";
      case Fault::empty_volume:
        return "the volume is empty: its voxels are all equal or NaN";
      default:
        return "the volume and the reference share too little structure to fix the motion; they must overlap in a "
               "block of 10 voxels a side that is free of NaN and varies along every axis";
    }
  }

 private:
  /// A frame without a geometry takes `spacing`; without that, the geometry of the other if their shapes are equal.
  static Frame placed(Frame frame, const Frame& other, const PlanContext& context) {
    if (!frame.geometry && context.has("spacing")) {
      const std::vector<double> spacing = context.reals("spacing");
      frame.geometry = Geometry::from_spacing(spacing[0], spacing[1], spacing[2]);
    } else if (!frame.geometry && frame.shape == other.shape) {
      frame.geometry = other.geometry;
    }
    return frame;
  }

  const Resource& reference_;
  Frame input_;
  Layout layout_;
  std::array<Frame, 6> outputs_;
};

}  // namespace

void add_kernels(Registry& registry) {
  const std::vector<DType> real{uint8, int8, uint16, int16, uint32, int32, float32, float64};
  registry.add(
      {.name = "register",
       .family = "registration",
       .help = "Aligns a volume with a reference by local phase, which shading and gain barely disturb.",
       .inputs = {{"volume", "the moving volume [z, y, x]; NaN marks a missing voxel", real, {3}}},
       .outputs = {{"volume", "float32, on the reference's grid; 0 where the moving volume does not reach"},
                   {"matrix", "float64 [4, 4], from a world point of the reference to the same point of the volume"},
                   {"motion",
                    "float64 [7]: the centre's shifts, the angles of Rz Ry Rx in degrees, and the framewise "
                    "displacement since the job before",
                    {"shift_x", "shift_y", "shift_z", "angle_x_deg", "angle_y_deg", "angle_z_deg",
                     "framewise_displacement"}},
                   {"quality",
                    "float64 [2]: the correlation over the overlap, and 1 if the search settled, else 0",
                    {"correlation", "settled"}},
                   {"iterations", "int32: how many each level took, the finest first"},
                   {"equations", "float64 [3, 4, 5]: the last iteration's A, with h beside it, for x, y and z"}},
       .resources = {{"reference", "the volume [z, y, x] to align with; its grid may differ", real, {3}}},
       .params = {Param::choice("model", {"rigid", "translation", "affine"}, "the kind of motion"),
                  Param::choice("interpolation", {"cubic", "linear"}, "for the finest level and the output"),
                  Param::integer("levels", "the most levels of the pyramid")
                      .between(1, max_levels)
                      .when_absent("halve while every axis keeps 16 voxels, or one has over 64"),
                  Param::integer("iterations", "the most on each level, which ends once no corner moves 0.002 voxel")
                      .between(1, 200)
                      .by_default(40),
                  Param::boolean("warm_start", "begin from the previous job's answer").by_default(false),
                  Param::real("spacing", "[x, y, z] size of a voxel, for a volume without a voxel-to-world matrix")
                      .list(3)
                      .above(0)
                      .when_absent("the other volume's matrix if the shapes are equal, else 1")},
       .plan = make_plan<RegisterPlan>});
}

}  // namespace framering::registration
