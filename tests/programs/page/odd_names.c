/* A function and labels whose names mean something in HTML, folded stacks or OpenMetrics.
 * Build it with -g0, so that names come from the symbol table. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"

static void *volatile kept;

static NOINLINE void markup(void) __asm__("\"</script><img src=x>\"");
static NOINLINE void separators(void) __asm__("\"a;b {c} 7\xff\"");

static void markup(void)
{
    kept = memset(malloc(3000), 1, 3000);
}

static void separators(void)
{
    kept = memset(malloc(2000), 1, 2000);
}

int main(void)
{
    require(fragtrace_mark != NULL, "tracing");
    fragtrace_mark("<!--<script>\"\\\n\x1b[31m");
    markup();
    separators();
    fragtrace_mark("</script><img src=x>");
    return 0;
}
