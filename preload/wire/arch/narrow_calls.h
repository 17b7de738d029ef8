/* The system calls of a 32-bit process that can move part of their data and then wait. */
#ifndef PRELOAD_WIRE_ARCH_NARROW_CALLS_H
#define PRELOAD_WIRE_ARCH_NARROW_CALLS_H

struct narrow_call {
    int number;
    int operation;     /* of socketcall, which has the arguments in memory; else 0 */
    unsigned flags_at; /* the argument that must have MSG_WAITALL; 0 for a call that sends */
};

#ifdef __x86_64__
/* clang-format off */
static const struct narrow_call narrow_calls[] = {
    {4, 0, 0},    {146, 0, 0},  {187, 0, 0},  {239, 0, 0},  /* write, writev, sendfile twice */
    {369, 0, 0},  {370, 0, 0},  {371, 0, 3},  {372, 0, 2},  /* sendto, sendmsg, and their reverse */
    {102, 9, 0},  {102, 11, 0}, {102, 16, 0},               /* send, sendto, sendmsg */
    {102, 10, 3}, {102, 12, 3}, {102, 17, 2},               /* recv, recvfrom, recvmsg */
};
/* clang-format on */
#else
static const struct narrow_call narrow_calls[] = {{-1, 0, 0}}; /* no such process is ever stopped */
#endif

#endif
