"""Messages in each format, and hostile text in them."""

import datetime
import email.policy
import json
import re
import time
from email.message import EmailMessage

import jsonschema
import markdown
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from ebph.notify import messages, rendering, weekly
from ebph.notify.formats import FORMATS, OCSF_VERSION
from tests.harness import HOME

STORED = json.loads((HOME / "tests/released/ba6c8da/answers/incident_list.json").read_text())
STORED = [it | {"deed": it["reason"]} for it in STORED]
IN_CONTAINER = {"container": "f" * 64, "container_name": "web", "image": "nginx:1", "pod": "web-0"}
MARKUP = ["@everyone", "<!channel>", "<@U1>", "<b>", "[a](b)", "`", "**", "https://a.example", "\n"]
MARKUP += ["=?utf-8?q?=0ABcc:_x?=", "&#64;", "\\", "\r", "\u202e", "x" * 300, " ", "<", "@"]
hostile = st.lists(st.sampled_from(MARKUP) | st.text(max_size=3), min_size=1).map("".join)


def announcement(incident, is_update=False):
    return {"key": str(incident["id"]), "is_update": is_update, "time": 1.5, "incident": incident}


def about(incident, **options):
    return messages.of_announcement("web1", announcement(incident, **options))


def every_message():
    whole = STORED[0] | IN_CONTAINER | {"techniques": ["T1053", "T1059.004"]}
    digest = messages.digest("web1", list(map(announcement, STORED)), range(2))
    return [
        *map(about, STORED),
        about(whole, is_update=True),
        about(whole).bare(),
        *(digest, digest.bare(), messages.digest("web1", [], range(2))),
        messages.not_monitoring("web1", 1, "monitoring is off"),
        messages.monitoring_again("web1", 1, 500),
        messages.weekly_report("web1", 1, "A page\n", {"gaps": []}),
        messages.test("web1", "medium"),
    ]


def test_every_message_is_a_detection_finding_by_the_schema():
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=OCSF_VERSION))
    validator = jsonschema.Draft202012Validator(
        schemas.get_class_schema("detection_finding", ["host"])
    )
    for message in every_message():
        finding = FORMATS["ocsf"](message)
        validator.validate(finding)
        assert not validator.is_valid(finding | {"severity_id": 7})


def test_every_message_has_what_falcosidekick_demands():
    """Its `FalcoPayload.Check`, its pattern for `output`, and the fields whose type it assumes."""
    for message in every_message():
        alert = FORMATS["falco"](message)
        fields = alert["output_fields"]
        assert alert["rule"] and datetime.datetime.fromisoformat(alert["time"]).tzinfo
        assert re.match(rf"[0-9:]+\.[0-9]+: {alert['priority']} ", alert["output"])
        assert alert["priority"] in ("Informational", "Notice", "Warning", "Critical")
        assert isinstance(fields["evt.time"], int)
        assert all(isinstance(fields.get(it, ""), str) for it in ("k8s.pod.name", "container.id"))


def with_text(text):
    names = "reason", "deed", "cmdline", "path", "workload", "user", "comm"
    return STORED[0] | IN_CONTAINER | dict.fromkeys((*names, "image"), text)


@given(hostile, st.sampled_from([120, 250, 1000, 3000]))
def test_hostile_text_stays_text_in_chat(text, most):
    incident = with_text(text)
    digest = messages.digest("web1", [announcement(incident)], range(0))
    for message in (about(incident), digest):
        body = rendering.for_chat(message, most)
        assert len(body) <= most
        assert "To look: sudo ebph-admin incident" in body
        assert not re.search(r"@\w|<[!@#\w/]|\]\(|://", body)
        assert set(re.findall(r"<(\w+)", markdown.markdown(body))) <= {"p", "code"}
    falco = json.dumps(FORMATS["falco"](about(incident)))
    assert not re.search(r"@\w|<[!@#\w/]|://", falco)


@given(hostile)
def test_hostile_text_adds_no_header_and_no_line_to_a_mail(text):
    mail, message = EmailMessage(), about(with_text(text))
    mail["Subject"] = rendering.subject(message)
    received = email.message_from_bytes(bytes(mail), policy=email.policy.default)
    assert list(received) == ["Subject"]
    assert received["Subject"].replace("\u200b", "").isprintable()
    assert len(rendering.for_mail(message).splitlines()) == len(message.lines)


def test_a_flood_by_one_user_hides_no_other_in_a_digest():
    flood = [
        STORED[0] | {"id": n, "severity": "high", "workload": f"a{n % 50}", "uid": 7}
        for n in range(1, 1000)
    ]
    other = STORED[0] | {"id": 1000, "severity": "medium", "workload": "b", "reason": "b ran x"}
    digest = messages.digest("web1", list(map(announcement, [*flood, other])), range(0))
    assert digest.title == "ebpH on web1: 1,000 incidents (999 high, 1 medium)"
    assert "1 medium, such as incident 1000: `b ran x`" in rendering.for_chat(digest)


@pytest.mark.parametrize(
    ("now", "due"),
    [("2027-01-04 08:00", 4), ("2027-01-11 07:59", 4), ("2027-01-17 23:00", 11)],
)
def test_the_report_is_due_on_monday_morning(now, due):
    when = weekly.last_due(datetime.datetime.fromisoformat(now).timestamp())
    assert time.localtime(when)[:5] == (2027, 1, due, 8, 0)
