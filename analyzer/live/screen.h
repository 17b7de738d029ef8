/* Takes over the terminal on standard output for a display that is redrawn in place. */
#ifndef ANALYZER_LIVE_SCREEN_H
#define ANALYZER_LIVE_SCREEN_H

#include <stdbool.h>

bool screen_is_available(void);

/* Switches to the alternate screen. Returns the descriptor that keys arrive on, one at a time and
 * unechoed, or -1 if there is none. */
int screen_enter(void);

/* Puts the terminal back as it was. Does nothing unless the screen was entered. */
void screen_leave(void);

/* Shows as many lines of `text` as fit above `footer`. Long lines are cut, not wrapped. */
void screen_draw(const char *text, const char *footer);

#endif
