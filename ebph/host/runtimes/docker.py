"""Docker, which has a file for each container."""

from ebph.host.runtimes.store import Store, field, health_command, text, words
from ebph.model.workloads.containers import Description, Names


def parse_config(container: object) -> Description | None:
    """Parse a config.v2.json. Under Kubernetes the names are taken from its labels."""
    config, labels = field(container, "Config"), field(container, "Config", "Labels")
    if not (name := text(container, "Name")):
        return None
    pod = text(labels, "io.kubernetes.pod.name")
    names = Names(
        (pod and text(labels, "io.kubernetes.container.name")) or name.removeprefix("/"),
        text(config, "Image"),
        pod,
        text(labels, "io.kubernetes.pod.namespace"),
    )
    check = health_command(field(config, "Healthcheck"), words(field(config, "Shell")))
    # The builder names each step's image by its ID, and nothing else marks its containers.
    is_managed = pod or text(labels, "com.docker.compose.service")
    is_build_step = (names.image or "").startswith("sha256:") and not is_managed
    return Description(names, None if pod else [check] if check else [], is_build_step)


def describe(store: Store, container: str) -> Description | None:
    """A container's details, if the store is Docker's and has the container."""
    return parse_config(store.load(f"containers/{container}/config.v2.json"))
