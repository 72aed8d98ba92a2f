/* Ogive's C ABI (C99): a linear layer on the CPU, and int8 weights for it and for ogive_ffn.
 * The rules at the top of ogive.h hold here too. None of these calls allocates. */
#ifndef OGIVE_LINEAR_H
#define OGIVE_LINEAR_H

#include "ogive/ogive.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An ogive_quantized is a matrix of int8 weights, in a run of the caller's bytes. Those bytes are
 * also its stored form: they are versioned, are the same on every processor, and can be written to
 * a file and read or mapped again. They need no alignment, but are fastest at a multiple of 64. */

/* How many bytes ogive_quantize_weight writes for this shape. Older versions have other sizes. */
OGIVE_API ogive_status ogive_quantized_size(int64_t inputs, int64_t outputs, size_t* bytes);

/* Quantises a float32, bfloat16 or float16 matrix with a row for each input, into exactly that many
 * bytes. A NaN or an infinity is refused. `executor` may be null. */
OGIVE_API ogive_status ogive_quantize_weight(const ogive_view* weight, void* stored, size_t bytes,
                                             const ogive_executor* executor);

/* Checks the header, the version and the length, which is quick enough for every call. The result
 * points into `stored`, and there is nothing to free. */
OGIVE_API ogive_status ogive_quantized_open(const void* stored, size_t bytes,
                                            const ogive_quantized** weight);

/* Reads all of it, and refuses bytes that do not match their checksum or break the format's bounds.
 * Call it once on bytes from a file. Without it, damage gives wrong results but is still safe. */
OGIVE_API ogive_status ogive_quantized_verify(const ogive_quantized* weight);

OGIVE_API ogive_status ogive_quantized_shape(const ogive_quantized* weight, int64_t* inputs,
                                             int64_t* outputs);

/* Writes the weights that the codes stand for, into a float matrix with a row for each input. */
OGIVE_API ogive_status ogive_dequantize_weight(const ogive_quantized* weight,
                                               const ogive_view* matrix);

/* An embedding look-up. Row i of `rows` gets the weights of output indices[i], one for each input,
 * as ogive_dequantize_weight gives them. If an index is out of range, nothing is written. */
OGIVE_API ogive_status ogive_quantized_rows(const ogive_quantized* weight, const int64_t* indices,
                                            const ogive_view* rows);

/* The parameters of a linear layer. Start from OGIVE_LINEAR_WEIGHTS_INIT. */
typedef struct ogive_linear_weights {
  size_t size; /* sizeof(ogive_linear_weights), which lets the struct grow */

  const ogive_view* weight; /* in by out; pass one stored [out, in] through ogive_transposed */
  const ogive_quantized* quantized; /* in place of `weight` */
  const ogive_view* bias;           /* one row, or null */
} ogive_linear_weights;

/* The fields are as in ogive_options. Start from OGIVE_LINEAR_OPTIONS_INIT, or pass null. */
typedef struct ogive_linear_options {
  size_t size;

  const ogive_executor* executor;
  int32_t fast;
  int32_t has_parameter;
  double parameter;
  const uint8_t* mask;
} ogive_linear_options;

#define OGIVE_LINEAR_WEIGHTS_INIT OGIVE_SIZED_INIT(ogive_linear_weights)
#define OGIVE_LINEAR_OPTIONS_INIT OGIVE_SIZED_INIT(ogive_linear_options)

/* y = act(x @ weight + bias), for a token in each row of x. OGIVE_IDENTITY gives the plain product.
 *
 * The views are float32, bfloat16 or float16, and y may be exactly x. Sums are float32. With int8
 * weights the tokens are quantised too, and a token's result has the same bits on every processor
 * and in every batch. The call works in `workspace`, which needs no alignment and holds nothing
 * between calls. */
OGIVE_API ogive_status ogive_linear(ogive_activation activation, const ogive_view* x,
                                    const ogive_linear_weights* weights, const ogive_view* y,
                                    void* workspace, size_t workspace_bytes,
                                    const ogive_linear_options* options);

/* A size of workspace for ogive_linear, by the rules of ogive_ffn_workspace. */
OGIVE_API ogive_status ogive_linear_workspace(const ogive_linear_weights* weights, int64_t tokens,
                                              size_t* bytes, const ogive_linear_options* options);

#ifdef __cplusplus
}
#endif

#endif
