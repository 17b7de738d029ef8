// Each request takes a direct buffer and drops it. The heap is nearly idle, so the collector runs only
// when the buffers reach their limit. Right answer: garbage, not a leak.
// needs: javac -version
// env: JAVA_TOOL_OPTIONS=-XX:MaxDirectMemorySize=200m
// expect-problem: true
// expect-cause: uncollected
// expect-text: direct buffers.*-XX:\+PreserveFramePointer
// reject: this is a leak
// at: default
import java.nio.ByteBuffer;

public class script_direct_buffers {
    public static void main(String[] arguments) throws InterruptedException {
        for (int request = 0; request < 390; request++) {
            ByteBuffer.allocateDirect(1 << 20).put(0, (byte) 1);
            Thread.sleep(4);
        }
        Thread.sleep(1500);
    }
}
