"""A threaded HTTP server on a Unix socket, which keeps a little of each request."""
import http.server
import socketserver
import sys
import threading

kept = []


def remember():
    kept.append(bytearray(100_000))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/leak":
            remember()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + self.path.encode() * 1000)


with socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler) as server:
    threading.Thread(target=server.serve_forever, args=(0.05,)).start()
    print("ready", flush=True)
    sys.stdin.read()
    server.shutdown()
