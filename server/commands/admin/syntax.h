/* server/commands/admin/syntax.h: a row's syntax line as the tree of arguments in COMMAND DOCS.
 *
 *   WORD  a literal     name  a value      [a]  optional      <a | b>  one of them
 *   a b [a b ...]  one or more times       [a b ...]  any number of times
 */
#pragma once

#include "protocol/reply.h"

/* Writes an array of maps. */
void syntax_reply(struct reply *reply, const char *syntax);
