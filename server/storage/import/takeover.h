/* server/storage/import/takeover.h: whether to import the files that Redis left in the data folder.
 *
 * While the folder holds no key of ours, each start imports them, so a start that is interrupted
 * loses nothing. Once it does, a receipt is written beside them. That keeps them from coming back
 * when every key has been deleted. It also describes them, which shows if Redis has run on the
 * folder again: each server's data may then lack the other's adds, and only the operator can say
 * which to keep. */
#pragma once

#include "server/base/error.h"
#include "server/config/settings.h"

enum takeover { TAKEOVER_NONE, TAKEOVER_DUE, TAKEOVER_REFUSED };

/* For a start without --import, once our own files have been read. A refusal sets the error. */
enum takeover takeover_decide(const struct settings *settings, bool has_keys, bool has_snapshot,
                              struct error *error);
/* Call it when the folder durably holds what import_run gave. A failure is only logged. */
void takeover_conclude(const struct settings *settings);
