"""The container of a process, as JSON fields and as text."""

from collections.abc import Mapping
from typing import Any, TypedDict

SHORT_ID = 12
"""How many characters of an ID the runtimes show."""


class ContainerFields(TypedDict):
    """A container's ID and its names in the runtime. A field is None if it is absent or unknown."""

    container: str | None
    container_name: str | None
    image: str | None
    pod: str | None
    namespace: str | None


NO_CONTAINER = ContainerFields(
    container=None, container_name=None, image=None, pod=None, namespace=None
)


def short_name(fields: Mapping[str, Any]) -> str:
    """A container's name, or else the beginning of its ID; empty for none."""
    return fields.get("container_name") or (fields.get("container") or "")[:SHORT_ID]


def pod_name(fields: Mapping[str, Any]) -> str:
    """`NAMESPACE/POD`; empty outside Kubernetes."""
    return "/".join(filter(None, (fields.get("namespace"), fields.get("pod"))))


def in_words(fields: Mapping[str, Any]) -> str:
    """`web (nginx:1.27, pod shop/web-0)`, without the unknown parts; empty outside a container."""
    pod = pod_name(fields)
    about = ", ".join(filter(None, (fields.get("image"), pod and f"pod {pod}")))
    return short_name(fields) + (f" ({about})" if about else "")


def placed(sentence: str, fields: Mapping[str, Any]) -> str:
    """Append a process's container, if it has one, to a sentence about the process."""
    container = in_words(fields)
    return f"{sentence}; in the container {container}" if container else sentence
