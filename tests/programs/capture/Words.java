// Counts words on several threads, and starts another process.
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Words {
    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 200000).parallel().mapToObj(i -> "word" + i % 977)
            .collect(Collectors.toSet()).size());
        System.out.println(new ProcessBuilder("/bin/true").start().waitFor());
    }
}
