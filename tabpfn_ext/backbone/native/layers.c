/* The TabPFN v2 layer for x86-64 CPUs; layers.py calls it.
 *
 * Each lane of a vector holds one cell of one table row. So norms and softmaxes need no sums
 * across lanes, and a row's result is the same to the bit whichever rows lie beside it.
 *
 *   state    [context][block of LANES rows][cell][width] vectors
 *   kv       [context][cell][head][block] the block's keys, then its values
 *   cache    the KV cache that queries read: the same, with the first head alone
 *   weights  [layer] the matrices of LayerWeights, each [outputs / LANES][inputs / PACK][LANES]
 *
 * A block of few queries would leave most lanes idle, so it is folded: its vectors are divided
 * into slots, and neighbouring cells share a vector, one in each slot.
 *
 * Query matrices come scaled by log2(e) / sqrt(head width), so a softmax takes powers of 2.
 */
#include <omp.h>

#include "dense.h"
#include "lanes.h"

#define KEY_BLOCKS 8 /* per softmax step: their scores stay in the first-level cache */

/* Contexts with the same number of cells, or their queries. The first two fields hold each
 * context's real rows, or are null if there is no padding. A context's keys are its own rows. */
typedef struct {
    const int *lengths, *key_lengths;
    vec *state;
    int contexts, rows, key_rows, cells, width, heads, are_queries, threads;
} batch;

typedef struct {
    vec *x;
    int rows; /* the real ones: 0 if the whole block is padding */
    int slots, slot_lanes;
} block;

/* Where each matrix begins among a layer's weights, in multiples of width * width. */
enum { ROW_QKV, ROW_OUT = 3, COLUMN_KV, COLUMN_Q = 6, COLUMN_OUT, UP, DOWN = 12, LAYER = 16 };
#define MATRIX(name) (weights + name * width * width / PACK)

int lanes(void) { return LANES; }

INLINE int blocks_for(int rows) { return (rows + LANES - 1) / LANES; }

INLINE block block_at(const batch *b, long context, int number) {
    int rows = (b->lengths ? b->lengths[context] : b->rows) - number * LANES;
    rows = rows < 0 ? 0 : rows > LANES ? LANES : rows;
    const int slots = b->are_queries && rows ? LANES / rows : 1;
    vec *x = b->state + (context * blocks_for(b->rows) + number) * b->cells * b->width;
    return (block){x, rows, slots, LANES / slots};
}

/* Copies one slot of `count` vectors, and leaves the other slots of `to` as they are. */
INLINE void copy_slot(vec *to, int to_slot, const vec *from, int from_slot, int count, block at) {
    const integers lane = LANE_NUMBERS - to_slot * at.slot_lanes;
    const integers inside = (lane >= 0) & (lane < at.slot_lanes);
    for (int i = 0; i < count; i++)
        to[i] = where(inside, permuted(from[i], lane + from_slot * at.slot_lanes), to[i]);
}

INLINE void pack(vec *packed, const vec *x, int count) {
    for (int i = 0; i < count / PACK; i++) packed[i] = pack_terms(x + i * PACK);
}

/* LANES outputs of a matrix product, kept in registers. */
INLINE void product(vec *sums, const vec *packed, const word *matrix, int words) {
    UNROLLED(j, LANES) sums[j] = splat(0);
    for (int k = 0; k < words; k++, matrix += LANES) {
        fetch_ahead(matrix);
        UNROLLED(j, LANES) sums[j] = multiply_add(sums[j], packed[k], matrix[j]);
    }
}

static void linear(vec *out, const vec *x, const word *matrix, int outputs, int inputs) {
    vec packed[inputs / PACK], sums[LANES];
    pack(packed, x, inputs);
    for (int o = 0; o < outputs; o += LANES) {
        product(sums, packed, matrix + o * (inputs / PACK), inputs / PACK);
        UNROLLED(j, LANES) out[o + j] = sums[j];
    }
}

/* x = layer_norm(x + matrix @ hidden) */
static void add_and_norm(vec *x, const vec *hidden, const word *matrix, int width, int inputs) {
    vec sum[width];
    linear(sum, hidden, matrix, width, inputs);
    add_and_normalise(x, sum, x, width, 1);
}

