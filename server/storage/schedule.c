/* Decides when a snapshot is due. */
#include "server/base/clock.h"
#include "server/config/setting.h"
#include "server/storage/state.h"

enum {
    SECOND_US = 1000 * 1000,
    DAY_SECONDS = 24 * 3600,
    RETRY_STEP_SECONDS = 5,
    RETRY_MOST_SECONDS = 60,
    MOST_COMPUTED_A_BYTE = 16, /* For each byte of the snapshot. */
};

static bool save_rule_is_met(const struct storage *storage) {
    const struct save_rules *save = &storage->settings->save;
    uint64_t changes = storage->journal->changes - storage->saver.saved_changes;
    int64_t seconds = (clock_steady_us() - storage->saver.saved_us) / SECOND_US;
    for (size_t i = 0; i < save->count; i++)
        if (changes >= (uint64_t)save->rules[i].changes && seconds >= save->rules[i].seconds)
            return true;
    return false;
}

/* The log makes the data safe, so a snapshot only shortens the next start. Under the default rules,
 * which nobody chose, one is taken when it writes no more than the log has, when a replay would
 * compute the data many times over, or once a day. */
static bool snapshot_is_worthwhile(const struct storage *storage) {
    const struct saver *saver = &storage->saver;
    const struct setting *rules = setting_find(SLICE("save"));
    return !storage->settings->appendonly || storage->log.bytes >= saver->saved_size ||
           saver_computed_since(saver) / MOST_COMPUTED_A_BYTE >= saver->saved_size ||
           clock_steady_us() - saver->saved_us >= (int64_t)DAY_SECONDS * SECOND_US ||
           !setting_has_value(rules, storage->settings, slice_of(rules->initial));
}

static bool log_is_too_long(const struct storage *storage) {
    const struct settings *settings = storage->settings;
    double bytes = (double)storage->log.bytes;
    double percentage = (double)settings->auto_aof_rewrite_percentage;
    return percentage > 0 && bytes > (double)settings->auto_aof_rewrite_min_size &&
           bytes >= (double)storage->saver.saved_size * percentage / 100;
}

static bool disk_lacks_data(const struct storage *storage) {
    return write_log_needs_snapshot(&storage->log) || !storage_adoption_is_saved(storage);
}

/* A failing disk is left alone at least half of the time, and longer unless writes are waiting. */
static bool may_retry(const struct saver *saver, bool urgent) {
    if (saver->failures_in_a_row == 0) return true;
    uint64_t seconds = urgent ? 1 : saver->failures_in_a_row * RETRY_STEP_SECONDS;
    if (seconds > RETRY_MOST_SECONDS) seconds = RETRY_MOST_SECONDS;
    int64_t waited = clock_steady_us() - saver->ended_us;
    return waited >= (int64_t)seconds * SECOND_US && waited >= saver->last_duration_us;
}

void storage_save_if_due(struct storage *storage) {
    bool urgent = disk_lacks_data(storage);
    if (storage->saver.is_barred) return;
    if (saver_is_active(&storage->saver) || !may_retry(&storage->saver, urgent)) return;
    if (log_is_too_long(storage) || write_log_needs_snapshot(&storage->log))
        storage_request_snapshot(storage, &storage->rewrite);
    else if (urgent || (save_rule_is_met(storage) && snapshot_is_worthwhile(storage)))
        storage->saver.wanted = true;
}
