/* Ogive's C ABI (C99): GELU and its family, forward and backward, plain and gated.
 *
 * Every call is re-entrant and returns a status. None throws, aborts or prints, and a call that is
 * refused has written nothing. The element-wise calls do not allocate. */
#ifndef OGIVE_OGIVE_H
#define OGIVE_OGIVE_H

#include <stddef.h>
#include <stdint.h>

#include "ogive/activations.h"

/* Define OGIVE_STATIC to use the static library. Its CMake and pkg-config files do. */
#if defined(OGIVE_STATIC)
#define OGIVE_API
#elif defined(_WIN32) && defined(OGIVE_BUILDING)
#define OGIVE_API __declspec(dllexport)
#elif defined(_WIN32)
#define OGIVE_API __declspec(dllimport)
#elif defined(__GNUC__)
#define OGIVE_API __attribute__((visibility("default")))
#else
#define OGIVE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t ogive_status;
enum {
  OGIVE_OK = 0,
  OGIVE_INVALID_ARGUMENT = 1, /* the arguments are wrong */
  OGIVE_UNSUPPORTED = 2,      /* each is valid, but the combination is not offered */
  OGIVE_DEVICE_ERROR = 3      /* CUDA is absent, or a launch failed */
};

/* OGIVE_GELU, OGIVE_GELU_TANH, OGIVE_SILU and so on: see activations.h. */
typedef int32_t ogive_activation;
#define OGIVE_ENUMERATOR(number, NAME, name, Class) OGIVE_##NAME = (number),
enum { OGIVE_ACTIVATIONS(OGIVE_ENUMERATOR) OGIVE_ACTIVATION_COUNT };
#undef OGIVE_ENUMERATOR

typedef int32_t ogive_dtype;
enum {
  OGIVE_FLOAT32 = 0,
  OGIVE_FLOAT64 = 1,
  OGIVE_FLOAT16 = 2,
  OGIVE_BFLOAT16 = 3,
  OGIVE_FLOAT8_E4M3 = 4, /* e4m3fn: no infinities, largest value 448 */
  OGIVE_FLOAT8_E5M2 = 5,
  OGIVE_INT8 = 6,
  OGIVE_UINT8 = 7
};

typedef int32_t ogive_device;
enum { OGIVE_DEVICE_CPU = 0, OGIVE_DEVICE_CUDA = 1 /* the thread's current CUDA device */ };

/* Where the gate, the operand that goes through the activation, lies in a packed row. */
typedef int32_t ogive_layout;
enum { OGIVE_GATE_FIRST = 1, OGIVE_GATE_SECOND = 2, OGIVE_INTERLEAVED = 3 /* gate, up, gate... */ };

/* A matrix in the caller's memory. Strides count elements, and may be negative or, in an input,
 * zero. An 8-bit element q stands for (q - zero_point) * scale. Wider types take no scale (leave
 * it 0 or 1), and only the integer types take a zero point. */
typedef struct ogive_view {
  void* data;
  int64_t rows, cols;
  int64_t row_stride, col_stride;
  ogive_dtype dtype;
  int32_t zero_point;
  float scale;
} ogive_view;

/* A view of rows * cols adjacent elements. */
static inline ogive_view ogive_dense(const void* data, ogive_dtype dtype, int64_t rows,
                                     int64_t cols) {
  /* Inputs and outputs share one type; the library never writes through an input. */
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  ogive_view view = {(void*)(uintptr_t)data, rows, cols, cols, 1, dtype, 0, 1.0F};
  return view;
}

/* The same elements, with rows and columns exchanged. */
static inline ogive_view ogive_transposed(ogive_view view) {
  ogive_view turned = view;
  turned.rows = view.cols;
  turned.cols = view.rows;
  turned.row_stride = view.col_stride;
  turned.col_stride = view.row_stride;
  return turned;
}

/* Threads that the caller lends. `run` must call task(argument, i) once for each i in [0, count),
 * on any threads and in any order, and return when all have finished. */
typedef struct ogive_executor {
  void (*run)(void* context, int64_t count, void (*task)(void* argument, int64_t index),
              void* argument);
  int32_t (*threads)(void* context); /* how many tasks can run at once */
  void* context;
} ogive_executor;