/* One head, for TILE cells. Their queries are overwritten with the attention's output. */
static void attend_within_row(strided queries, strided keys, strided values, int cells,
                              int head_width, vec *scratch) {
    const strided weights = {scratch, whole_tiles(cells), 1};
    vec scale[TILE];
    lanewise_product(weights, queries, keys, TILE, cells, head_width);
    for (int i = 0; i < TILE; i++)
        scale[i] = softmax_numerators(scratch + i * weights.outer, cells);
    lanewise_product(queries, weights, transposed(values), TILE, head_width, cells);
    for (int d = 0; d < head_width; d++)
        UNROLLED(i, TILE) queries.at[i * queries.outer + d] *= scale[i];
}

/* One head, for one block of rows: the query `q` is overwritten with the attention's output.
 * The softmax runs over a few blocks of keys at a time, and rescales its sums whenever it meets a
 * higher score, as FlashAttention does. */
static void attend_within_column(vec *q, const word *kv, int rows, int head_width) {
    const int words = head_width / PACK, block_words = 2 * words * LANES;
    vec packed[words], weights[KEY_BLOCKS * LANES], sums[LANES];
    vec top = splat(MASKED), total = splat(0);
    pack(packed, q, head_width);
    memset(q, 0, head_width * sizeof(vec));
    for (; rows > 0; rows -= KEY_BLOCKS * LANES, kv += KEY_BLOCKS * block_words) {
        int blocks = rows < KEY_BLOCKS * LANES ? (rows + LANES - 1) / LANES : KEY_BLOCKS;
        for (int b = 0; b < blocks; b++) {
            product(sums, packed, kv + b * block_words, words);
            UNROLLED(j, LANES) weights[b * LANES + j] = sums[j];
        }
        for (int j = rows; j < blocks * LANES; j++) weights[j] = splat(MASKED);

        vec before = top, tops[4] = {top, top, top, top}, totals[4] = {0};
        for (int i = 0; i < blocks * LANES; i += 4)
            UNROLLED(j, 4) tops[j] = larger(tops[j], weights[i + j]);
        top = larger(larger(tops[0], tops[1]), larger(tops[2], tops[3]));
        for (int i = 0; i < blocks * LANES; i += 4) {
            vec powers[4];
            UNROLLED(j, 4) totals[j] += powers[j] = power_of_two(weights[i + j] - top);
            UNROLLED(j, 4 / PACK) weights[i / PACK + j] = pack_terms(powers + j * PACK);
        }
        vec rescale = power_of_two(before - top);
        total = total * rescale + totals[0] + totals[1] + totals[2] + totals[3];

        for (int d = 0; d < head_width; d += LANES) {
            UNROLLED(j, LANES) sums[j] = q[d + j] * rescale;
            for (int b = 0; b < blocks; b++) {
                const word *values = kv + b * block_words + words * LANES + d * (LANES / PACK);
                _Pragma("GCC unroll 1") for (int k = 0; k < LANES / PACK; k++) {
                    fetch_ahead(values + k * LANES);
                    UNROLLED(j, LANES) sums[j] = multiply_add(
                        sums[j], weights[b * (LANES / PACK) + k], values[j * (LANES / PACK) + k]);
                }
            }
            UNROLLED(j, LANES) q[d + j] = sums[j];
        }
    }
    vec scale = 1 / total;
    for (int d = 0; d < head_width; d++) q[d] *= scale;
}

/* Attention among the cells of a block's rows, for the cells from `first_cell` on. The scratch
 * space `qkv` has room for a tile past the last cell, whose results are not used. */
static void mix_row_block(const batch *b, block at, const word *weights, int first_cell, vec *qkv) {
    const int cells = b->cells, width = b->width, head_width = width / b->heads;
    const int first = first_cell / at.slots, last = (cells - 1) / at.slots;
    const int stride = 3 * width + 1; /* odd, so that cells spread over the cache's sets */
    for (int v = 0; v <= last; v++)
        linear(qkv + v * stride, at.x + v * width, MATRIX(ROW_QKV), 3 * width, width);
    /* Every slot attends to every cell, so each cell's key and value are repeated in all slots.
     * Going backwards overwrites none that is still to be read. */
    for (int c = cells - 1; at.slots > 1 && c >= 0; c--) {
        const integers lane = LANE_NUMBERS % at.slot_lanes + c % at.slots * at.slot_lanes;
        for (int i = width; i < 3 * width; i++)
            qkv[c * stride + i] = permuted(qkv[c / at.slots * stride + i], lane);
    }
    for (vec *head = qkv; head < qkv + width; head += head_width) {
        const strided keys = {head + width, stride, 1}, values = {head + 2 * width, stride, 1};
        for (int v = first; v <= last; v += TILE)
            attend_within_row((strided){head + v * stride, stride, 1}, keys, values, cells,
                              head_width, qkv + (cells + TILE) * stride);
    }
    for (int v = first; v <= last; v++)
        add_and_norm(at.x + v * width, qkv + v * stride, MATRIX(ROW_OUT), width, width);
}

