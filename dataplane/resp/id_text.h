// Writes IDs as RESP bulk strings, which is most of the work of reading a timeline.
#pragma once

#include "resp/reply.h"

void reply_ids(struct reply *reply, const int64_t *ids, size_t count);

// The room that each ID needs at `to`.
#define ID_TEXT_ROOM (5 + DECIMAL_ROOM)

// Both return the end of the text. The first uses AVX2 where the processor has it.
char *id_text_write(char *to, const int64_t *ids, size_t count);
char *id_text_write_portable(char *to, const int64_t *ids, size_t count);
