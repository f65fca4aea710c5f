/* The TabPFN v2 layer and its gradient, for training on CPUs; stack.py calls it.
 *
 *   tape       [stage][task][cell][group of rows][width + heads] lines
 *   gradient   [task][cell][group of rows][width] lines
 *   weights    the matrices of LayerWeights, one after another
 *
 * The forward pass saves five activations of each layer on the tape, and the backward pass
 * recomputes the others from them. A name that begins with `d_` is a gradient. Each thread has
 * its own weight gradients and a fixed share of the work, so a run repeats to the bit.
 * Query matrices come scaled by log2(e) / sqrt(head width).
 */
#include <omp.h>

#include "products.h"

#define HEAD GROUP /* a head's width */
#define LN2 0.69314718f

enum { INPUT, ATTENDED_IN_ROW, AFTER_ROW, ATTENDED_IN_COLUMN, AFTER_COLUMN, OUTPUT };

typedef struct {
    int tasks, cells, groups, context_groups, width, threads;
} shape;

typedef struct {
    shape s;
    line *tape, *gradient;
    matrix row_qkv, row_out, column_kv, column_q, column_out, up, down;
} layer;

/* One head's keys and values for a group of context rows. The gradients are [row][HEAD]. */
typedef struct {
    line keys_by_terms[WORDS], values_by_rows[WORDS], values_by_terms[WORDS], keys_by_rows[WORDS];
    line d_keys[GROUP], d_values[GROUP];
} kv_block;

INLINE line *taped(const layer *l, int stage, long column, int group) {
    long record = ((long)stage * l->s.tasks * l->s.cells + column) * l->s.groups + group;
    return l->tape + record * (l->s.width + l->s.width / HEAD);
}

INLINE line *gradient_of(const layer *l, long column, int group) {
    return l->gradient + (column * l->s.groups + group) * l->s.width;
}

/* ---- Attention among the cells of a row. Here every lane has its own little matrices. ---- */

/* A cell's scratch lines, in multiples of the width; then its attention weights and their
 * gradients. In the backward pass, ATTENDED holds the gradient of the attention's output. */
enum { Q, K, V, ATTENDED, DQ, DK, DV, WEIGHTS };

/* In vectors, and odd, so that cells spread over the cache's sets. */
INLINE int cell_step(shape s) { return PARTS * WEIGHTS * s.width + 2 * whole_tiles(s.cells) + 1; }

INLINE line *part(shape s, vec *scratch, int cell, int which) {
    return (line *)(scratch + cell * cell_step(s)) + which * s.width;
}

/* One head, and the group's rows in vector `h` of each line. */
static void attend_within_row(shape s, vec *scratch, int head, int h, int backward) {
#define OF(which) ((strided){&part(s, scratch, 0, which)[head * HEAD][h], cell_step(s), PARTS})
    const int cells = s.cells;
    strided weights = {*part(s, scratch, 0, WEIGHTS), cell_step(s), 1}, d_scores = weights;
    d_scores.at += whole_tiles(cells);
    lanewise_product(weights, OF(Q), OF(K), cells, cells, HEAD);
    if (backward) lanewise_product(d_scores, OF(ATTENDED), OF(V), cells, cells, HEAD);
    for (int i = 0; i < cells; i++) {
        vec *p = weights.at + i * weights.outer, *d_p = d_scores.at + i * d_scores.outer;
        vec scale = softmax_numerators(p, cells), mean = splat(0);
        for (int j = 0; j < cells; j++) p[j] *= scale;
        if (!backward) continue;
        for (int j = 0; j < cells; j++) mean += p[j] * d_p[j];
        for (int j = 0; j < cells; j++) d_p[j] = (d_p[j] - mean) * p[j] * LN2;
    }
    if (backward) {
        lanewise_product(OF(DQ), d_scores, transposed(OF(K)), cells, HEAD, cells);
        lanewise_product(OF(DK), transposed(d_scores), transposed(OF(Q)), cells, HEAD, cells);
        lanewise_product(OF(DV), transposed(weights), transposed(OF(ATTENDED)), cells, HEAD, cells);
    } else {
        lanewise_product(OF(ATTENDED), weights, transposed(OF(V)), cells, HEAD, cells);
    }
#undef OF
}

