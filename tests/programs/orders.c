// SPDX-License-Identifier: MIT
/*
 * orders BATCHES CHECKS: writes, parses, sorts and validates batches of orders.
 * validate() reads each batch CHECKS times, so a larger number is a regression.
 * orders.go, orders.js and Orders.java do the same in other languages.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ORDERS 2000
#define FUNCTION __attribute__((noinline)) static

struct order {
  long id;
  double price;
  char *customer;
};

static char text[64 * ORDERS];
static struct order orders[ORDERS];

FUNCTION void write_orders(long batch) {
  size_t at = 0;

  for (long i = 0; i < ORDERS; i++)
    at += (size_t)snprintf(text + at, sizeof(text) - at, "%ld %.2f c%ld\n", i,
                           (double)i / 7, (i * 7919 + batch) % 10007);
}

FUNCTION void parse_orders(void) {
  char *at = text;

  for (size_t i = 0; i < ORDERS; i++) {
    orders[i].id = strtol(at, &at, 10);
    orders[i].price = strtod(at, &at);
    orders[i].customer = strndup(at, strcspn(at, "\n"));
    at += strcspn(at, "\n");
  }
}

static int compare_orders(const void *left, const void *right) {
  const struct order *a = left, *b = right;

  return strcmp(a->customer, b->customer);
}

FUNCTION unsigned validate(long checks) {
  unsigned sum = 0;

  for (long n = 0; n < checks; n++)
    for (size_t i = 0; i < 1000; i++)
      sum = (sum ^ (unsigned char)text[i]) * 16777619;
  return sum;
}

int main(int argc, char **argv) {
  unsigned sum = 0;

  if (argc != 3)
    return 2;
  for (long batch = strtol(argv[1], NULL, 10); batch > 0; batch--) {
    write_orders(batch);
    parse_orders();
    qsort(orders, ORDERS, sizeof(*orders), compare_orders);
    sum += validate(strtol(argv[2], NULL, 10));
    for (size_t i = 0; i < ORDERS; i++)
      free(orders[i].customer);
  }
  printf("%u\n", sum);
  return 0;
}
