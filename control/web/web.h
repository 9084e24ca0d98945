// The daemon's HTTP server: a JSON API, Prometheus metrics, a health check and the page.
#pragma once

#include "control/daemon/control.h"

// As in "http://127.0.0.1:9479/". NULL if the server is off.
const char *web_url(const struct control *control);