static void mix_row_group(const layer *l, vec *scratch, int task, int group, int backward) {
    const shape s = l->s;
    const long first = (long)task * s.cells;
#define TAPED(stage) taped(l, stage, first + c, group)
    for (int c = 0; c < s.cells; c++) {
        linear(part(s, scratch, c, Q), TAPED(INPUT), l->row_qkv);
        if (backward)
            add_and_norm_backward(gradient_of(l, first + c, group), part(s, scratch, c, ATTENDED),
                                  TAPED(AFTER_ROW), TAPED(ATTENDED_IN_ROW), l->row_out);
    }
    for (int head = 0; head < s.width / HEAD; head++)
        for (int h = 0; h < PARTS; h++) attend_within_row(s, scratch, head, h, backward);
    for (int c = 0; c < s.cells; c++)
        if (backward) {
            linear_backward(gradient_of(l, first + c, group), part(s, scratch, c, DQ),
                            TAPED(INPUT), l->row_qkv, ADD);
        } else {
            memcpy(TAPED(ATTENDED_IN_ROW), part(s, scratch, c, ATTENDED), s.width * sizeof(line));
            add_and_norm(TAPED(AFTER_ROW), TAPED(INPUT), TAPED(ATTENDED_IN_ROW), l->row_out);
        }
#undef TAPED
}

/* ---- Attention to the context's rows, and the MLP. ---- */

/* A softmax over one group of keys at a time, which rescales its sums whenever it meets a higher
 * score. `log_total` is the log of its denominator, saved for the backward pass. */
static void attend_within_column(line *attended, line log_total, const line *q,
                                 const kv_block *context, int groups) {
    line queries[WORDS], scores[GROUP], packed[WORDS], sums[HEAD] = {0}, total = {0};
    line top, rescale;
    EACH_PART(h) top[h] = splat(MASKED);
    pack_by_terms(queries, q, HEAD);
    for (const kv_block *kv = context; kv < context + groups; kv++) {
        multiply(scores, 1, queries, kv->keys_by_terms, GROUP, WORDS, 1, GROUP, OVERWRITE);
        EACH_PART(h) rescale[h] = top[h];
        for (int j = 0; j < GROUP; j += 2)
            EACH_PART(h) top[h] = larger(top[h], larger(scores[j][h], scores[j + 1][h]));
        EACH_PART(h) total[h] *= rescale[h] = power_of_two(rescale[h] - top[h]);
        for (int j = 0; j < GROUP; j += PACK) EACH_PART(h) {
            vec p[PACK];
            UNROLLED(i, PACK) total[h] += p[i] = power_of_two(scores[j + i][h] - top[h]);
            UNROLLED(i, PACK) sums[j + i][h] *= rescale[h];
            packed[j / PACK][h] = pack_terms(p);
        }
        multiply(sums, 1, packed, kv->values_by_rows, HEAD, WORDS, WORDS, 1, ADD);
    }
    EACH_PART(h) {
        for (int i = 0; i < LANES; i++) log_total[h][i] = top[h][i] + log2f(total[h][i]);
        total[h] = 1 / total[h];
    }
    for (int d = 0; d < HEAD; d++) EACH_PART(h) attended[d][h] = sums[d][h] * total[h];
}

/* Adds to the gradients of the context's keys and values, and overwrites the query `q` with its
 * gradient. A name that ends in `_t` is transposed. */
