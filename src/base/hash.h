// SPDX-License-Identifier: MIT
/* It includes nothing, so that BPF programs can use it too. */
#ifndef CGPERF_BASE_HASH_H
#define CGPERF_BASE_HASH_H

/*
 * 2^64 divided by the golden ratio. Multiplying a key by it mixes the key into
 * the high bits of the product, so take a hash from those.
 */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15UL

#endif
