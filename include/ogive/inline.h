// GELU, its tanh form and SiLU on one float, for use inside your own loop or kernel. The file needs
// no other and no library, and is C99, C++ and CUDA. It is part of Ogive, under the MIT licence.
//
//   ogive_geluf(x)        ogive_gelu_gradf(x)        x * Phi(x), and its derivative
//   ogive_gelu_tanhf(x)   ogive_gelu_tanh_gradf(x)   x / 2 * (1 + tanh(...)), and its derivative
//   ogive_siluf(x)        ogive_silu_gradf(x)        x * sigmoid(x), and its derivative
//
// On every input a value is within 3.5 ULP, and a derivative within 8 ULP or, for |x| <= 4, 2^-22.
// Infinities give the limits, and NaN gives NaN. Where the target has FMA, the steps and so the
// bits are the library's. Elsewhere the same steps run in double, which is slower.
//
// -ffast-math may flush subnormal results and use an inexact division, which adds a few ULP. The
// tail, the limits and NaN are kept. Names that end in an underscore are private.
#ifndef OGIVE_INLINE_H
#define OGIVE_INLINE_H

#if defined(__CUDACC__)
#define OGIVE_INLINE_ static __host__ __device__ __forceinline__
#elif defined(__GNUC__)
#define OGIVE_INLINE_ static inline __attribute__((always_inline))
#else
#define OGIVE_INLINE_ static inline
#endif

#if defined(__CUDA_ARCH__)
#define OGIVE_REAL_ float
#define OGIVE_FMA_ __fmaf_rn
#elif defined(__GNUC__) && \
    (defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA))
#define OGIVE_REAL_ float
#define OGIVE_FMA_ __builtin_fmaf
#else
#define OGIVE_REAL_ double
#define OGIVE_FMA_(a, b, c) ((double)(a) * (double)(b) + (double)(c))
#endif

// The constants are written by `make coefficients`, from here
#define OGIVE_NORMAL_LIMIT_ (15.0F)
#define OGIVE_NORMAL_BEND_ (0.37735849618911743F)
#define OGIVE_BELL_STEP_ (1.38629150390625F)
#define OGIVE_BELL_OFFSET_ (1.52587890625e-05F)
#define OGIVE_LOG2_E_ (1.4426950216293335F)
#define OGIVE_LOG2_E_LOW_ (1.925963033500011e-08F)
#define OGIVE_TANH_FORM_LIMIT_ (11.310737609863281F)
#define OGIVE_TANH_FORM_LINEAR_ (2.3022079467773438F)
#define OGIVE_TANH_FORM_LINEAR_LOW_ (2.513669699055754e-07F)
#define OGIVE_TANH_FORM_CUBIC_ (0.10294324159622192F)
#define OGIVE_TANH_FORM_CUBIC_LOW_ (-2.016198541454628e-09F)

OGIVE_INLINE_ OGIVE_REAL_ ogive_normal_decline_(OGIVE_REAL_ a, OGIVE_REAL_ t) {
  OGIVE_REAL_ y = OGIVE_FMA_(-3.9028769549531717e-08F, a, -0.000142728429636918F);
  y = OGIVE_FMA_(y, t, 0.0009309268207289279F);
  y = OGIVE_FMA_(y, t, -0.0014253032859414816F);
  y = OGIVE_FMA_(y, t, 0.0004165585560258478F);
  y = OGIVE_FMA_(y, t, -0.007916463539004326F);
  y = OGIVE_FMA_(y, t, -0.00983776617795229F);
  y = OGIVE_FMA_(y, t, 0.0963432639837265F);
  y = OGIVE_FMA_(y, t, 0.8410531282424927F);
  return y;
}

OGIVE_INLINE_ OGIVE_REAL_ ogive_normal_slope_(OGIVE_REAL_ a, OGIVE_REAL_ t) {
  OGIVE_REAL_ y = OGIVE_FMA_(-1.1385266418528772e-07F, a, -0.00011472715414129198F);
  y = OGIVE_FMA_(y, t, 0.0005473141209222376F);
  y = OGIVE_FMA_(y, t, 0.0013611656613647938F);
  y = OGIVE_FMA_(y, t, -0.00448194146156311F);
  y = OGIVE_FMA_(y, t, -0.07724486291408539F);
  y = OGIVE_FMA_(y, t, 0.4999794065952301F);
  y = OGIVE_FMA_(y, t, -1.5957664251327515F);
  return y;
}

