/* Puts the analyzer's own heap on huge pages once it is large. With millions of live blocks, page
 * faults otherwise take a third of a load. */
#ifndef ANALYZER_STORE_HUGE_HEAP_H
#define ANALYZER_STORE_HUGE_HEAP_H

/* To be called often while the heap may grow. It is cheap if that has not. */
void huge_heap_follow(void);

#endif
