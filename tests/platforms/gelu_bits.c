/* Prints hashes of float32 GELU and its derivative, which belong in gelu_bits.txt. It is plain C99
 * and uses little memory, so that it runs where the other tests cannot. */
#include <inttypes.h>
#include <ogive/ogive.h>
#include <stdio.h>
#include <string.h>

enum { kRun = 256, kRuns = 1024 };

static uint32_t mixed(uint32_t hash, float y) {
  uint32_t bits = 0;
  if (y == y) memcpy(&bits, &y, sizeof bits); /* a NaN's payload is not promised */
  hash = (hash ^ bits) * 0x9E3779B1U;
  return hash ^ hash >> 15;
}

int main(void) {
  static float x[kRun];
  static float value[kRun];
  static float slope[kRun];
  const ogive_view x_view = ogive_dense(x, OGIVE_FLOAT32, 1, kRun);
  const ogive_view value_view = ogive_dense(value, OGIVE_FLOAT32, 1, kRun);
  const ogive_view slope_view = ogive_dense(slope, OGIVE_FLOAT32, 1, kRun);
  uint32_t bits = 0;
  uint32_t values = 1;
  uint32_t slopes = 1;
  for (int run = 0; run < kRuns; ++run) {
    /* An even stride through all 2^32 inputs */
    for (int i = 0; i < kRun; ++i, bits += 16381) memcpy(&x[i], &bits, sizeof bits);
    if (ogive_forward(OGIVE_GELU, &x_view, &value_view, NULL) != OGIVE_OK ||
        ogive_backward(OGIVE_GELU, &x_view, NULL, &slope_view, NULL) != OGIVE_OK) {
      puts(ogive_last_error());
      return 1;
    }
    for (int i = 0; i < kRun; ++i) {
      values = mixed(values, value[i]);
      slopes = mixed(slopes, slope[i]);
    }
  }
  /* A correctly rounded value needs float64, and is refused where that cannot be had. */
  uint16_t half = 0x3C00; /* 1 */
  const ogive_view half_view = ogive_dense(&half, OGIVE_FLOAT16, 1, 1);
  const ogive_status status = ogive_forward(OGIVE_GELU, &half_view, &half_view, NULL);
  if (status == OGIVE_OK ? half != 0x3ABB : strstr(ogive_last_error(), "fma") == NULL) return 1;

  printf("%08" PRIx32 " %08" PRIx32 "\n", values, slopes);
  return 0;
}
