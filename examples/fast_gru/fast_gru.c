// One forward GRU layer for a small device, with a rational function in place of tanh.

#include <stdint.h>
#include <string.h>

// Lambert's continued fraction, which reaches 1 at the clamp. It is off by less than 1e-4.
static float fast_tanh(float x) {
  x = x > 4.97f ? 4.97f : x < -4.97f ? -4.97f : x;  // fminf would swallow a NaN
  const float s = x * x;
  return x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)));
}

static float fast_sigmoid(float x) { return 0.5f + 0.5f * fast_tanh(0.5f * x); }

// The weights have the gates r, z and n one above the other, as in PyTorch.
typedef struct {
  int64_t inputs, units;
  const float *weight_ih, *weight_hh, *bias_ih, *bias_hh;
} Gru;

static float affine(const float* weights, const float* bias, int64_t row, const float* values,
                    int64_t count) {
  float sum = bias[row];
  for (int64_t k = 0; k < count; k++) sum += weights[row * count + k] * values[k];
  return sum;
}

static void step(const Gru* gru, const float* x, const float* h, float* next) {
  for (int64_t unit = 0; unit < gru->units; unit++) {
    float from_x[3], from_h[3];
    for (int gate = 0; gate < 3; gate++) {
      const int64_t row = gate * gru->units + unit;
      from_x[gate] = affine(gru->weight_ih, gru->bias_ih, row, x, gru->inputs);
      from_h[gate] = affine(gru->weight_hh, gru->bias_hh, row, h, gru->units);
    }
    const float r = fast_sigmoid(from_x[0] + from_h[0]), z = fast_sigmoid(from_x[1] + from_h[1]);
    const float n = fast_tanh(from_x[2] + r * from_h[2]);
    next[unit] = n + z * (h[unit] - n);
  }
}

// x is [steps, rows, inputs] and y is [steps, rows, units]. h0, which may be NULL, and h are
// [rows, units].
void run_gru(const Gru* gru, int64_t steps, int64_t rows, const float* x, const float* h0, float* y,
             float* h) {
  const int64_t state = rows * gru->units;
  for (int64_t k = 0; k < state; k++) h[k] = h0 ? h0[k] : 0;
  for (int64_t t = 0; t < steps; t++, y += state) {
    for (int64_t row = 0; row < rows; row++, x += gru->inputs) {
      step(gru, x, h + row * gru->units, y + row * gru->units);
    }
    memcpy(h, y, state * sizeof(float));
  }
}
