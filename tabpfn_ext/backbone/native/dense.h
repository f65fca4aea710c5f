/* A decoder's linear layers: float32 weights, summed in float64.
 *
 * Here each lane holds one output, so a single row fills the vectors. Every sum runs over the
 * inputs in order, which makes a row's result the same in any batch.
 *
 *   matrix   [outputs / PANEL][1 + inputs][PANEL] floats: the biases, and then the weights
 */
#include "vectors.h"

#define DOUBLES (LANES / 2) /* in a vector */
#define PANEL (4 * DOUBLES) /* outputs that are summed together */
#define ROWS (DOUBLES - 2) /* whose sums fit in the registers */

typedef double doubles __attribute__((vector_size(8 * DOUBLES), aligned(8), may_alias));
typedef float floats __attribute__((vector_size(4 * DOUBLES), may_alias));

int panel(void) { return PANEL; }

INLINE void dense_tile(double *out, const double *x, const floats *matrix, int rows, int inputs,
                       int outputs) {
    doubles sums[ROWS][4], weights[4];
    UNROLLED(r, rows) UNROLLED(j, 4) sums[r][j] = SIMD(cvtps_pd)(matrix[j]);
    for (int k = 0; k < inputs; k++) {
        matrix += 4;
        UNROLLED(line, PANEL / 16) fetch_ahead((const word *)matrix + 16 * line);
        UNROLLED(j, 4) weights[j] = SIMD(cvtps_pd)(matrix[j]);
        UNROLLED(r, rows) UNROLLED(j, 4) sums[r][j] += weights[j] * x[r * inputs + k];
    }
    UNROLLED(r, rows) UNROLLED(j, 4) ((doubles *)(out + r * outputs))[j] = sums[r][j];
}

/* out[row] = matrix @ x[row] + bias. `outputs` is a multiple of PANEL. */
void dense(double *out, const double *x, const float *matrix, int rows, int inputs, int outputs,
           int threads) {
#pragma omp parallel for num_threads(threads)
    for (long o = 0; o < outputs; o += PANEL) {
        const floats *own = (const floats *)(matrix + o * (1 + inputs));
        long r = 0;
        for (; r + ROWS <= rows; r += ROWS)
            dense_tile(out + r * outputs + o, x + r * inputs, own, ROWS, inputs, outputs);
        for (; r < rows; r++)
            dense_tile(out + r * outputs + o, x + r * inputs, own, 1, inputs, outputs);
    }
}
