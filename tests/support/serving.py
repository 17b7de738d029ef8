"""Setting up real servers."""
import socket


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def nginx_options(folder, port):
    """Two workers then serve a page from that folder."""
    (folder / "index.html").write_text("hello " * 1000)
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""daemon off; worker_processes 2; pid pid; error_log stderr; events {{}}
        http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; root .; }} }}""")
    return ["-e", "stderr", "-p", folder, "-c", "nginx.conf"]
