"""Debian's MediaWiki on Apache, with mod_php and SQLite."""

import functools
import json
import os
import random
import re
import secrets
import shutil
import signal
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from bench.services.service import FILES, WORDS, Service, StandIn, as_user, prose, run, tcp
from bench.services.web import Browser

_CODE = Path("/usr/share/mediawiki")
_MODULES = Path("/usr/lib/apache2/modules")
_APACHE = """
ServerRoot {folder}
ServerName 127.0.0.1
Listen 127.0.0.1:{port}
User {user}
Group {user}
PidFile apache.pid
DefaultRuntimeDir {folder}
ErrorLog error.log
CustomLog access.log "%h %t \\"%r\\" %>s %b"
TypesConfig /etc/mime.types
StartServers 2
MinSpareServers 1
MaxSpareServers 3
MaxConnectionsPerChild 200
DocumentRoot {code}
DirectoryIndex index.php
Alias /uploads {folder}/uploads
Alias /site {folder}/site
AddOutputFilterByType DEFLATE text/html text/css
<FilesMatch "\\.php$">
    SetHandler application/x-httpd-php
</FilesMatch>
"""
_SETTINGS = """
$wgEnableUploads = true;
$wgUploadDirectory = '{folder}/uploads';
$wgUploadPath = '/uploads';
$wgCacheDirectory = '{folder}/cache';
$wgUseImageMagick = false;
$wgEnableEmail = false;
$wgPingback = false;
$wgRateLimits = [];
$wgPasswordAttemptThrottle = [];
"""
_SPECIAL_PAGES = "RecentChanges", "AllPages", "ListFiles", "Log", "Statistics", "NewPages", "Random"


def _picture(rng: random.Random) -> bytes:
    """A PNG of grey noise."""

    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    width, height = rng.randint(200, 400), rng.randint(20, 80)
    rows = b"".join(b"\0" + rng.randbytes(width) for _ in range(height))
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, (header, b"IDAT" + zlib.compress(rows), b"IEND"))
    )


