// SPDX-License-Identifier: MIT

// Like burn.c, for Java 11 and later: Burn MODE AMOUNT.
// The tests find a line by the word in its comment.
package shop;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntConsumer;

public class Burn {
  static final int PAGE = 4096;
  static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  static final ReentrantLock LOCK = new ReentrantLock();
  static FileChannel file;
  static long result;

  static long mix(long seed) {
    for (int i = 0; i < 20000; i++)
      seed = seed * 31 + (seed >>> 7);
    return seed;
  }

  static void spin(int ms) {
    long end = THREADS.getCurrentThreadCpuTime() + ms * 1000000L;
    while (THREADS.getCurrentThreadCpuTime() < end)
      result += mix(end);
  }

  // Each write to a new private mapping is one page fault.
  static void touch(int pages) {
    try {
      ByteBuffer memory = file.map(FileChannel.MapMode.PRIVATE, 0, pages * PAGE);
      for (int page = 0; page < pages; page++)
        memory.put(page * PAGE, (byte) 1); // touches
    } catch (java.io.IOException error) {
      throw new IllegalStateException(error);
    }
  }

  static void seventy(IntConsumer work) {
    work.accept(70); // most
  }

  static void thirty(IntConsumer work) {
    work.accept(30); // some
  }

  static void split(int amount, IntConsumer work) {
    for (int done = 0; done < amount; done += 100) {
      seventy(work);
      thirty(work);
    }
  }

  // Nearly all its time goes to calls and returns, and to a garbage collector.
  static Object calls(int depth) {
    return depth < 2 ? new int[depth] : new Object[] {calls(depth - 1), calls(depth - 2)};
  }

  static void waitForMonitor() {
    synchronized (LOCK) {
      result++;
    }
  }

  static void waitForLock() {
    LOCK.lock();
  }

  static void nap() {
    LOCK.lock();
    synchronized (LOCK) {
      new Thread(Burn::waitForMonitor).start();
      new Thread(Burn::waitForLock).start();
      try {
        Thread.sleep(3600000);
      } catch (InterruptedException error) {
        throw new IllegalStateException(error);
      }
    }
  }

  public static void main(String[] arguments) throws Exception {
    String mode = arguments[0];
    int amount = Integer.parseInt(arguments[1]);
    Path path = Files.write(Files.createTempFile("burn", ""), new byte[70 * PAGE]);

    file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE,
                            StandardOpenOption.DELETE_ON_CLOSE);
    if (mode.equals("blocked")) {
      Executors.newFixedThreadPool(1).submit(() -> {});
      new Thread(Burn::nap).start();
    }
    for (System.out.println("ready"); System.in.read() >= 0; System.out.println("ready")) {
      if (mode.equals("calls"))
        for (long end = System.nanoTime() + amount * 1000000L; System.nanoTime() < end;)
          result += calls(20).hashCode();
      else
        split(amount, mode.equals("faults") ? Burn::touch : Burn::spin);
    }
    System.exit(0);
  }
}
