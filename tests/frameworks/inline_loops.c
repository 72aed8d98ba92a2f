// Each function of inline.h over an array: a plain loop in C or C++, and a kernel in CUDA.
#include <ogive/inline.h>

#ifdef __cplusplus
#define EXPORT extern "C"
#else
#define EXPORT
#endif

#ifdef __CUDACC__
#define LOOP(name)                                                      \
  __global__ void name##_kernel(float* x, int count) {                  \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;                \
    if (i < count) x[i] = ogive_##name##f(x[i]);                        \
  }                                                                     \
  EXPORT int name(float* x, int count) {                                \
    float* copy;                                                        \
    cudaMalloc(&copy, count * sizeof(float));                           \
    cudaMemcpy(copy, x, count * sizeof(float), cudaMemcpyHostToDevice); \
    name##_kernel<<<(count + 255) / 256, 256>>>(copy, count);           \
    cudaMemcpy(x, copy, count * sizeof(float), cudaMemcpyDeviceToHost); \
    cudaFree(copy);                                                     \
    return cudaGetLastError();                                          \
  }
#else
#define LOOP(name)                                                \
  EXPORT int name(float* x, int count) {                          \
    for (int i = 0; i < count; ++i) x[i] = ogive_##name##f(x[i]); \
    return 0;                                                     \
  }
#endif

LOOP(gelu)
LOOP(gelu_grad)
LOOP(gelu_tanh)
LOOP(gelu_tanh_grad)
LOOP(silu)
LOOP(silu_grad)
