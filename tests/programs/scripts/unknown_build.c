/* Has the names by which an interpreter is recognised, and nothing of its layout. */
#include <stdlib.h>

#if defined PYTHON
char PyCode_Type[512], PyCode_Addr2Line, PyGILState_GetThisThreadState, _Py_IsFinalizing;

const char *Py_GetVersion(void)
{
    return PYTHON;
}
#elif defined RUBY
const char ruby_version[] = RUBY, ruby_init;
const int ruby_patchlevel = -1;
_Thread_local long ruby_current_ec;
#elif defined PHP
char executor_globals[2000];

const char *get_zend_version(void)
{
    return "Zend Engine v" PHP ", Copyright";
}
#else
const unsigned char PL_version = 36;
const unsigned short PL_interp_size = 3000;
const char PL_bincompat_options[] = " PERLIO_LAYERS";
long PL_curinterp = 1, PL_thr_key, PL_op_name, perl_alloc;
#endif

void *volatile kept;

int main(void)
{
    kept = malloc(12345);
    return 0;
}
