// SPDX-License-Identifier: MIT

// Like burn.c. With cgo, C code precedes Go's in .text.
package main

// static int zero(void) { return 0; }
import "C"

import "os"

// It has no frame, so frame pointers alone would skip its caller.
//
//go:noinline
func leaf(n int) int {
	for i := 0; i < 1000000; i++ {
		n = n*31 + i
	}
	return n
}

//go:noinline
func middle(n int) int {
	for i := 0; i < 200; i++ {
		n = leaf(n)
	}
	return n
}

func main() {
	for line := make([]byte, 1); ; middle(int(C.zero())) {
		os.Stdout.WriteString("ready\n")
		if _, err := os.Stdin.Read(line); err != nil {
			return
		}
	}
}