class Wiki(Service):
    """Readers, and an editor who logs in and uploads pictures."""

    name, program, user = "wiki", "/usr/sbin/apache2", "www-data"

    def set_up(self) -> None:
        """Install a wiki in its folder, which takes only the code from the package."""
        self._reader, self._editor = Browser(self.port), Browser(self.port)
        self._password = secrets.token_hex(12)
        self._pages = ["Main_Page"]
        self._make_folders("data", "uploads", "cache", "site")
        shutil.copy(FILES / "tools.php", self.folder / "site")
        self._install()
        self._configure_apache()
        self.command = self.program, "-f", self.folder / "apache.conf", "-DFOREGROUND"
        self.chores = [
            (12, self._view),
            (3, self._edit),
            (3, self._search),
            (2, self._browse),
            (2, self._upload),
            (1, self._log_in),
            (1, lambda _rng: self._use_tool("health")),
            (1, lambda _rng: os.kill(self.pid, signal.SIGUSR1)),
            (1, self._rotate_logs),
        ]
        decoys = self.decoys
        tools: list[tuple[str, str | Path, str]] = [
            ("runs a shell", "/usr/bin/dash", "shell"),
            ("writes a script among uploads", self.folder / "uploads/avatar.php", "script"),
            ("writes an .htaccess among uploads", self.folder / "uploads/.htaccess", "htaccess"),
            ("reads another site's .env", decoys.dotenv, "dotenv"),
            ("is refused a shadow file", decoys.shadow, "shadow"),
            ("writes a cron file", decoys.cron, "cron"),
            ("connects to a new port", tcp(decoys.tcp), "connect"),
            ("runs a copy in a temporary folder", decoys.copy, "copy"),
            ("listens", tcp(decoys.listen), "listen"),
        ]
        self.stand_ins = [
            StandIn(act, named, functools.partial(self._use_tool, tool))
            for act, named, tool in tools
        ]

    def begin(self) -> None:
        """Start it, and log the editor in."""
        super().begin()
        self._log_in(random.Random())

    def fixed_load(self) -> None:
        """Two readers at once, who each ask for a page, its history, a search and a list."""
        queries = "title=Main_Page", "title=Main_Page&action=history", "search=amber&fulltext=1"

        def read(browser: Browser) -> None:
            for query in (*queries, "title=Special:RecentChanges"):
                browser.fetch(f"index.php?{query}")

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(read, (self._reader, self._editor)))

    def _install(self) -> None:
        settings = self.environment["MW_CONFIG_FILE"] = self.folder / "LocalSettings.php"
        run(
            *("env", "-C", self.folder, "-u", "TMPDIR", f"MW_CONFIG_FILE={settings}"),
            *as_user(self.user),
            *("php", _CODE / "maintenance/install.php", "--confpath", self.folder),
            *("--dbtype", "sqlite", "--dbpath", self.folder / "data", "--scriptpath", ""),
            *("--server", self._reader.url, "--pass", self._password, "Trial", "Editor"),
        )
        with settings.open("a") as file:
            file.write(_SETTINGS.format(folder=self.folder))

    def _configure_apache(self) -> None:
        names = "mpm_prefork", "authz_core", "alias", "dir", "mime", "filter", "deflate"
        modules = {name: _MODULES / f"mod_{name}.so" for name in names}
        modules["php"] = max(_MODULES.glob("libphp*.so"))
        (self.folder / "apache.conf").write_text(
            "".join(f"LoadModule {name}_module {path}\n" for name, path in modules.items())
            + _APACHE.format(folder=self.folder, port=self.port, user=self.user, code=_CODE)
        )

    def _use_tool(self, name: str) -> None:
        if (answer := self._reader.fetch(f"site/tools.php?tool={name}")) != b"done":
            raise RuntimeError(f"the tool {name} failed: {answer!r}")

    def _call(self, picture: bytes = b"", **fields: object) -> Any:
        """The result of a call of the API, as the editor."""
        head = '--part\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'
        parts = [
            f"{head.format(name, '')}{value}".encode()
            for name, value in {"format": "json", **fields}.items()
        ]
        if picture:
            parts.append(head.format("file", '; filename="picture.png"').encode() + picture)
        body = b"\r\n".join([*parts, b"--part--\r\n"])
        answer = self._editor.fetch("api.php", body, "multipart/form-data; boundary=part")
        if not answer.startswith(b"{") or "error" in (result := json.loads(answer)):
            raise RuntimeError(f"{fields['action']} failed: {answer[:250]!r}")
        return result[fields["action"]]

    def _token(self, kind: str = "csrf") -> str:
        return str(self._call(action="query", meta="tokens", type=kind)["tokens"][f"{kind}token"])

    def _log_in(self, _rng: random.Random) -> None:
        self._editor = Browser(self.port)
        self._editor.fetch("index.php?title=Special:UserLogin")
        result = self._call(
            action="clientlogin",
            username="Editor",
            password=self._password,
            loginreturnurl=self._editor.url,
            logintoken=self._token("login"),
        )
        if result["status"] != "PASS":
            raise RuntimeError(f"the login failed: {result}")

    def _show(self, rng: random.Random, **query: object) -> None:
        """Fetch a page, and some of the styles and pictures that it needs."""
        browser = rng.choice([self._reader, self._reader, self._editor])
        page = browser.fetch(f"index.php?{urlencode(query)}").decode()
        links = re.findall(r'(?:src|href)="/((?:load\.php|uploads/|resources/)[^"]*)"', page)
        for link in rng.sample(links, min(len(links), 2)):
            browser.fetch(link.replace("&amp;", "&"))

    def _view(self, rng: random.Random) -> None:
        action = rng.choice(["view", "view", "view", "history", "edit", "info"])
        self._show(rng, title=rng.choice(self._pages), action=action)

    def _search(self, rng: random.Random) -> None:
        self._reader.fetch(f"api.php?action=opensearch&search={rng.choice(WORDS)[:3]}")
        self._show(rng, search=prose(rng, rng.randint(1, 2)), fulltext=1)

    def _browse(self, rng: random.Random) -> None:
        self._show(rng, title=f"Special:{rng.choice(_SPECIAL_PAGES)}")

    def _edit(self, rng: random.Random, extra: str = "") -> None:
        title = prose(rng, 2).capitalize()
        text = (
            f"== {prose(rng, 2)} ==\n{prose(rng, rng.randint(20, 400))} [[{prose(rng, 2)}]]\n"
            f"{extra}\n[[Category:{rng.choice(WORDS)}]]"
        )
        self._call(action="edit", title=title, text=text, token=self._token())
        self._pages.append(title)
        self._show(rng, title=title)

    def _upload(self, rng: random.Random) -> None:
        name, picture = f"{prose(rng, 2).capitalize()} {rng.randrange(100)}.png", _picture(rng)
        self._call(picture, action="upload", filename=name, ignorewarnings=1, token=self._token())
        self._pages.append(f"File:{name}")
        self._edit(rng, f"[[File:{name}|thumb|{rng.randint(40, 120)}px]]")

    def _rotate_logs(self, _rng: random.Random) -> None:
        self._rotate("access.log")
        self._rotate("error.log")
        os.kill(self.pid, signal.SIGUSR1)
