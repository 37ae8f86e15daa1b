// SPDX-License-Identifier: MIT
// node orders.js BATCHES CHECKS: see orders.c.
"use strict";

function writeOrders(batch) {
  const order = (_, id) => ({ id, price: id / 7, customer: `c${(id * 7919 + batch) % 10007}` });
  return JSON.stringify(Array.from({ length: 2000 }, order));
}

function validate(text, checks) {
  let sum = 0;
  for (let n = 0; n < checks; n++)
    for (let i = 0; i < 1000; i++) sum = Math.imul(sum ^ text.charCodeAt(i), 16777619);
  return sum;
}

function handle(batch, checks) {
  const text = writeOrders(batch);
  const orders = JSON.parse(text).sort((a, b) => (a.customer < b.customer ? -1 : 1));
  return orders[0].id + validate(text, checks);
}

let sum = 0;
for (let batch = Number(process.argv[2]); batch > 0; batch--) sum += handle(batch, Number(process.argv[3]));
console.log(sum);
