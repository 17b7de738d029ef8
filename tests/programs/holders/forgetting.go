// Keeps one C block in a Go variable and loses a hundred, and exits with status 3 from a goroutine.
package main

// #include <stdlib.h>
// void *volatile dropped;
// static void lose_many(void) { for (int i = 0; i < 100; i++) dropped = malloc(1000); dropped = NULL; }
import "C"

import (
	"os"
	"unsafe"
)

var kept unsafe.Pointer

func main() {
	kept = C.malloc(777)
	C.lose_many()
	go os.Exit(3)
	select {}
}
