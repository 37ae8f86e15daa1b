// SPDX-License-Identifier: MIT

// Like burn.c. With cgo, C code precedes Go's in .text.
package main

// static void in_c(long turns) { while (turns--) __asm__ volatile(""); }
import "C"

import (
	"os"
	"syscall"
	"time"
)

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
func middle() {
	for i, n := 0, 0; i < 200; i++ {
		n = leaf(n)
	}
}

// These two work on the thread's own stack, and not on the goroutine's.

//go:noinline
func clock() {
	for start := time.Now(); time.Now().Sub(start) < 300*time.Millisecond; {
	}
}

//go:noinline
func cgo() {
	for i := 0; i < 400; i++ {
		C.in_c(1000000)
	}
}

func poke(memory []byte, page int) {
	memory[page*4096] = 1 // writes
}

//go:noinline
func faults() {
	memory, _ := syscall.Mmap(-1, 0, 100*4096, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON)
	syscall.Madvise(memory, syscall.MADV_NOHUGEPAGE)
	for page := 0; page < 100; page++ {
		poke(memory, page) // pokes
	}
}

func main() {
	work := middle
	if len(os.Args) > 1 {
		work = map[string]func(){"clock": clock, "cgo": cgo, "faults": faults}[os.Args[1]]
	}
	for line := make([]byte, 1); ; work() {
		os.Stdout.WriteString("ready\n")
		if _, err := os.Stdin.Read(line); err != nil {
			return
		}
	}
}