/* Start from OGIVE_OPTIONS_INIT: zero is the default of every field but `size`. A null pointer
 * means all defaults. A field that does not apply to a call is an error, never ignored. */
typedef struct ogive_options {
  size_t size; /* sizeof(ogive_options), which lets the struct grow */

  const ogive_executor* executor; /* CPU threads; null runs on the calling thread */
  void* stream;                   /* a cudaStream_t */
  ogive_device device;

  int32_t fast;          /* allow 2e-7 * max(1, |x|) of absolute error for speed */
  int32_t order;         /* ogive_backward: 2 multiplies by the second derivative */
  int32_t has_parameter; /* nonzero if `parameter` is set */
  double parameter;      /* swish's beta (1), elu's alpha (1) or leaky_relu's slope (0.01) */

  /* One row each, with a value per column. */
  const ogive_view* bias;    /* added to x, or to the gate */
  const ogive_view* up_bias; /* added to up */
  const ogive_view* slope;   /* makes leaky_relu PReLU */

  /* Further outputs of the backward calls. The gradients are one row each, and are overwritten. */
  const ogive_view* bias_grad;
  const ogive_view* up_bias_grad;
  const ogive_view* slope_grad;
  const ogive_view* output; /* the forward result, recomputed */

  /* Gated calls compute act(min(gate, limit)) * (clamp(up, -limit, limit) + up_offset). */
  double limit; /* 0 for none */
  double up_offset;

  /* The random forms. The draw for an element depends on seed, offset and row * cols + col alone,
   * so a backward call with the same values regenerates the mask. */
  double dropout; /* the probability of zeroing a result; the rest are divided by 1 - dropout */
  uint64_t seed, offset;
  int32_t stochastic; /* gelu only: x * m with m ~ Bernoulli(Phi(x)), whose mean is gelu */

  /* Forward calls with fp8 or int8 output can compute its scales, and write them to `scales`:
   * float32, rows by the number of blocks in a row. */
  int32_t scale_block; /* 0 for one scale per row, or 128 */
  const ogive_view* scales;

  /* Allow zero in place of a subnormal result. Those are slow on x86, both to make and in a matrix
   * product that reads them. The field is wide so that the struct does not end in padding. */
  int64_t flush;

  /* The correctly rounded value: for ogive_forward to float32, with no further operand. */
  int32_t precise;

  /* As `flush`, and allow zero for the value and the derivative of gelu below -11 and of gelu_tanh
   * below -9. Those are under 1e-25, and would make subnormal products with small gradients. */
  int32_t flush_tail;

  /* ogive_ffn only: a byte for each token. A token whose byte is 0 is never read, takes no work,
   * and gives zeros. The others give what they would in a call of their own. */
  const uint8_t* mask;
} ogive_options;

/* A struct whose `size` is set, and whose other fields are zero. */
#ifdef __cplusplus
#define OGIVE_SIZED_INIT(type) \
  [] {                         \
    type value{};              \
    value.size = sizeof value; \
    return value;              \
  }()
#else
#define OGIVE_SIZED_INIT(type) \
  { .size = sizeof(type) }
#endif

#define OGIVE_OPTIONS_INIT OGIVE_SIZED_INIT(ogive_options)

/* The operands of a call have one shape and any element types. An output may be exactly an input
 * (in place); any other overlap with an output is refused. */

/* y = act(x + bias) */
OGIVE_API ogive_status ogive_forward(ogive_activation activation, const ogive_view* x,
                                     const ogive_view* y, const ogive_options* options);

/* x_grad = grad * act'(x + bias). A null `grad` stands for ones, and gives the derivative. */
OGIVE_API ogive_status ogive_backward(ogive_activation activation, const ogive_view* x,
                                      const ogive_view* grad, const ogive_view* x_grad,
                                      const ogive_options* options);

/* y = act(gate + bias) * (up + up_bias) */
OGIVE_API ogive_status ogive_gated(ogive_activation activation, const ogive_view* gate,
                                   const ogive_view* up, const ogive_view* y,
                                   const ogive_options* options);

