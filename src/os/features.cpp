// Instructions whose presence only the operating system can report.
#include "os/os.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ogive::os {

bool has_arm_dot_product() {
#if defined(__ARM_FEATURE_DOTPROD)  // as for every Mac
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace ogive::os
