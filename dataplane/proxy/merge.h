// Makes one reply of those that a job's parts got.
#pragma once

#include "proxy/job.h"

// Writes it to `to`, sets the job's `reply` and frees the parts; or else breaks the client.
void merge_parts(struct proxy_core *self, struct job *job, struct byte_queue *to);
