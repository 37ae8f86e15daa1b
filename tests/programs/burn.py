# SPDX-License-Identifier: MIT
"""
Like burn.c, for Python 3.9 and later: burn.py MODE AMOUNT.

The tests find a line by the word in its comment.
"""

import mmap
import queue
import sys
import threading
import time

AMOUNT = int(sys.argv[2])


def spin(ms):
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end:
        total = 0
        for i in range(2000):
            total += i * i


def touch(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory:
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1  # touches


def seventy(work):
    work(70)  # most


def thirty(work):
    work(30)  # some


def split(work=spin):
    for _ in range(AMOUNT // 100):
        seventy(work)
        thirty(work)


def faults():
    split(touch)


def größe(_):
    touch(AMOUNT)
    yield 1


class Cart:
    def __init__(self):
        sorted([1], key=lambda item: sum(größe(item)))


def winding():
    """Through a constructor, C code, a lambda and a generator."""
    Cart()


def in_greenlet():
    import greenlet

    greenlet.greenlet(winding).switch()


def generated():
    """Each function is freed before the next is made, which gets its address."""
    for number in range(AMOUNT):
        names = {"touch": touch, "pause": pause}
        exec(f"def made_{number}(): touch({10 * (number + 1)}); pause()", names)
        names.pop(f"made_{number}")()


def pause():
    print("ready", flush=True)
    sys.stdin.readline()


def descend(levels=300):
    return descend(levels - 1) if levels > 1 else touch(AMOUNT)


def threads():
    workers = [threading.Thread(target=f, args=[touch]) for f in (seventy, thirty)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def wait_for_work():
    queue.Queue().get()


def wait_for_lock(lock):
    with lock:
        pass


def nap(lock):
    with lock:
        threading.Thread(target=wait_for_lock, args=[lock], daemon=True).start()
        time.sleep(3600)


def blocked():
    threading.Thread(target=wait_for_work, daemon=True).start()
    threading.Thread(target=nap, args=[threading.Lock()], daemon=True).start()


while print("ready", flush=True) or sys.stdin.readline():
    globals()[sys.argv[1]]()
