// A loop for each activation, common shape and storage type.
#include "activations/all.hpp"
#include "core/shape.hpp"
#include "cpu/step.hpp"
#include "cpu/value_loop.hpp"
#include "formats/formats.hpp"

namespace ogive::OGIVE_TARGET {
namespace {

template <class A, class V, class Storage, Function kValueFunction, Function kDerivative>
Kernel choose_shape(unsigned slots) {
  if (kForwardShape.fits(slots)) return loop<A, V, Storage, kValueFunction, kForwardShape>;
  if (kBackwardShape.fits(slots)) return loop<A, V, Storage, kDerivative, kBackwardShape>;
  if constexpr (std::is_same_v<V, Floats> && kHasAllShapes) {
    // The value and the derivative share most of their steps.
    if (kGatedBackwardShape.fits(slots))
      return loop<A, V, Storage, kDerivative, kGatedBackwardShape>;
  }
  return nullptr;
}

template <class A>
Kernel choose_wide(const Purpose& p) {
  using Storage = Unconverted<Doubles>;
  if (p.function == kLeaningValue) return loop<A, Doubles, Storage, kLeaningValue, kValueShape>;
  if (p.function != kSecond) return choose_shape<A, Doubles, Storage, kValue, kFirst>(p.slots);
  return kBackwardShape.fits(p.slots) ? loop<A, Doubles, Storage, kSecond, kBackwardShape>
                                      : nullptr;
}

template <class A>
Kernel choose_narrow(const Purpose& p) {
  if constexpr (HasFastMode<A, Floats>) {
    if (p.function == kFastValue || p.function == kFastFirst) {
      if (p.storage != OGIVE_FLOAT32) return nullptr;
      return choose_shape<A, Floats, Float32, kFastValue, kFastFirst>(p.slots);
    }
  }
  if constexpr (Floats::kCount > 1 && HasStart<A, Floats>) {
    if (p.storage == OGIVE_FLOAT32 && kValueShape.fits(p.slots) && !p.dropout) return value_loop<A>;
  }
  if (p.storage == OGIVE_FLOAT32) return choose_shape<A, Floats, Float32, kValue, kFirst>(p.slots);
  if constexpr (kHasAllShapes) {
    if (p.storage == OGIVE_BFLOAT16)
      return choose_shape<A, Floats, BFloat16, kValue, kFirst>(p.slots);
    if (p.storage == OGIVE_FLOAT16)
      return choose_shape<A, Floats, Float16, kValue, kFirst>(p.slots);
  }
  return nullptr;
}

template <ogive_activation kNumber, template <class> class A>
Kernel choose(const Purpose& p) {
  if constexpr (is_built(kNumber)) {
    if (p.storage != OGIVE_FLOAT64) return choose_narrow<A<Floats>>(p);
    if constexpr (kHasWideKernels) return choose_wide<A<Doubles>>(p);
  }
  return nullptr;
}

}  // namespace

Kernel kernel_for(const Purpose& purpose) {
  if (purpose.dropout && !kHasAllShapes) return nullptr;
  if (purpose.function == kPreciseValue) {
    return purpose.storage == OGIVE_FLOAT32 ? precise_kernel_for(purpose.activation) : nullptr;
  }
#define OGIVE_CHOOSER(number, NAME, name, Class) choose<number, Class>,
  static constexpr Kernel (*kChoosers[])(const Purpose&) = {OGIVE_ACTIVATIONS(OGIVE_CHOOSER)};
  return kChoosers[purpose.activation](purpose);
}

}  // namespace ogive::OGIVE_TARGET
