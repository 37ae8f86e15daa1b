"""A small web service for the staged incidents. Each path has one way to be slow.

Usage: shop.py PORT FOLDER UPSTREAM_PORT
"""

import contextlib
import functools
import http.client
import http.server
import mmap
import os
import random
import sys
import threading
import time

PORT, FOLDER, UPSTREAM = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
MIB, PAGE = 1 << 20, 4096
stock = threading.Lock()


def greet() -> None:
    pass


def price_basket() -> None:
    total = 0
    for item in range(100000):
        total += item * item % 7


def reserve_stock() -> None:
    with stock:
        time.sleep(0.02)


def save_order() -> None:
    with open(f"{FOLDER}/order-{threading.get_ident()}", "wb", buffering=0) as file:
        file.write(b"order" * 1000)
        os.fsync(file.fileno())


def fetch_quote() -> None:
    upstream = http.client.HTTPConnection("127.0.0.1", UPSTREAM)
    upstream.request("GET", "/back_off")
    upstream.getresponse().read()
    upstream.close()


def back_off() -> None:
    time.sleep(0.05)


@functools.cache
def catalog() -> mmap.mmap:
    with open(f"{FOLDER}/catalog", "rb") as file:
        pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    pages.madvise(mmap.MADV_RANDOM)
    return pages


def search_catalog() -> None:
    pages = catalog()
    for _ in range(100):
        pages[random.randrange(len(pages))]


@functools.cache
def sessions() -> bytearray:
    return bytearray(b"session!") * (96 * MIB // 8)


def touch_sessions() -> None:
    pages = sessions()
    for _ in range(100):
        pages[random.randrange(len(pages) // PAGE) * PAGE] = 1


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        globals()[self.path[1:]]()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


def flush_statistics() -> None:
    """Like most services, it has a chore on a timer."""
    while True:
        time.sleep(0.2)


threading.Thread(target=flush_statistics, daemon=True).start()
http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
