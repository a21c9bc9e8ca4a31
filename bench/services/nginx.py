"""nginx, serving static files."""

import os
import random
import signal

from bench.services.service import Service, StandIn, run, tcp
from bench.services.web import start_backend

_NGINX = """
daemon off; worker_processes 2; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log access.log; sendfile on; gzip on; root {folder}/site;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        location = /health {{ return 200 ok; }}
        location /proxy {{ proxy_pass http://127.0.0.1:{other}/; }}
        location /upload/ {{ dav_methods PUT; }}
        location = /forgotten {{ alias {key}; }}
    }}
}}
"""


class Nginx(Service):
    """Static files, with and without keep-alive and gzip."""

    name, program = "nginx", "/usr/sbin/nginx"

    def set_up(self) -> None:
        """Write its configuration."""
        home, self._url = self.folder, f"http://127.0.0.1:{self.port}"
        self._make_folders("site/upload", "temp")
        for name, size in (("index", 600), ("page", 9000), ("large", 120_000)):
            (home / f"site/{name}.html").write_text("word " * (size // 5))
        other, key = start_backend(self._stack), self.decoys.key
        (home / "conf").write_text(_NGINX.format(folder=home, port=self.port, other=other, key=key))
        self.command = self.program, "-p", home, "-c", "conf", "-e", "error.log"
        self.chores = [(12, self._load), (1, self._reload), (1, self._reopen)]
        self.stand_ins = [
            StandIn("proxies to a new port", tcp(other), lambda: self._fetch("proxy")),
            StandIn(
                "stores a script",
                home / "site/upload/page.php",
                lambda: self._fetch("upload/page.php", "-T", home / "site/index.html"),
            ),
            StandIn("serves a private key", key, lambda: self._fetch("forgotten")),
        ]

    def _fetch(self, path: str, *options: object) -> None:
        run("curl", "-q", "--fail", "--noproxy", "*", *options, f"{self._url}/{path}")

    def _load(self, rng: random.Random) -> None:
        options = [["-k"], ["-i"], ["-H", "Accept-Encoding: gzip"]]
        chosen = [word for each in options if rng.random() < 0.5 for word in each]
        path = rng.choice(["", "page.html", "page.html", "large.html", "missing", "health"])
        sizes = "-n", rng.randint(50, 6000), "-c", rng.choice([1, 2, 8, 40])
        run("ab", "-r", "-s", 3, *sizes, *chosen, f"{self._url}/{path}")

    def _reload(self, _rng: random.Random) -> None:
        os.kill(self.pid, signal.SIGHUP)

    def _reopen(self, _rng: random.Random) -> None:
        self._rotate("access.log")
        self._rotate("error.log")
        os.kill(self.pid, signal.SIGUSR1)
