/* A recipe's bytes are the type's id, the sized method, and for each source one more than its
 * database and its sized key, or 0 if it is missing. */
#include "server/keyspace/recipe.h"

#include "server/base/memory.h"
#include "server/keyspace/internal.h"

/* No type has this id. Its methods are the keyspace's own. */
enum { ANY_TYPE = 0 };
#define METHOD_COPY SLICE("c")
#define METHOD_UNPACK SLICE("u")

void recipe_begin(struct buffer *recipe, unsigned type_id, struct slice method) {
    buffer_append_varint(recipe, type_id);
    buffer_append_sized(recipe, method);
}

void recipe_begin_copy(struct buffer *recipe) {
    recipe_begin(recipe, ANY_TYPE, METHOD_COPY);
}

void recipe_begin_unpack(struct buffer *recipe) {
    recipe_begin(recipe, ANY_TYPE, METHOD_UNPACK);
}

void recipe_add_source(struct buffer *recipe, const struct keyspace *keyspace,
                       const struct entry *source) {
    buffer_append_varint(recipe, source ? keyspace_db_of(keyspace, source) + 1 : 0);
    if (source) buffer_append_sized(recipe, entry_key(source));
}

struct decoder recipe_sources(struct slice recipe) {
    struct decoder in = decoder_of(recipe);
    decode_varint(&in);
    decode_sized(&in);
    return in;
}

bool recipe_next_source(struct decoder *sources, struct place *out) {
    if (sources->failed || sources->left == 0) return false;
    uint64_t number = decode_varint(sources);
    *out = (struct place){0};
    if (number > 0) *out = (struct place){(unsigned)(number - 1), decode_sized(sources)};
    sources->failed |= number > STAGING_DB + 1;
    return !sources->failed;
}

static enum value_status borrow_sources(struct derivation *derivation, struct keyspace *keyspace,
                                        loan_recall *recall, void *borrower) {
    struct slice recipe = buffer_slice(&derivation->recipe);
    struct decoder sources = recipe_sources(recipe);
    struct place place;
    while (recipe_next_source(&sources, &place)) derivation->ingredients.count++;
    if (sources.failed) return VALUE_BAD_DATA;
    derivation->loan = loan_begin(keyspace, derivation->ingredients.count, recall, borrower);
    if (!derivation->loan) return VALUE_NO_MEMORY;
    derivation->ingredients.sources = loan_values(derivation->loan);
    for (sources = recipe_sources(recipe); recipe_next_source(&sources, &place);) {
        if (!keyspace_has_database(keyspace, place.db)) return VALUE_NO_DATABASE;
        struct entry *source = place.key.data ? keyspace_peek(keyspace, place.db, place.key) : NULL;
        if (place.key.data && !source) return VALUE_BAD_DATA;
        if (!loan_add(derivation->loan, source)) return VALUE_NO_MEMORY;
    }
    return VALUE_OK;
}

bool derivation_begin(struct derivation *derivation, struct keyspace *keyspace, struct slice recipe,
                      bool is_replay, loan_recall *recall, void *borrower) {
    *derivation = (struct derivation){
        .recipe = EMPTY_BUFFER, .find_type = keyspace->find_type, .status = VALUE_NO_MEMORY};
    buffer_append(&derivation->recipe, recipe.data, recipe.len);
    if (derivation->recipe.failed) return false;
    struct decoder in = decoder_of(buffer_slice(&derivation->recipe));
    uint64_t type_id = decode_varint(&in);
    const struct value_type *type = derivation->type = keyspace->find_type(type_id);
    struct ingredients *from = &derivation->ingredients;
    *from = (struct ingredients){.method = decode_sized(&in), .is_replay = is_replay};
    derivation->status = borrow_sources(derivation, keyspace, recall, borrower);
    if (derivation->status != VALUE_OK) return false;
    bool is_known =
        type_id == ANY_TYPE ? from->count == 1 && from->sources[0].type : type && type->derive;
    if (!is_known) derivation->status = VALUE_BAD_DATA;
    return is_known;
}

static enum value_status derive_any_type(const struct derivation *derivation, struct value *out) {
    struct slice method = derivation->ingredients.method;
    struct value source = derivation->ingredients.sources[0];
    if (slice_equals(method, METHOD_COPY)) return source.type->copy(&source, out);
    if (!slice_equals(method, METHOD_UNPACK) || source.type->region_count(&source) != 1)
        return VALUE_BAD_DATA;
    const struct region *written = source.type->region(&source, 0);
    return value_read(&(struct decoder){written->bytes, written->size, false},
                      derivation->find_type, out);
}

void derivation_run(struct derivation *derivation) {
    const struct ingredients *from = &derivation->ingredients;
    struct value value;
    if (from->is_replay) memory_suspend_limit();
    derivation->status = derivation->type
                             ? derivation->type->derive(from, &value, &derivation->reason)
                             : derive_any_type(derivation, &value);
    if (from->is_replay) memory_resume_limit();
    if (derivation->status == VALUE_OK) derivation->value = value;
}

bool derivation_is_of(const struct derivation *derivation, struct slice recipe) {
    return slice_equals(buffer_slice(&derivation->recipe), recipe);
}

bool derivation_is_current(const struct derivation *derivation, const struct keyspace *keyspace) {
    struct decoder sources = recipe_sources(buffer_slice(&derivation->recipe));
    struct place place;
    for (size_t i = 0; recipe_next_source(&sources, &place); i++)
        if (place.key.data &&
            !loan_holds(derivation->loan, i, keyspace_peek(keyspace, place.db, place.key)))
            return false;
    return true;
}

struct value derivation_take(struct derivation *derivation) {
    struct value value = derivation->value;
    derivation->value.type = NULL;
    return value;
}

void derivation_end(struct derivation *derivation) {
    if (derivation->value.type) derivation->value.type->release(&derivation->value);
    loan_end(derivation->loan);
    buffer_release(&derivation->recipe);
    *derivation = (struct derivation){0};
}

void keyspace_set_forerunner(struct keyspace *keyspace, struct forerunner *forerunner) {
    keyspace->forerunner = forerunner;
}
