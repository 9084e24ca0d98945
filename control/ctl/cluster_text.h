// What shrikectl cluster shows to people.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

void cluster_print_status(json_t *status);
void cluster_print_forecast(json_t *forecast);

// On standard error.
struct progress_bar {
    bool is_shown;
    uint64_t total; // the most that was ever left
};

void progress_bar_draw(struct progress_bar *bar, uint64_t left);
void progress_bar_clear(const struct progress_bar *bar);
