#include "analyzer/live/screen.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/base/terminal.h"

/* The alternate screen, the cursor and wrapping at the right margin. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

static bool entered, keyboard_changed;
static struct termios keyboard;

bool screen_is_available(void)
{
    return isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

int screen_enter(void)
{
    /* A background job that touched the keyboard would be stopped. */
    keyboard_changed =
        tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &keyboard) == 0;
    if (keyboard_changed) {
        struct termios keys = keyboard;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VMIN] = 1;
        keys.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    entered = true;
    fputs(ENTER, stdout);
    return keyboard_changed ? STDIN_FILENO : -1;
}

void screen_leave(void)
{
    if (!entered)
        return;
    entered = false;
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (keyboard_changed)
        tcsetattr(STDIN_FILENO, TCSANOW, &keyboard);
}

void screen_draw(const char *text, const char *footer)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    unsigned rows = size.ws_row > 0 ? size.ws_row : 24;
    g_autoptr(GString) frame = g_string_new(HOME);
    for (unsigned row = 1; row < rows && *text != '\0'; row++) {
        size_t length = strcspn(text, "\n");
        g_string_append_printf(frame, ERASE_LINE "%.*s\r\n", (int)length, text);
        text += length + (text[length] == '\n');
    }
    g_string_append_printf(frame, ERASE_BELOW "\033[%uH%s%s%s%s", rows, style(STYLE_DIM), footer,
                           *text != '\0' ? "  (more below)" : "", style(STYLE_RESET));
    /* One write, so that the terminal never shows half a frame. */
    fwrite(frame->str, 1, frame->len, stdout);
    fflush(stdout);
}
