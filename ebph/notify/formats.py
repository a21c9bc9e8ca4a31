"""A message as JSON for a webhook: ebpH's own, Falco's, or an OCSF Detection Finding."""

import datetime
import posixpath
from collections.abc import Callable, Mapping
from typing import Any

from ebph import __version__
from ebph.model.findings.techniques import ATTACK_VERSION, TECHNIQUE_NAMES
from ebph.model.incident import Severity
from ebph.notify import rendering
from ebph.notify.messages import Message
from ebph.notify.settings import Format
from ebph.text import shortened
from ebph.wire.containers import SHORT_ID
from ebph.wire.replies import Incident

OCSF_VERSION = "1.3.0"
_FALCO_PRIORITIES: dict[Severity | None, str] = {
    None: "Informational",
    "low": "Notice",
    "medium": "Warning",
    "high": "Critical",
}
_FALCO_VALUE_CHARACTERS = 500
"""falcosidekick cuts a longer value of a large alert, even in the middle of a character."""
_OCSF_SEVERITIES: dict[Severity | None, int] = {None: 1, "low": 2, "medium": 3, "high": 4}
_DETECTION_FINDING = 2004


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _techniques(message: Message) -> list[str]:
    return message.incident.get("techniques", []) if message.incident else []


def _ebph(message: Message) -> dict[str, Any]:
    return {
        "id": message.id,
        "type": message.type,
        "host": message.host,
        "time": message.time,
        "severity": message.severity,
        "title": message.title,
        "text": f"{message.title}\n{rendering.for_chat(message)}",
        **({"incident": message.incident} if message.incident else {}),
        **message.data,
    }


def _falco_fields(incident: Incident) -> dict[str, object]:
    return {
        "proc.name": incident["comm"],
        "proc.exepath": incident["path"],
        "proc.cmdline": incident["cmdline"],
        "proc.pid": incident["pid"],
        "proc.ppid": incident["ppid"],
        "proc.pname": next((it["comm"] for it in incident["ancestry"]), None),
        "user.name": incident["user"],
        "user.uid": incident["uid"],
        "container.id": (incident["container"] or "host")[:SHORT_ID],
        "container.name": incident["container_name"],
        "container.image": incident["image"],
        "k8s.ns.name": incident["namespace"],
        "k8s.pod.name": incident["pod"],
        "ebph.incident": incident["id"],
        "ebph.workload": incident["workload"],
    }


def _falco(message: Message) -> dict[str, Any]:
    """falcosidekick shows each field in chat as it is, and replaces `uuid` with one of its own."""
    when = datetime.datetime.fromtimestamp(message.time, datetime.UTC)
    priority = _FALCO_PRIORITIES[message.severity]
    fields = {
        "evt.time": round(message.time * 1e6) * 1000,
        "ebph.message_id": message.id,
        "ebph.count": message.data.get("count"),
        "ebph.incident_ids": message.data.get("incident_ids"),
        **(_falco_fields(message.incident) if message.incident else {}),
    }
    return {
        "uuid": message.id,
        "hostname": message.host,
        "time": f"{when:%Y-%m-%dT%H:%M:%S.%f}000Z",
        "priority": priority,
        "source": "ebph",
        "rule": f"ebpH {message.type.replace('_', ' ')}",
        "output": f"{when:%H:%M:%S.%f}000: {priority} {message.title}\n"
        + rendering.for_chat(message),
        "output_fields": {
            name: shortened(rendering.inert(it), _FALCO_VALUE_CHARACTERS)
            if isinstance(it, str)
            else it
            for name, it in _present(fields).items()
        },
        "tags": ["ebph", *_techniques(message)],
    }


def _attack(uid: str) -> dict[str, object]:
    own, parent = {"uid": uid, "name": TECHNIQUE_NAMES.get(uid, uid)}, uid.partition(".")[0]
    if uid == parent:
        return {"version": ATTACK_VERSION, "technique": own}
    return {"version": ATTACK_VERSION, "technique": {"uid": parent}, "sub_technique": own}


def _evidence(incident: Incident) -> dict[str, object]:
    path, sha256 = incident["path"], incident["sha256"]
    file = {
        "name": posixpath.basename(path) or "unknown",
        "path": path,
        "type_id": 1,  # a regular file
        "hashes": sha256 and [{"algorithm_id": 3, "algorithm": "SHA-256", "value": sha256}],
    }
    process = {
        "pid": incident["pid"],
        "name": incident["comm"],
        "cmd_line": incident["cmdline"],
        "file": _present(file),
        "user": {"uid": str(incident["uid"]), "name": incident["user"]},
        "parent_process": {"pid": incident["ppid"]},
    }
    container = {
        "uid": incident["container"],
        "name": incident["container_name"],
        "image": (image := incident["image"]) and {"uid": image, "name": image},
    }
    data = {"accesses": incident["accesses"], "new_calls": incident["new_calls"]}
    return _present({"process": _present(process), "container": _present(container), "data": data})


def _ocsf(message: Message) -> dict[str, Any]:
    activity, incident = 2 if message.type == "incident_update" else 1, message.incident
    finding: dict[str, object] = {
        "uid": message.id,
        "title": message.title,
        "desc": rendering.for_mail(message),
        "types": [message.type],
        "attacks": list(map(_attack, _techniques(message))),
    }
    about_incident = {}
    if incident:
        finding |= {
            "uid": f"{message.host}/{incident['id']}",
            "analytic": {"name": "ebpH", "type_id": 2, "type": "Behavioral"},
        }
        about_incident = {
            "start_time": round(incident["time"] * 1000),
            "end_time": round(incident["last_time"] * 1000),
            "evidences": [_evidence(incident)],
            "resources": (name := incident["workload"]) and [{"name": name, "type": "workload"}],
        }
    return _present(
        {
            "category_uid": 2,
            "category_name": "Findings",
            "class_uid": _DETECTION_FINDING,
            "class_name": "Detection Finding",
            "activity_id": activity,  # Create or Update
            "type_uid": _DETECTION_FINDING * 100 + activity,
            "severity_id": _OCSF_SEVERITIES[message.severity],
            "severity": (message.severity or "informational").capitalize(),
            "status_id": 1,  # New
            "time": round(message.time * 1000),
            "message": incident["reason"] if incident else message.title,
            "count": incident["count"] if incident else message.data.get("count"),
            "metadata": {
                "version": OCSF_VERSION,
                "uid": message.id,
                "profiles": ["host"],
                "product": {"name": "ebpH", "vendor_name": "ebpH", "version": __version__},
            },
            "device": {"name": message.host, "type_id": 1, "type": "Server"},
            "finding_info": _present(finding),
            **about_incident,
            "unmapped": dict(message.data),
        }
    )


FORMATS: dict[Format, Callable[[Message], dict[str, Any]]] = {
    "ebph": _ebph,
    "falco": _falco,
    "ocsf": _ocsf,
}