OGIVE_INLINE_ OGIVE_REAL_ ogive_half_bell_(OGIVE_REAL_ t) {
  OGIVE_REAL_ y = OGIVE_FMA_(3.9885566693927286e-20F, t, -4.654183415317895e-19F);
  y = OGIVE_FMA_(y, t, 4.625169641742291e-18F);
  y = OGIVE_FMA_(y, t, -3.7007067988887395e-17F);
  y = OGIVE_FMA_(y, t, 2.220473313123303e-16F);
  y = OGIVE_FMA_(y, t, -8.881871017878346e-16F);
  y = OGIVE_FMA_(y, t, 1.7763703919274065e-15F);
  return y;
}

OGIVE_INLINE_ OGIVE_REAL_ ogive_growth_(OGIVE_REAL_ t) {
  OGIVE_REAL_ y = OGIVE_FMA_(0.0001524499530205503F, t, 0.0013391684042289853F);
  y = OGIVE_FMA_(y, t, 0.00961882621049881F);
  y = OGIVE_FMA_(y, t, 0.05550358071923256F);
  y = OGIVE_FMA_(y, t, 0.24022644758224487F);
  y = OGIVE_FMA_(y, t, 0.6931471824645996F);
  y = OGIVE_FMA_(y, t, 1.0F);
  return y;
}

OGIVE_INLINE_ OGIVE_REAL_ ogive_tanh_form_slope_(OGIVE_REAL_ t) {
  OGIVE_REAL_ y = OGIVE_FMA_(0.21406444907188416F, t, 1.5957691669464111F);
  return y;
}
// to here.

// Every choice is made on bits, with no branch, so that a loop vectorises and no flag can drop one.
typedef union {
  float number;
  unsigned bits;
} ogive_word_;

OGIVE_INLINE_ unsigned ogive_bits_(float x) {
  ogive_word_ word;
  word.number = x;
  return word.bits;
}

OGIVE_INLINE_ float ogive_float_(unsigned bits) {
  ogive_word_ word;
  word.bits = bits;
  return word.number;
}

// |x|, at most the limit, which a NaN also gives.
OGIVE_INLINE_ float ogive_magnitude_(float x, float limit) {
  const int size = (int)(ogive_bits_(x) & 0x7FFFFFFFU), most = (int)ogive_bits_(limit);
  return ogive_float_((unsigned)(size < most ? size : most));
}

// The integer nearest to x * y, which is from -175 to 0, and the scale 2^(48 + that). The scale's
// partner carries 2^-48, so that a subnormal result is rounded only once. At -175 the scale is 0.
OGIVE_INLINE_ OGIVE_REAL_ ogive_power_(OGIVE_REAL_ x, OGIVE_REAL_ y, OGIVE_REAL_* scale) {
  const float origin = 12582912.0F + 175;  // a sum with 1.5 * 2^23 is rounded to an integer
  const unsigned sum = ogive_bits_((float)OGIVE_FMA_(x, y, origin));
  *scale = ogive_float_(sum << 23);
  return (OGIVE_REAL_)((int)sum - (int)ogive_bits_(origin));
}

// Each function is x * F(x), or max(x, -0) - |x| * F(-|x|). That product comes in two factors.
OGIVE_INLINE_ float ogive_ramp_(float x, OGIVE_REAL_ factor, OGIVE_REAL_ other) {
  const unsigned negative = 0U - (ogive_bits_(x) - 0x80000000U <= 0x7F800000U);
  return (float)OGIVE_FMA_(-factor, other, ogive_float_(ogive_bits_(x) & ~(negative >> 1)));
}

// Its slope at x, given its slope at -|x| in two factors.
OGIVE_INLINE_ float ogive_step_(float x, OGIVE_REAL_ factor, OGIVE_REAL_ other) {
  const unsigned sign = ogive_bits_(x) & 0x80000000U;
  const unsigned nan = 0U - ((ogive_bits_(x) ^ sign) > 0x7F800000U);
  const float step = ogive_float_(sign | nan | (((sign >> 31) - 1) & ogive_bits_(1.0F)));
  return (float)OGIVE_FMA_(factor * ogive_float_(sign ^ ogive_bits_(-1.0F)), other, step);
}

// exp(-a^2 / 2) as the scale and exp(-rest / 2), where rest + lead is small. a^2 is never rounded.
OGIVE_INLINE_ OGIVE_REAL_ ogive_bell_rest_(OGIVE_REAL_ a, OGIVE_REAL_ lead, OGIVE_REAL_* scale) {
  const OGIVE_REAL_ n = ogive_power_(OGIVE_FMA_(a, a, lead), -1 / OGIVE_BELL_STEP_, scale);
  return OGIVE_FMA_(a, a, OGIVE_FMA_(n, OGIVE_BELL_STEP_, OGIVE_BELL_OFFSET_));
}