static void attend_within_column_backward(line *q, const line *d_attended, const line *attended,
                                          const line log_total, kv_block *context, int groups) {
    line queries[WORDS], queries_t[WORDS], d_out[WORDS], d_out_t[WORDS], mean = {0};
    line p[GROUP], d_p[GROUP], packed[WORDS];
    pack_by_terms(queries, q, HEAD);
    pack_transposed(queries_t, q);
    pack_by_terms(d_out, d_attended, HEAD);
    pack_transposed(d_out_t, d_attended);
    for (int d = 0; d < HEAD; d++) EACH_PART(h) mean[h] += d_attended[d][h] * attended[d][h];
    memset(q, 0, HEAD * sizeof(line));
    for (kv_block *kv = context; kv < context + groups; kv++) {
        multiply(p, 1, queries, kv->keys_by_terms, GROUP, WORDS, 1, GROUP, OVERWRITE);
        multiply(d_p, 1, d_out, kv->values_by_terms, GROUP, WORDS, 1, GROUP, OVERWRITE);
        for (int j = 0; j < GROUP; j++) EACH_PART(h) {
            p[j][h] = power_of_two(p[j][h] - log_total[h]);
            d_p[j][h] = (d_p[j][h] - mean[h]) * p[j][h] * LN2;
        }
        pack_by_terms(packed, d_p, GROUP);
        multiply(q, 1, packed, kv->keys_by_rows, HEAD, WORDS, WORDS, 1, ADD);
        pack_by_rows(packed, d_p, GROUP);
        multiply(kv->d_keys, 1, queries_t, packed, GROUP, WORDS, WORDS, 1, ADD);
        pack_by_rows(packed, p, GROUP);
        multiply(kv->d_values, 1, d_out_t, packed, GROUP, WORDS, WORDS, 1, ADD);
    }
}

static void project_kv(const layer *l, kv_block *context, long column, int backward) {
    const shape s = l->s;
    line projected[2 * s.width];
    for (int group = 0; group < s.context_groups; group++) {
        linear(projected, taped(l, AFTER_ROW, column, group), l->column_kv);
        for (int at = 0; at < s.width; at += HEAD) {
            kv_block *kv = context + at / HEAD * s.context_groups + group;
            pack_by_terms(kv->keys_by_terms, projected + at, HEAD);
            if (backward) {
                pack_by_rows(kv->keys_by_rows, projected + at, HEAD);
                pack_by_terms(kv->values_by_terms, projected + s.width + at, HEAD);
                memset(kv->d_keys, 0, sizeof kv->d_keys);
                memset(kv->d_values, 0, sizeof kv->d_values);
            } else {
                pack_by_rows(kv->values_by_rows, projected + s.width + at, HEAD);
            }
        }
    }
}

/* All heads of a query read the first head's keys. */
INLINE kv_block *kv_for_head(shape s, kv_block *context, int group, int head) {
    return context + (group < s.context_groups ? head * s.context_groups : 0);
}

#define TAPED(stage) taped(l, stage, column, group)

static void mix_column(const layer *l, kv_block *context, long column) {
    const shape s = l->s;
    line hidden[4 * s.width];
    project_kv(l, context, column, 0);
    for (int group = 0; group < s.groups; group++) {
        line *attended = TAPED(ATTENDED_IN_COLUMN);
        linear(hidden, TAPED(AFTER_ROW), l->column_q);
        for (int head = 0; head < s.width / HEAD; head++)
            attend_within_column(attended + head * HEAD, attended[s.width + head],
                                 hidden + head * HEAD, kv_for_head(s, context, group, head),
                                 s.context_groups);
        add_and_norm(TAPED(AFTER_COLUMN), TAPED(AFTER_ROW), attended, l->column_out);
        linear(hidden, TAPED(AFTER_COLUMN), l->up);
        for (int i = 0; i < 4 * s.width; i++) EACH_PART(h) hidden[i][h] = gelu(hidden[i][h]);
        add_and_norm(TAPED(OUTPUT), TAPED(AFTER_COLUMN), hidden, l->down);
    }
}

static void mlp_backward(const layer *l, long column, int group) {
    const int count = 4 * l->s.width;
    line hidden[count], derivative[count], *gradient = gradient_of(l, column, group);
    linear(hidden, TAPED(AFTER_COLUMN), l->up);
    for (int i = 0; i < count; i++) EACH_PART(h) {
        vec x = hidden[i][h], tail = 0.5f / inverse_tails(larger(x, -x));
        vec cdf = where(x > 0, 1 - tail, tail);
        hidden[i][h] = x * cdf;
        derivative[i][h] = cdf + 0.39894228f * x * power_of_two(x * x * (-0.5f / LN2));
    }
    add_and_norm_backward(gradient, hidden, TAPED(OUTPUT), hidden, l->down);
    for (int i = 0; i < count; i++) EACH_PART(h) hidden[i][h] *= derivative[i][h];
    linear_backward(gradient, hidden, TAPED(AFTER_COLUMN), l->up, ADD);
}