/* Writes the keys and values of one cell of a context's block, for the attention that follows. */
static void project_kv(const batch *b, const vec *x, const word *weights, vec *kv, vec *cache) {
    const int width = b->width, head_width = width / b->heads, words = head_width / PACK;
    vec projected[2 * width];
    linear(projected, x, MATRIX(COLUMN_KV), 2 * width, width);
    for (int h = 0; h < b->heads; h++) {
        vec *to = kv + (long)h * blocks_for(b->rows) * 2 * words;
        pack(to, projected + h * head_width, head_width);
        for (int d = 0; d < words; d++)
            to[words + d] = pack_lanes(projected + width + h * head_width + d * PACK);
    }
    memcpy(cache, kv, 2 * words * sizeof(vec));
}

/* Attention to the context's rows and then the MLP, for the cells that share a vector with `cell`
 * and do not come before it. `columns` has the address of each cell's keys and values. */
static void mix_column_block(const batch *b, block at, const word *weights, int cell,
                             const word *const *columns, int key_rows) {
    const int width = b->width, head_width = width / b->heads, v = cell / at.slots;
    const long head_words = (long)blocks_for(b->key_rows) * 2 * head_width / PACK * LANES;
    vec *x = at.x + v * width, hidden[4 * width], q[head_width];
    memset(q, 0, sizeof q);
    linear(hidden, x, MATRIX(COLUMN_Q), width, width);
    /* All heads of a query read the same keys, so in a folded block they take a slot each. */
    for (; cell < b->cells && cell / at.slots == v; cell++)
        for (int h = 0; h < b->heads; h += at.slots) {
            const int together = h + at.slots < b->heads ? at.slots : b->heads - h;
            for (int s = 0; s < together; s++)
                copy_slot(q, s, hidden + (h + s) * head_width, cell % at.slots, head_width, at);
            const word *kv = columns[cell] + (b->are_queries ? 0 : h * head_words);
            attend_within_column(q, kv, key_rows, head_width);
            for (int s = 0; s < together; s++)
                copy_slot(hidden + (h + s) * head_width, cell % at.slots, q, s, head_width, at);
        }
    add_and_norm(x, hidden, MATRIX(COLUMN_OUT), width, width);
    linear(hidden, x, MATRIX(UP), 4 * width, width);
    for (int i = 0; i < 4 * width; i++) hidden[i] = gelu(hidden[i]);
    add_and_norm(x, hidden, MATRIX(DOWN), width, 4 * width);
}

/* The vectors of scratch space that one thread needs. */
int scratch_vectors(const batch *b) { return (b->cells + TILE) * (3 * b->width + 1 + TILE); }

/* The first step of a layer, shared out among the threads. Only contexts have `kv` and `cache`. */
static void mix_rows(const batch *b, const word *weights, int first_cell, vec *scratch, vec *kv,
                     vec *cache) {
    const int blocks = blocks_for(b->rows), block_vectors = 2 * b->width / b->heads / PACK;
    scratch += (long)omp_get_thread_num() * scratch_vectors(b);
#pragma omp for schedule(dynamic)
    for (long task = 0; task < (long)b->contexts * blocks; task++) {
        const long context = task / blocks, number = task % blocks;
        const block at = block_at(b, context, number);
        if (!at.rows) continue;
        mix_row_block(b, at, weights, first_cell, scratch);
        for (int c = 0; kv && c < b->cells; c++) {
            const long column = (context * b->cells + c) * blocks;
            project_kv(b, at.x + c * b->width, weights,
                       kv + (column * b->heads + number) * block_vectors,
                       cache + (column + number) * block_vectors);
        }
    }
}

