#include "server/replication/redis/filter_words.h"

#include <ctype.h>

static size_t copy_words(const struct slice *argv, size_t from, size_t end, struct slice *out) {
    if (from >= end) return 0;
    memcpy(out, argv + from, (end - from) * sizeof *out);
    return end - from;
}

/* RESERVE takes an option's first appearance, in any argument, even the key. Other words mean
 * nothing to it. Returns argc if there is none. */
static size_t find_option(const struct slice *argv, size_t argc, const char *name) {
    size_t at = 1;
    while (at < argc && !slice_is(argv[at], name)) at++;
    return at;
}

static size_t copy_option(const struct slice *argv, size_t argc, const char *name,
                          struct slice *out) {
    size_t at = find_option(argv, argc, name);
    return copy_words(argv, at, at + 2 < argc ? at + 2 : argc, out);
}

size_t filter_words_bloom_reserve(const struct slice *argv, size_t argc, struct slice *out) {
    size_t count = copy_words(argv, 0, argc < 4 ? argc : 4, out);
    count += copy_option(argv, argc, "expansion", out + count);
    if (find_option(argv, argc, "nonscaling") < argc) out[count++] = SLICE("nonscaling");
    return count;
}

size_t filter_words_cuckoo_reserve(const struct slice *argv, size_t argc, struct slice *out) {
    size_t count = copy_words(argv, 0, argc < 3 ? argc : 3, out);
    count += copy_option(argv, argc, "bucketsize", out + count);
    count += copy_option(argv, argc, "maxiterations", out + count);
    return count + copy_option(argv, argc, "expansion", out + count);
}

static int letter_at(struct slice word, size_t index) {
    return index < word.len ? tolower((unsigned char)word.data[index]) : 0;
}

/* INSERT knows an option by a letter or two. */
static struct slice insert_option(struct slice word, bool of_bloom) {
    int first = letter_at(word, 0);
    if (first == 'i') return SLICE("items");
    if (first == 'c') return SLICE("capacity");
    if (first == 'n' && (!of_bloom || letter_at(word, 2) == 'c')) return SLICE("nocreate");
    if (first == 'n' && word.len > 1) return SLICE("nonscaling");
    if (first == 'e' && of_bloom)
        return letter_at(word, 1) == 'r' ? SLICE("error") : SLICE("expansion");
    return word;
}

static void spell_insert_options(struct slice *words, size_t count, bool of_bloom) {
    for (size_t i = 2; i < count; i++) {
        words[i] = insert_option(words[i], of_bloom);
        if (slice_is(words[i], "items")) return;
        bool has_value = letter_at(words[i], 0) != 'n';
        i += has_value;
    }
}

size_t filter_words_bloom_insert(const struct slice *argv, size_t argc,
                                 const struct filter_defaults *defaults, struct slice *out) {
    size_t count = copy_words(argv, 0, argc < 2 ? argc : 2, out);
    /* There, no EXPANSION can undo a default of 0. */
    if (defaults->bf_expansion_factor == 0) out[count++] = SLICE("nonscaling");
    count += copy_words(argv, 2, argc, out + count);
    spell_insert_options(out, count, true);
    return count;
}

size_t filter_words_cuckoo_insert(const struct slice *argv, size_t argc, struct slice *out) {
    spell_insert_options(out, copy_words(argv, 0, argc, out), false);
    return argc;
}
