#include "common/base/terminal.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/text.h"

enum {
    DEFAULT_COLUMNS = 100,
    PROGRESS_DELAY_US = 500000,
    PROGRESS_INTERVAL_US = 100000,
};

static gint64 next_progress_us;
static bool progress_shown;

static bool takes_escapes(int descriptor)
{
    return isatty(descriptor) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

const char *style(enum style which)
{
    static const char *const sequences[] = {
        [STYLE_RESET] = "\033[0m",   [STYLE_BOLD] = "\033[1m",       [STYLE_DIM] = "\033[2m",
        [STYLE_GOOD] = "\033[1;32m", [STYLE_WARNING] = "\033[1;33m", [STYLE_BAD] = "\033[1;31m",
    };
    const char *refused = g_getenv("NO_COLOR");
    bool wanted = refused == NULL || *refused == '\0';
    return wanted && takes_escapes(STDOUT_FILENO) ? sequences[which] : "";
}

size_t terminal_columns(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    return DEFAULT_COLUMNS;
}

void progress_update(const char *what, double fraction)
{
    gint64 now_us = g_get_monotonic_time();

    if (next_progress_us == 0)
        next_progress_us = now_us + PROGRESS_DELAY_US;
    if (now_us < next_progress_us)
        return;
    next_progress_us = now_us + PROGRESS_INTERVAL_US;
    if (!takes_escapes(STDERR_FILENO))
        return;

    g_autofree char *safe = text_shortened(what, 60);
    if (fraction < 0)
        fprintf(stderr, "\r%s\033[K", safe);
    else
        fprintf(stderr, "\r%s %.0f%%\033[K", safe, 100 * MIN(fraction, 1));
    progress_shown = true;
}

void progress_end(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}
