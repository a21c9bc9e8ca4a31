"""`ebph-notify test` against real servers: what arrives, and how each failure is explained."""

import json
import os
import re
import ssl

import pytest

from bench.receivers import MailServer, WebServer
from ebph.notify import messages
from ebph.notify.settings import Receiver
from ebph.notify.transports import DeliveryError, Sender
from tests.harness import assert_one_line

TOKEN = "tok3nS3CRET"


def outcomes(notifier, **options):
    result = notifier.command("test", "--json", **options)
    rows = json.loads(result.stdout)["receivers"]
    assert result.returncode == (not all(it["ok"] for it in rows))
    assert not re.search(f"{TOKEN}|s3cret|127.0.0.1", result.stdout + result.stderr)
    return [it["message"] for it in rows]


def test_a_webhook_gets_its_headers_its_login_and_a_client_certificate(notifier, authority):
    context = authority.server_context()
    context.verify_mode = ssl.CERT_REQUIRED
    with WebServer(context) as web:
        more = f'cert_file = "{authority.cert_file}"\nheaders = {{ X-Token = "{TOKEN}" }}'
        with_login = web.url.replace("//", "//me:p%40ss@")
        notifier.configure(f"{with_login}/é b?a=%20\n{more}", web.url)
        sent, without_certificate = outcomes(notifier)
    [request] = web.received
    assert (sent, "cert_file" in without_certificate) == ("receiver 1 took the test", True)
    assert (request.path, request.body["type"]) == ("/%C3%A9%20b?a=%20", "test")
    assert request.headers["X-Token"] == TOKEN
    assert request.headers["Authorization"] == "Basic bWU6cEBzcw=="


def test_each_way_to_a_mail_server(notifier, authority, mail):
    implicit, plain = MailServer(authority.server_context(), implicit_tls=True), MailServer(None)
    notifier.configure(
        f'mailto:a@example.com, b@example.com\nsmtp = "{mail.url}"',
        f'mailto:c@example.com\nsmtp = "{implicit.url}"\nfrom = "Säcurity <alerts@example.com>"',
        f'mailto:d@example.com\nsmtp = "{plain.url.replace("smtp", "smtp+plain")}"',
    )
    with mail, implicit, plain:
        assert all(it.endswith("took the test") for it in outcomes(notifier))
    assert sorted(it.path for it in mail.received) == ["a@example.com", "b@example.com"]
    assert mail.received[0].headers["From"] == "ebpH <ebph@example.com>"
    assert implicit.received[0].headers["From"] == "Säcurity <alerts@example.com>"
    assert plain.received[0].headers["Subject"] == "ebpH on web1: a test"


def test_sendmail_gets_the_address_in_the_mail_and_not_as_an_argument(notifier, tmp_path):
    sendmail = tmp_path / "sendmail"
    sendmail.write_text('#!/bin/sh\n{ echo "$@"; cat; } >"$0.got"; echo queue is full; exit $FAIL')
    sendmail.chmod(0o755)
    notifier.configure("mailto:root")
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    assert outcomes(notifier, env=env) == ["receiver 1 took the test"]
    assert (
        (tmp_path / "sendmail.got").read_text().startswith("-t -i\nFrom: ebpH <root>\nTo: root\n")
    )
    assert "exited with 75: queue is full" in outcomes(notifier, env=env | {"FAIL": "75"})[0]


def test_apprise_sends_to_a_chat_server(notifier):
    with WebServer(None) as web:
        notifier.configure(f"mmost://127.0.0.1:{web.port}/{TOKEN}")
        assert outcomes(notifier) == ["receiver 1 took the test"]
    assert web.received[0].path == f"/hooks/{TOKEN}"
    assert web.received[0].body["text"].startswith("ebpH on web1: a test")


def test_apprise_gets_hostile_text_as_text_in_html_and_says_how_long_to_wait(notifier):
    message = messages.not_monitoring("web1", 0, "<b>&")
    with WebServer(None) as web:
        receiver = Receiver(f"json://127.0.0.1:{web.port}/?format=html", "chat", 1)
        sender = Sender(receiver, notifier.daemon.paths)
        sender.send(message)
        web.answer = lambda _: (429, {"Retry-After": "40"})
        with pytest.raises(DeliveryError) as raised:
            sender.send(message)
    assert "&lt;b&gt;&amp;`" in web.received[0].body["message"].replace("\u200b", "")
    assert raised.value.retry_after == 40


def test_each_failure_is_explained_without_a_secret(notifier, authority, web, mail):
    web.answer = lambda request: (int(request.path[1:4]), {"Location": f"{web.url}/200"})
    plain_web, plain_mail = WebServer(None), MailServer(None)
    plain_web.answer = lambda _: (401, {})
    to = "mailto:ops@example.com\nsmtp = "
    cases = {
        f"{web.url}/404/{TOKEN}": "404 Not Found. Check its url",
        f"{web.url}/302/{TOKEN}": "Redirects are not followed",
        f"https://127.0.0.1:1/{TOKEN}": "connection refused",
        f"https://{TOKEN}.invalid/": "its host was not found",
        f"https://localhost:{web.port}/{TOKEN}": "its certificate is not trusted",
        f"https://127.0.0.1:{plain_web.port}/{TOKEN}": "TLS failed",
        f"http://127.0.0.1:{mail.port}/{TOKEN}": "speaks the protocol",
        f'{to}"{mail.url.replace("s3cret", TOKEN)}"': "refused the login with 535",
        f'{to}"{mail.url.replace("s3cret", "ä")}"': "refused the login with 535",
        f'{to}"smtp://127.0.0.1:{mail.port}"': "refused the sender with 530",
        f'{to}"smtp://me:{TOKEN}@127.0.0.1:{plain_mail.port}"': "does not offer STARTTLS",
        f'mailto:nobody@example.com\nsmtp = "{mail.url}"': "address with 550: No such user",
        f"mmost://127.0.0.1:{plain_web.port}/{TOKEN}": "401 Unauthorized. Check the token",
        f"json://127.0.0.1:1/{TOKEN}": "connection refused",
        f"mailtos://127.0.0.1:{mail.port}?user=me&pass=s3cret%2Fpw&to=a@a.test&from=b@a.test": (
            "Apprise failed"  # its certificate is from an authority that Apprise is not told of
        ),
    }
    with web, mail, plain_web, plain_mail:
        explanations = outcomes(notifier.configure(*cases))
    for message, words in zip(explanations, cases.values(), strict=True):
        assert words in message
    assert web.received == mail.received == plain_mail.received == []


@pytest.mark.parametrize(
    ("receiver", "words"),
    [
        (f"nosuch://{TOKEN}", "line 5: Apprise does not know"),
        ('https://127.0.0.1/\ncert_file = "gone.pem"', "line 5: cannot use"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(notifier, receiver, words):
    result = notifier.configure(receiver).command("run")
    assert_one_line(result, 1, notifier.file, words)
    assert TOKEN not in result.stderr


def test_a_file_that_others_may_read_is_refused(notifier):
    notifier.configure("mailto:root").file.chmod(0o644)
    assert_one_line(notifier.command("test"), 1, "chmod 600")
