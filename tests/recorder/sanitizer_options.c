/* Linked into the recorder of `make sanitized`; conftest.py looks for what it reports. */
#include <sanitizer/asan_interface.h>

#ifndef FINDINGS
#define FINDINGS "."
#endif

const char *__asan_default_options(void)
{
    return "log_path='" FINDINGS "/recorder':handle_sigill=1:handle_abort=1";
}
