// Keeps 8 MB of direct buffers in each of eight rounds, and waits for a line of input after each.
import java.nio.ByteBuffer;
import java.util.ArrayList;

public class DirectBuffers {
    static final ArrayList<ByteBuffer> kept = new ArrayList<>();

    static void keepBuffer() {
        kept.add(ByteBuffer.allocateDirect(2000));
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = 0; round < 8; round++) {
            for (int i = 0; i < 4000; i++) {
                keepBuffer();
            }
            System.out.println(ProcessHandle.current().pid());
            System.in.read();
        }
    }
}
