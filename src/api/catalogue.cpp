#include "api/catalogue.hpp"

#include <string_view>

#include "activations/all.hpp"
#include "api/arguments.hpp"
#include "api/error.hpp"
#include "core/build.hpp"

#define OGIVE_LISTED(number, NAME, name, Class) ", " #name

namespace ogive {
namespace {

constexpr const char* kValidNames = &OGIVE_ACTIVATIONS(OGIVE_LISTED)[2];

bool is_known(ogive_activation activation) {
  return activation >= 0 && activation < OGIVE_ACTIVATION_COUNT;
}

}  // namespace

#define OGIVE_ENTRY(number, NAME, name, Class) \
  {#name, scalar::Class<scalar::Floats>::kParameter, scalar::Class<scalar::Floats>::kExactInFloat},
constinit const CatalogueEntry kCatalogue[] = {OGIVE_ACTIVATIONS(OGIVE_ENTRY)};

ogive_status check_activation(ogive_activation activation) {
  if (!is_known(activation)) {
    return fail(OGIVE_INVALID_ARGUMENT, "unknown activation %d; from 0 up they are %s",
                int{activation}, kValidNames);
  }
  if (is_built(activation)) return OGIVE_OK;
  return fail(OGIVE_UNSUPPORTED, "this build leaves %s out; add it to OGIVE_ONLY_ACTIVATIONS",
              kCatalogue[activation].name);
}

ParameterSpec parameter_of(ogive_activation activation) {
  return is_known(activation) ? kCatalogue[activation].parameter : ParameterSpec{};
}

}  // namespace ogive

using namespace ogive;

const char* ogive_activation_name(ogive_activation activation) {
  return is_known(activation) ? kCatalogue[activation].name : nullptr;
}

ogive_status ogive_activation_from_name(const char* name, ogive_activation* activation) {
  if (name == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "name is null");
  if (activation == nullptr) return fail(OGIVE_INVALID_ARGUMENT, "activation is null");
  for (ogive_activation i = 0; i < OGIVE_ACTIVATION_COUNT; ++i) {
    if (std::string_view(name) != kCatalogue[i].name) continue;
    *activation = i;
    return OGIVE_OK;
  }
  return fail(OGIVE_INVALID_ARGUMENT, "unknown activation '%.80s'; choose from %s", name,
              kValidNames);
}
