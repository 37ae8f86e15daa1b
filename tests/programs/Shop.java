// SPDX-License-Identifier: MIT
// A small web service for the staged incidents. Each path has one way to be slow.
// Usage: java Shop PORT FOLDER UPSTREAM_PORT
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.FileOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.Executors;

public class Shop {
  static final Object stock = new Object();
  static String folder;
  static int upstream;
  static volatile long total;

  static void priceBasket() {
    long sum = total;
    for (int item = 1; item < 1000000; item++) sum = sum * 31 + sum % item;
    total = sum;
  }

  static void reserveStock() throws InterruptedException {
    synchronized (stock) {
      Thread.sleep(20);
    }
  }

  static void saveOrder() throws IOException {
    try (var file = new FileOutputStream(folder + "/" + Thread.currentThread().getName())) {
      file.write(new byte[5000]);
      file.getFD().sync();
    }
  }

  static void fetchQuote() throws IOException {
    try (var socket = new Socket("127.0.0.1", upstream)) {
      socket.getOutputStream().write("GET /back_off HTTP/1.0\r\n\r\n".getBytes());
      socket.getInputStream().readAllBytes();
    }
  }

  static void backOff() throws InterruptedException {
    Thread.sleep(50);
  }

  static void serve(HttpExchange exchange) throws IOException {
    try (exchange) {
      switch (exchange.getRequestURI().getPath()) {
        case "/price_basket" -> priceBasket();
        case "/reserve_stock" -> reserveStock();
        case "/save_order" -> saveOrder();
        case "/fetch_quote" -> fetchQuote();
        case "/back_off" -> backOff();
        default -> {}
      }
      exchange.sendResponseHeaders(200, -1);
    } catch (InterruptedException e) {
      throw new IOException(e);
    }
  }

  public static void main(String[] arguments) throws IOException {
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    var server = HttpServer.create(address, 0);
    folder = arguments[1];
    upstream = Integer.parseInt(arguments[2]);
    server.createContext("/", Shop::serve);
    server.setExecutor(Executors.newFixedThreadPool(16));
    server.start();
  }
}
