/* INVARIANT(condition) states what the code itself guarantees, never what an input should hold.
 *
 * With FRAGTRACE_ASSERTIONS defined, as it is for the tests, a broken one traps. Otherwise the
 * condition is not evaluated. It calls nothing, so the shim may use it anywhere. */
#ifndef SCHEMA_INVARIANT_H
#define SCHEMA_INVARIANT_H

#ifdef FRAGTRACE_ASSERTIONS
#define INVARIANT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define INVARIANT(condition) ((void)(0 && (condition)))
#endif

#endif
