// SPDX-License-Identifier: MIT

// A service with net/http/pprof, a steady leak, and far more garbage than that.
// It listens on the loopback port in its argument.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"time"
)

var sessions, cache [][]byte
var garbage []byte

//go:noinline
func rememberSession() {
	sessions = append(sessions, make([]byte, 1<<20))
}

//go:noinline
func fillCache() {
	for i := 0; i < 200; i++ {
		cache = append(cache, make([]byte, 1<<20))
	}
}

//go:noinline
func render() {
	for i := 0; i < 4; i++ {
		garbage = make([]byte, 1<<20)
	}
}

//go:noinline
func checksum() (sum uint64) {
	for i := uint64(0); i < 20_000_000; i++ {
		sum = sum*31 + i
	}
	return
}

func main() {
	fillCache()
	go func() {
		for range time.Tick(200 * time.Millisecond) {
			rememberSession()
			render()
			checksum()
		}
	}()
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