/* The rest of a layer. It goes column by column, whose keys then stay in the processor's cache. */
static void mix_columns(const batch *b, const word *weights, int first_cell,
                        const word *const *columns) {
    const int blocks = blocks_for(b->rows), active = b->cells - first_cell;
#pragma omp for schedule(dynamic, 2)
    for (long task = 0; task < (long)b->contexts * active * blocks; task++) {
        const long context = task / blocks / active, cell = first_cell + task / blocks % active;
        const block at = block_at(b, context, task % blocks);
        if (at.rows && (cell == first_cell || cell % at.slots == 0))
            mix_column_block(b, at, weights, cell, columns + context * b->cells,
                             b->key_lengths ? b->key_lengths[context] : b->key_rows);
    }
}

/* ---- Entry points. ---- */

/* state = matrix @ inputs + offsets, in float32. inputs: [context][row][cell][channel]. */
void embed(const batch *b, const float *inputs, int channels, const float *matrix,
           const float *offsets) {
    const int blocks = blocks_for(b->rows), cells = b->cells, width = b->width;
#pragma omp parallel for num_threads(b->threads)
    for (long task = 0; task < (long)b->contexts * blocks; task++) {
        const block at = block_at(b, task / blocks, task % blocks);
        const long first_row = task / blocks * b->rows + task % blocks * LANES;
        for (int c = 0; at.rows && c < cells; c++) {
            vec values[channels], sums[width], *x = at.x + c / at.slots * width;
            memset(values, 0, sizeof values);
            for (int row = 0; row < at.rows; row++)
                for (int i = 0; i < channels; i++)
                    values[i][row] = inputs[((first_row + row) * cells + c) * channels + i];
            for (int w = 0; w < width; w++) {
                sums[w] = splat(offsets[c * width + w]);
                for (int i = 0; i < channels; i++) sums[w] += values[i] * matrix[w * channels + i];
            }
            copy_slot(x, c % at.slots, sums, 0, width, at);
        }
    }
}

/* Finishes the layer before `layer`, from the `kv` whose addresses `columns` holds, and runs
 * `layer` as far as its own `kv` and `cache`. */
void advance_context(const batch *b, const word *weights, vec *scratch, int layer,
                     const word *const *columns, vec *kv, vec *cache) {
    const long layer_words = LAYER * b->width * b->width / PACK;
#pragma omp parallel num_threads(b->threads)
    {
        const unsigned control = _mm_getcsr();
        _mm_setcsr(control | FLUSH_DENORMALS);
        if (layer) mix_columns(b, weights + (layer - 1) * layer_words, 0, columns);
        mix_rows(b, weights + layer * layer_words, 0, scratch, kv, cache);
        _mm_setcsr(control);
    }
}

/* Runs the layers from `start` up to `stop`; with `label_only`, the last for label cells alone.
 * `caches` holds addresses, [layer from `start`][context][cell]. */
void advance_queries(const batch *b, const word *weights, vec *scratch, int start, int stop,
                     const word *const *caches, int label_only) {
    const long layer_words = LAYER * b->width * b->width / PACK, columns = b->contexts * b->cells;
#pragma omp parallel num_threads(b->threads)
    {
        const unsigned control = _mm_getcsr();
        _mm_setcsr(control | FLUSH_DENORMALS);
        for (int layer = start; layer < stop; layer++) {
            const int first_cell = label_only && layer == stop - 1 ? b->cells - 1 : 0;
            const word *own = weights + layer * layer_words;
            mix_rows(b, own, first_cell, scratch, NULL, NULL);
            mix_columns(b, own, first_cell, caches + (layer - start) * columns);
        }
        _mm_setcsr(control);
    }
}

/* Copies the real rows to `out`, [context][row][cell from `first_cell` on][width]. */
void read_cells(const batch *b, int first_cell, float *out) {
    const int width = b->width, count = b->cells - first_cell;
#pragma omp parallel for num_threads(b->threads)
    for (long row = 0; row < (long)b->contexts * b->rows; row++) {
        const block at = block_at(b, row / b->rows, row % b->rows / LANES);
        const int lane = row % b->rows % LANES;
        for (int c = first_cell; lane < at.rows && c < b->cells; c++) {
            const vec *from = at.x + c / at.slots * width;
            float *to = out + (row * count + c - first_cell) * width;
            for (int w = 0; w < width; w++) to[w] = from[w][c % at.slots * at.slot_lanes + lane];
        }
    }
}
