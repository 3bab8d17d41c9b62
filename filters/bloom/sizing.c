#include "filters/bloom/sizing.h"

#include <math.h>

#define LN2 0.6931471805599453
/* Layers of one shape differ by luck, small ones most. Planning for LUCK / sqrt(bits) more items
 * covers about five standard deviations. */
#define LUCK 9.5
/* Unequal line loads make slightly fewer marks than the classic -log2(rate) the best. */
#define MARKS_PER_BIT_OF_RATE 0.92
#define USUAL_OVERHEAD 1.03 /* Bits needed, over the classic formula's. */

double sizing_power(double base, uint64_t exponent) {
    double result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

static double natural_log(double x) {
    int exponent;
    double mantissa = frexp(x, &exponent);
    double ratio = (mantissa - 1) / (mantissa + 1), sum = 0;
    for (int term = 25; term > 0; term -= 2) sum = sum * ratio * ratio + 1.0 / term;
    return 2 * ratio * sum + exponent * LN2;
}

/* e^-x, for x of 0 or more. */
static double decay(double x) {
    if (x > 64) return 0;
    unsigned halvings = 0;
    for (; x > 0.25; x *= 0.5) halvings++;
    double result = 1;
    for (int term = 11; term > 0; term--) result = 1 - result * (x * (1.0 / term));
    for (; halvings > 0; halvings--) result *= result;
    return result;
}

/* touch[i] is the chance that one visit marks any of i given bits in different lanes. */
struct line_model {
    unsigned marks;
    double touch[LINE_LANES + 1];
};

static struct line_model model_of(struct line_shape shape) {
    struct line_model model = {.marks = shape.marks};
    /* Starts as the chance of marking all of i bits; each differencing spares one more bit. */
    double chance[LINE_LANES + 1] = {1};
    for (unsigned i = 0; i < model.marks; i++)
        chance[i + 1] = chance[i] * (model.marks - i) / ((LINE_LANES - i) * LANE_BITS);
    for (unsigned spared = 1; spared <= model.marks; spared++) {
        for (unsigned i = 0; i + spared <= model.marks; i++) chance[i] -= chance[i + 1];
        model.touch[spared] = 1 - chance[0];
    }
    return model;
}

/* The chance that a line holds all of a stranger's marks, when the visits to it are Poisson with
 * mean `load`: inclusion and exclusion over which of those bits are still clear. */
static double line_rate(const struct line_model *model, double load) {
    double rate = 1, ways = 1;
    for (unsigned i = 1; i <= model->marks; i++) {
        ways = -ways * (model->marks - i + 1) / i;
        rate += ways * decay(load * model->touch[i]);
    }
    return rate > 0 ? rate : 0;
}

static double model_rate(const struct line_model *model, struct line_shape shape, double items) {
    return sizing_power(line_rate(model, items * shape.visits / (double)shape.lines), shape.visits);
}

static double bits_of(struct line_shape shape) {
    return (double)shape.lines * LINE_BITS;
}

/* Adds that met a false positive went uncounted, on the way up to a rate of `rate`. */
static double with_uncounted(struct line_shape shape, uint64_t counted, double rate) {
    return (double)counted * (1 + 1.5 * rate / (shape.visits * shape.marks + 1));
}

static bool is_enough(const struct line_model *model, struct line_shape shape, double items,
                      double rate) {
    return model_rate(model, shape, items * (1 + LUCK / sqrt(bits_of(shape)))) <= rate;
}

static uint8_t clamped(double value, unsigned most) {
    return value < 1 ? 1 : value > most ? most : (uint8_t)value;
}

/* `ideal` is seldom whole, so try the number on each side of it. */
static uint8_t best_marks(struct line_shape shape, double ideal, double load) {
    shape.marks = clamped(ideal, LINE_LANES - 1);
    struct line_model fewer = model_of(shape);
    shape.marks++;
    struct line_model more = model_of(shape);
    return line_rate(&more, load) < line_rate(&fewer, load) ? more.marks : fewer.marks;
}

struct line_shape sizing_plan(uint64_t capacity, double rate, double least_line_rate) {
    double log_rate = natural_log(rate), halvings = -log_rate / LN2;
    struct line_shape shape = {0};
    shape.visits = clamped(log_rate / natural_log(least_line_rate) + 1, LINE_MAX_VISITS);
    double marks = halvings / shape.visits;
    shape.marks =
        best_marks(shape, marks * MARKS_PER_BIT_OF_RATE, LINE_BITS * LN2 / marks / USUAL_OVERHEAD);
    struct line_model model = model_of(shape);
    double items = with_uncounted(shape, capacity, rate);

    /* The classic formula always gives too few. Stride up from there, then bisect. */
    double classic = items * halvings / LN2 / LINE_BITS;
    uint64_t too_few = classic < (double)LINE_MAX_COUNT ? (uint64_t)classic : LINE_MAX_COUNT;
    for (uint64_t stride = too_few / 16 + 1;; too_few = shape.lines) {
        shape.lines = too_few + stride;
        if (is_enough(&model, shape, items, rate) || shape.lines > LINE_MAX_COUNT) break;
    }
    while (shape.lines - too_few > 1) {
        struct line_shape middle = shape;
        middle.lines = too_few + (shape.lines - too_few) / 2;
        if (is_enough(&model, middle, items, rate))
            shape = middle;
        else
            too_few = middle.lines;
    }
    if (shape.lines > LINE_MAX_COUNT) shape.lines = LINE_MAX_COUNT;
    return shape;
}

double sizing_rate(struct line_shape shape, double items) {
    struct line_model model = model_of(shape);
    return model_rate(&model, shape, items);
}

double sizing_rate_of_counted(struct line_shape shape, uint64_t counted) {
    return sizing_rate(shape, with_uncounted(shape, counted, sizing_rate(shape, (double)counted)));
}

double sizing_items_for_bits(struct line_shape shape, uint64_t marked, double *error) {
    double bits = bits_of(shape), marks = shape.visits * shape.marks;
    double clear = fmax(bits - (double)marked, 0.5) / bits;
    double marks_per_bit = fmax(-natural_log(clear), 0);
    *error = sqrt(bits * fmax(1 / clear - 1 - marks_per_bit, 0)) / marks;
    return bits * marks_per_bit / marks;
}

void line_shape_encode(struct line_shape shape, struct encoder *header) {
    encode_varint(header, shape.lines);
    encode_uint(header, shape.visits, 1);
    encode_uint(header, shape.marks, 1);
}

struct line_shape line_shape_decode(struct decoder *header) {
    struct line_shape shape = {.lines = decode_varint(header)};
    shape.visits = decode_uint(header, 1);
    shape.marks = decode_uint(header, 1);
    if (shape.lines < 1 || shape.lines > LINE_MAX_COUNT || shape.visits < 1 ||
        shape.visits > LINE_MAX_VISITS || shape.marks < 1 || shape.marks > LINE_LANES)
        header->failed = true;
    return shape;
}
