// SPDX-License-Identifier: MIT

// orders BATCHES CHECKS: see orders.c.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sort"
	"strconv"
)

type order struct {
	ID       int
	Price    float64
	Customer string
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func writeOrders(batch int) []byte {
	var orders []order
	for i := 0; i < 2000; i++ {
		orders = append(orders, order{i, float64(i) / 7, fmt.Sprint("c", (i*7919+batch)%10007)})
	}
	return must(json.Marshal(orders))
}

func parseOrders(text []byte) (orders []order) {
	must(0, json.Unmarshal(text, &orders))
	return
}

//go:noinline
func validate(text []byte, checks int) (sum uint32) {
	for n := 0; n < checks; n++ {
		for _, c := range text[:1000] {
			sum = (sum ^ uint32(c)) * 16777619
		}
	}
	return
}

func main() {
	var sum uint32
	for batch := must(strconv.Atoi(os.Args[1])); batch > 0; batch-- {
		text := writeOrders(batch)
		orders := parseOrders(text)
		sort.Slice(orders, func(a, b int) bool { return orders[a].Customer < orders[b].Customer })
		sum += validate(text, must(strconv.Atoi(os.Args[2])))
	}
	fmt.Println(sum)
}
