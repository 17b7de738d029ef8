// Allocates through cgo from the main goroutine, from others, and from a callback. It prints each
// size with the functions that Go reports for it.
package main

/*
#include <stdlib.h>
extern void calledBack(void);
static inline void call_back(void) { calledBack(); }
*/
import "C"

import (
	"fmt"
	"runtime"
	"strings"
)

//go:noinline
func allocate(size int) {
	C.CString(strings.Repeat("x", size-1))
	names := []string{}
	for depth := 0; ; depth++ {
		pc, _, _, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		names = append(names, runtime.FuncForPC(pc).Name())
	}
	fmt.Println(size, strings.Join(names, " "))
}

//go:noinline
func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
	} else {
		allocate(70002)
	}
}

//export calledBack
func calledBack() {
	allocate(70003)
}

func main() {
	allocate(70001)
	done := make(chan bool)
	go func() {
		descend(100)
		done <- true
	}()
	<-done
	C.call_back()
}
