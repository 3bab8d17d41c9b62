#include "server/scripting/cache.h"

#include <ctype.h>
#include <openssl/sha.h>

#include "server/base/memory.h"

enum { MOST_EVICTABLE = 500 }; /* As in Redis. */

bool sha1_hex(struct slice bytes, char *out) {
    uint8_t digest[SHA_DIGEST_LENGTH];
    if (!SHA1((const uint8_t *)bytes.data, bytes.len, digest)) return false;
    for (size_t i = 0; i < SHA_DIGITS; i++)
        out[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
    out[SHA_DIGITS] = '\0';
    return true;
}

static size_t script_size(const struct script *script) {
    return sizeof *script + script->by_source.key_len;
}

void cache_init(struct script_cache *cache, struct sandbox *sandbox) {
    *cache = (struct script_cache){.sandbox = sandbox};
    table_init(&cache->by_sha, offsetof(struct script, sha));
    table_init(&cache->by_source,
               offsetof(struct script, source) - offsetof(struct script, by_source));
    list_init(&cache->evictable);
}

static void free_script(void *context, struct table_node *node) {
    (void)context;
    memory_free(CONTAINER_OF(node, struct script, by_sha));
}

void cache_clear(struct script_cache *cache) {
    table_for_each(&cache->by_sha, free_script, NULL);
    table_release(&cache->by_sha);
    table_release(&cache->by_source);
    list_init(&cache->evictable);
    cache->evictable_count = cache->evictable_bytes = cache->bytes = 0;
    sandbox_discard(cache->sandbox);
}

static struct script *mark_used(struct script_cache *cache, struct script *script) {
    if (!list_is_empty(&script->recency)) {
        list_remove(&script->recency);
        list_append(&cache->evictable, &script->recency);
    }
    return script;
}

struct script *cache_find_sha(struct script_cache *cache, struct slice sha) {
    if (sha.len != SHA_DIGITS) return NULL;
    struct table_node *node = table_find(&cache->by_sha, sha);
    if (!node) {
        char lower[SHA_DIGITS];
        for (size_t i = 0; i < SHA_DIGITS; i++) lower[i] = (char)tolower((uint8_t)sha.data[i]);
        node = table_find(&cache->by_sha, (struct slice){lower, SHA_DIGITS});
    }
    return node ? mark_used(cache, CONTAINER_OF(node, struct script, by_sha)) : NULL;
}

/* Many clients send the whole text with every call, and this is far cheaper than its SHA-1. */
struct script *cache_find_source(struct script_cache *cache, struct slice source) {
    struct table_node *node = table_find(&cache->by_source, source);
    return node ? mark_used(cache, CONTAINER_OF(node, struct script, by_source)) : NULL;
}

struct script *cache_add(struct script_cache *cache, struct slice source) {
    char sha[SHA_DIGITS + 1];
    if (source.len > UINT32_MAX || !sha1_hex(source, sha)) return NULL;
    struct script *script = memory_allocate(sizeof *script + source.len + 1);
    if (!script) return NULL;
    table_insert(&cache->by_sha, &script->by_sha, slice_of(sha));
    table_insert(&cache->by_source, &script->by_source, source);
    list_append(&cache->evictable, &script->recency);
    cache->evictable_count++;
    cache->evictable_bytes += script_size(script);
    cache->bytes += script_size(script);
    return script;
}

static void leave_evictable(struct script_cache *cache, struct script *script) {
    if (list_is_empty(&script->recency)) return;
    list_remove(&script->recency);
    cache->evictable_count--;
    cache->evictable_bytes -= script_size(script);
}

static void release_function(struct sandbox *sandbox) {
    luaL_unref(sandbox->lua, LUA_REGISTRYINDEX, (int)lua_tointeger(sandbox->lua, -1));
    lua_pop(sandbox->lua, 1);
}

void cache_remove(struct script_cache *cache, struct script *script) {
    struct sandbox *sandbox = cache->sandbox;
    if (sandbox->lua && script->generation == sandbox->generation) {
        lua_pushinteger(sandbox->lua, script->function);
        sandbox_run(sandbox, SIZE_MAX, release_function); /* Even this may allocate. */
    }
    leave_evictable(cache, script);
    cache->bytes -= script_size(script);
    table_remove(&cache->by_sha, &script->by_sha);
    table_remove(&cache->by_source, &script->by_source);
    memory_free(script);
}

void cache_trim(struct script_cache *cache, size_t bytes) {
    while (cache->evictable_count > MOST_EVICTABLE ||
           (cache->evictable_count > 1 && cache->evictable_bytes > bytes)) {
        cache_remove(cache, CONTAINER_OF(cache->evictable.next, struct script, recency));
        cache->evictions++;
    }
}

bool cache_pin(struct script_cache *cache, struct script *script, size_t bytes) {
    if (list_is_empty(&script->recency)) return true;
    if (cache->bytes - cache->evictable_bytes + script_size(script) > bytes) return false;
    leave_evictable(cache, script);
    return true;
}