static void mix_column_backward(const layer *l, kv_block *context, long column) {
    const shape s = l->s;
    line q[s.width], d_attended[s.width], d_kv[2 * s.width];
    project_kv(l, context, column, 1);
    for (int group = 0; group < s.groups; group++) {
        line *attended = TAPED(ATTENDED_IN_COLUMN), *gradient = gradient_of(l, column, group);
        mlp_backward(l, column, group);
        add_and_norm_backward(gradient, d_attended, TAPED(AFTER_COLUMN), attended, l->column_out);
        linear(q, TAPED(AFTER_ROW), l->column_q);
        for (int at = 0; at < s.width; at += HEAD)
            attend_within_column_backward(q + at, d_attended + at, attended + at,
                                          attended[s.width + at / HEAD],
                                          kv_for_head(s, context, group, at / HEAD),
                                          s.context_groups);
        linear_backward(gradient, q, TAPED(AFTER_ROW), l->column_q, ADD);
    }
    for (int group = 0; group < s.context_groups; group++) {
        for (int at = 0; at < s.width; at += HEAD) {
            const kv_block *kv = kv_for_head(s, context, group, at / HEAD) + group;
            transpose(d_kv + at, kv->d_keys, HEAD);
            transpose(d_kv + s.width + at, kv->d_values, HEAD);
        }
        linear_backward(gradient_of(l, column, group), d_kv, TAPED(AFTER_ROW), l->column_kv, ADD);
    }
}

/* ---- Entry points. ---- */

/* The scratch space that one thread needs. */
int scratch_floats(const shape *s) {
    int for_rows = whole_tiles(s->cells) * cell_step(*s);
    int for_columns = s->width / HEAD * s->context_groups * (sizeof(kv_block) / sizeof(vec));
    return LANES * (for_rows > for_columns ? for_rows : for_columns);
}

/* Runs a layer forward or, given `gradient`, backward. With `label_only`, the other cells' outputs
 * are undefined and their gradients must be 0. `weight_gradients` is [thread][all weights]. */
void run_layer(const shape *s, line *tape, line *gradient, const word *weights,
               const word *transposed, line *weight_gradients, vec *all_scratch, int label_only) {
    const int w = s->width, active = label_only ? 1 : s->cells;
#pragma omp parallel num_threads(s->threads)
    {
        const long thread = omp_get_thread_num();
        vec *scratch = all_scratch + thread * scratch_floats(s) / LANES;
#define MATRIX(at, outputs, inputs)                                \
    {weights + at * w * w / PACK, transposed + at * w * w / PACK,  \
     weight_gradients + (16 * thread + at) * w * w / GROUP, outputs * w, inputs * w}
        const layer l = {*s, tape, gradient, MATRIX(0, 3, 1), MATRIX(3, 1, 1), MATRIX(4, 2, 1),
                         MATRIX(6, 1, 1), MATRIX(7, 1, 1), MATRIX(8, 4, 1), MATRIX(12, 1, 4)};
        unsigned control = _mm_getcsr();
        _mm_setcsr(control | FLUSH_DENORMALS);
        if (gradient) {
#pragma omp for schedule(static)
            for (long i = 0; i < s->tasks * active; i++)
                mix_column_backward(&l, (kv_block *)scratch, (i + 1) * s->cells / active - 1);
        }
#pragma omp for schedule(static)
        for (int i = 0; i < s->tasks * s->groups; i++)
            mix_row_group(&l, scratch, i / s->groups, i % s->groups, gradient != NULL);
        if (!gradient) {
#pragma omp for schedule(static)
            for (long i = 0; i < s->tasks * active; i++)
                mix_column(&l, (kv_block *)scratch, (i + 1) * s->cells / active - 1);
        }
        _mm_setcsr(control);
    }
}
