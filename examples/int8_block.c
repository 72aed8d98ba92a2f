/* A feed-forward block with int8 weights, from C. Both matrices are the identity, so the result is
 * close to gelu(x). */
#include <ogive/linear.h>
#include <stdio.h>
#include <stdlib.h>

enum { kWidth = 64, kHidden = 256 };

static void check(ogive_status status) {
  if (status == OGIVE_OK) return;
  fprintf(stderr, "%s\n", ogive_last_error());
  exit(1);
}

/* Returns the stored bytes, which could be written to a file. `weight` points into them. */
static void* quantize(ogive_view matrix, const ogive_quantized** weight) {
  size_t bytes = 0;
  check(ogive_quantized_size(matrix.rows, matrix.cols, &bytes));
  void* stored = malloc(bytes);
  check(ogive_quantize_weight(&matrix, stored, bytes, ogive_thread_pool()));
  check(ogive_quantized_open(stored, bytes, weight));
  return stored;
}

int main(void) {
  static float up[kWidth][kHidden];
  static float down[kHidden][kWidth];
  for (int i = 0; i < kWidth; ++i) up[i][i] = down[i][i] = 1;

  ogive_ffn_weights weights = OGIVE_FFN_WEIGHTS_INIT;
  void* stored_up =
      quantize(ogive_dense(up, OGIVE_FLOAT32, kWidth, kHidden), &weights.quantized_up);
  void* stored_down =
      quantize(ogive_dense(down, OGIVE_FLOAT32, kHidden, kWidth), &weights.quantized_down);

  ogive_options options = OGIVE_OPTIONS_INIT;
  options.executor = ogive_thread_pool();
  size_t bytes = 0;
  check(ogive_ffn_workspace(&weights, 1, &bytes, &options));
  void* workspace = malloc(bytes);

  float token[kWidth] = {1, -1};
  const ogive_view x = ogive_dense(token, OGIVE_FLOAT32, 1, kWidth);
  check(ogive_ffn(OGIVE_GELU, &x, &weights, &x, workspace, bytes, &options));
  printf("%.2f %.2f\n", token[0], token[1]);

  free(workspace);
  free(stored_down);
  free(stored_up);
  return 0;
}