// a * Phi(-a) = t * exp(-(a^2 + t * decline) / 2) / 2, where t = a / (1 + bend * a).
OGIVE_INLINE_ float ogive_geluf(float x) {
  const OGIVE_REAL_ a = ogive_magnitude_(x, OGIVE_NORMAL_LIMIT_);
  const OGIVE_REAL_ t = a / OGIVE_FMA_(a, OGIVE_NORMAL_BEND_, 1.0F);
  OGIVE_REAL_ scale;
  const OGIVE_REAL_ rest = ogive_bell_rest_(a, t, &scale);
  return ogive_ramp_(x, t * scale,
                     ogive_half_bell_(OGIVE_FMA_(ogive_normal_decline_(a, t), t, rest)));
}

OGIVE_INLINE_ float ogive_gelu_gradf(float x) {
  const OGIVE_REAL_ a = ogive_magnitude_(x, OGIVE_NORMAL_LIMIT_);
  const OGIVE_REAL_ t = a / OGIVE_FMA_(a, OGIVE_NORMAL_BEND_, 1.0F);
  OGIVE_REAL_ scale;
  const OGIVE_REAL_ rest = ogive_bell_rest_(a, OGIVE_BELL_OFFSET_, &scale);
  return ogive_step_(x, OGIVE_FMA_(ogive_normal_slope_(a, t), a, 1.0F) * scale,
                     ogive_half_bell_(rest));
}

// The other two are x * sigmoid(u). At a = |x|, sigmoid(u) = up / sum and sigmoid(-u) is down / sum
// times 2^-48.
typedef struct {
  OGIVE_REAL_ a, up, down, sum;
} ogive_logistic_;

#define OGIVE_UNIT_ (1.0F / 16777216 / 16777216)

// For u = a * (high + low) * ln 2.
OGIVE_INLINE_ ogive_logistic_ ogive_logistic_at_(OGIVE_REAL_ a, OGIVE_REAL_ high, OGIVE_REAL_ low) {
  ogive_logistic_ s;
  const OGIVE_REAL_ n = ogive_power_(a, -high, &s.down);
  s.a = a;
  s.up = ogive_growth_(OGIVE_FMA_(a, low, OGIVE_FMA_(a, high, n)));
  s.sum = OGIVE_FMA_(s.down, OGIVE_UNIT_, s.up);
  return s;
}

OGIVE_INLINE_ float ogive_logistic_value_(float x, ogive_logistic_ s) {
  return ogive_ramp_(x, s.a * s.down / s.sum, OGIVE_UNIT_);
}

OGIVE_INLINE_ float ogive_logistic_grad_(float x, ogive_logistic_ s, OGIVE_REAL_ a_du) {
  return ogive_step_(x, OGIVE_UNIT_, s.down * OGIVE_FMA_(-a_du, s.up, s.sum) / (s.sum * s.sum));
}

OGIVE_INLINE_ ogive_logistic_ ogive_silu_logistic_(float x) {
  return ogive_logistic_at_(ogive_magnitude_(x, 175 / OGIVE_LOG2_E_), OGIVE_LOG2_E_,
                            OGIVE_LOG2_E_LOW_);
}

OGIVE_INLINE_ float ogive_siluf(float x) {
  return ogive_logistic_value_(x, ogive_silu_logistic_(x));
}

OGIVE_INLINE_ float ogive_silu_gradf(float x) {
  const ogive_logistic_ s = ogive_silu_logistic_(x);
  return ogive_logistic_grad_(x, s, s.a);
}

// u / ln 2 = a * (linear + cubic * a^2) passes 100, so the bracket keeps its rounding errors.
OGIVE_INLINE_ ogive_logistic_ ogive_tanh_logistic_(float x) {
  const OGIVE_REAL_ a = ogive_magnitude_(x, OGIVE_TANH_FORM_LIMIT_), b = OGIVE_TANH_FORM_CUBIC_ * a;
  const OGIVE_REAL_ b_low =
      OGIVE_FMA_(OGIVE_TANH_FORM_CUBIC_LOW_, a, OGIVE_FMA_(OGIVE_TANH_FORM_CUBIC_, a, -b));
  const OGIVE_REAL_ high = OGIVE_FMA_(b, a, OGIVE_TANH_FORM_LINEAR_);
  const OGIVE_REAL_ lost = OGIVE_FMA_(b, a, OGIVE_TANH_FORM_LINEAR_ - high);
  return ogive_logistic_at_(a, high, OGIVE_FMA_(b_low, a, lost + OGIVE_TANH_FORM_LINEAR_LOW_));
}

OGIVE_INLINE_ float ogive_gelu_tanhf(float x) {
  return ogive_logistic_value_(x, ogive_tanh_logistic_(x));
}

OGIVE_INLINE_ float ogive_gelu_tanh_gradf(float x) {
  const ogive_logistic_ s = ogive_tanh_logistic_(x);
  return ogive_logistic_grad_(x, s, s.a * ogive_tanh_form_slope_(s.a * s.a));
}

#endif
