// Allocates native buffers from one Java method, often enough for it to be compiled.
import java.nio.ByteBuffer;
import java.util.ArrayList;

public class Buffers {
    static ByteBuffer keepBuffer(int bytes) {
        return ByteBuffer.allocateDirect(bytes);
    }

    public static void main(String[] arguments) {
        var kept = new ArrayList<ByteBuffer>();
        for (int i = 0; i < 30000; i++) {
            kept.add(keepBuffer(1000));
        }
        System.out.println(kept.size());
    }
}
