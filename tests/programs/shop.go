// SPDX-License-Identifier: MIT

// A small web service for the staged incidents. Each path has one way to be slow.
// Usage: shop PORT FOLDER
package main

import (
	"log"
	"net/http"
	"os"
	"sync/atomic"
)

var total atomic.Int64

func greet(http.ResponseWriter, *http.Request) {}

func priceBasket(http.ResponseWriter, *http.Request) {
	sum := total.Load()
	for item := int64(1); item < 1000000; item++ {
		sum = sum*31 + sum%item
	}
	total.Store(sum)
}

func saveOrder(http.ResponseWriter, *http.Request) {
	file, err := os.OpenFile(os.Args[2]+"/order", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	if _, err = file.Write(make([]byte, 5000)); err == nil {
		err = file.Sync()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	http.HandleFunc("/greet", greet)
	http.HandleFunc("/price_basket", priceBasket)
	http.HandleFunc("/save_order", saveOrder)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