/* Both gradients of ogive_gated, in one pass. */
OGIVE_API ogive_status ogive_gated_backward(ogive_activation activation, const ogive_view* gate,
                                            const ogive_view* up, const ogive_view* grad,
                                            const ogive_view* gate_grad, const ogive_view* up_grad,
                                            const ogive_options* options);

/* Views of the two halves of a packed tensor, bias or gradient. Nothing is copied. */
OGIVE_API ogive_status ogive_split(const ogive_view* packed, ogive_layout layout, ogive_view* gate,
                                   ogive_view* up);

/* A matrix of int8 weights: see linear.h. */
typedef struct ogive_quantized ogive_quantized;

/* The parameters of a feed-forward block, each float32, bfloat16 or float16. A matrix has a row for
 * each input and a column for each output: pass one that is stored [out, in] through
 * ogive_transposed, and then, if it packs gate and up, through ogive_split. Start from
 * OGIVE_FFN_WEIGHTS_INIT. */
typedef struct ogive_ffn_weights {
  size_t size; /* sizeof(ogive_ffn_weights), which lets the struct grow */

  const ogive_view* gate; /* in by hidden; null for a plain block */
  const ogive_view* up;   /* in by hidden */
  const ogive_view* down; /* hidden by out */

  /* One row each, or null. */
  const ogive_view* gate_bias;
  const ogive_view* up_bias;
  const ogive_view* down_bias;

  /* In place of gate, up and down: either for all of the block's matrices, or for none. */
  const ogive_quantized* quantized_gate;
  const ogive_quantized* quantized_up;
  const ogive_quantized* quantized_down;
} ogive_ffn_weights;

#define OGIVE_FFN_WEIGHTS_INIT OGIVE_SIZED_INIT(ogive_ffn_weights)

/* The feed-forward block on the CPU, for a token in each row of x. With @ for the matrix product,
 *
 *   plain:  y = act(x @ up + up_bias) @ down + down_bias
 *   gated:  y = (act(x @ gate + gate_bias) * (x @ up + up_bias)) @ down + down_bias
 *
 * x and y are float32, bfloat16 or float16, and y may be exactly x. Sums are float32. If x and all
 * the matrices are bfloat16, the activations may be rounded to it. The options that apply are
 * executor, fast, parameter and, if gated, limit and up_offset; tiny activations may always become
 * zero. The call does not allocate: it works in `workspace`, which needs no alignment and holds
 * nothing between calls. */
OGIVE_API ogive_status ogive_ffn(ogive_activation activation, const ogive_view* x,
                                 const ogive_ffn_weights* weights, const ogive_view* y,
                                 void* workspace, size_t workspace_bytes,
                                 const ogive_options* options);

/* A size of workspace that serves every call with at most `tokens` tokens, and weights that have
 * these shapes and are likewise float or int8. It stops growing at a few hundred tokens a thread,
 * so INT64_MAX asks for the bound. It is sized for the threads of options->executor; with more
 * threads it still serves. */
OGIVE_API ogive_status ogive_ffn_workspace(const ogive_ffn_weights* weights, int64_t tokens,
                                           size_t* bytes, const ogive_options* options);

/* Why this thread's latest failed call failed. */
OGIVE_API const char* ogive_last_error(void);

/* The name of an activation, or null if there is no such number; and the reverse. */
OGIVE_API const char* ogive_activation_name(ogive_activation activation);
OGIVE_API ogive_status ogive_activation_from_name(const char* name, ogive_activation* activation);

/* A ready executor, shared by the process. It starts its threads on first use and survives a fork.
 * Its default size follows OGIVE_NUM_THREADS, OMP_NUM_THREADS, the affinity and the CPU quota. */
OGIVE_API const ogive_executor* ogive_thread_pool(void);
OGIVE_API ogive_status ogive_set_num_threads(int32_t count);
OGIVE_API int32_t ogive_get_num_threads(void);

/* OGIVE_OK if calls on `device` can run here. */
OGIVE_API ogive_status ogive_check_device(ogive_device device);

/* "avx512", "avx2", "neon" or "scalar": the best that the processor has and the environment
 * variable OGIVE_ISA allows. Null if that variable holds something else. */
OGIVE_API const char* ogive_isa(void);

OGIVE_API const char* ogive_version(void);

#ifdef __cplusplus
}
#endif

#endif
