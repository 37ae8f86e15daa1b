// SPDX-License-Identifier: MIT

import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** java Orders BATCHES CHECKS: see orders.c. */
public class Orders {
  record Order(int id, double price, String customer) {}

  static String writeOrders(int batch) {
    return IntStream.range(0, 2000)
        .mapToObj(id -> id + " " + id / 7.0 + " c" + (id * 7919 + batch) % 10007)
        .collect(Collectors.joining("\n"));
  }

  static List<Order> parseOrders(String text) {
    return text.lines()
        .map(line -> line.split(" "))
        .map(words -> new Order(Integer.parseInt(words[0]), Double.parseDouble(words[1]), words[2]))
        .sorted(Comparator.comparing(Order::customer))
        .toList();
  }

  static int validate(String text, int checks) {
    int sum = 0;
    for (int n = 0; n < checks; n++) {
      for (int i = 0; i < 1000; i++) {
        sum = (sum ^ text.charAt(i)) * 16777619;
      }
    }
    return sum;
  }

  public static void main(String[] arguments) {
    int sum = 0;
    for (int batch = 0; batch < Integer.parseInt(arguments[0]); batch++) {
      String text = writeOrders(batch);
      sum += parseOrders(text).get(0).id() + validate(text, Integer.parseInt(arguments[1]));
    }
    System.out.println(sum);
  }
}
