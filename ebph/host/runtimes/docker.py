"""Docker, which has a file for each container."""

from ebph.host.runtimes.store import Store, field, health_command, text, words
from ebph.model.workloads.containers import Description, Names, workload_name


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
    # The builder names each step's image by its ID, and turns its health check off.
    is_unchecked = field(config, "Healthcheck", "Test") == ["NONE"]
    is_managed = pod or text(labels, "com.docker.compose.service")
    is_build_step = (names.image or "").startswith("sha256:") and is_unchecked and not is_managed
    return Description(names, None if pod else [check] if check else [], is_build_step)


def describe(store: Store, container: str) -> Description | None:
    """A container's details, if the store is Docker's and has the container."""
    container_config = store.load(f"containers/{container}/config.v2.json")
    found = parse_config(container_config)
    if not found or found.is_build_step or workload_name(found.names.image):
        return found
    tags = store.load(f"image/{text(container_config, 'Driver')}/repositories.json")
    tag = tag_of(tags, text(container_config, "Image"))
    return found._replace(names=found.names._replace(image=tag or found.names.image))


def tag_of(tags: object, image_id: str | None) -> str | None:
    """The first name of an image, from the content of a repositories.json."""
    repositories = field(tags, "Repositories")
    for names in repositories.values() if isinstance(repositories, dict) and image_id else ():
        for name, its_id in names.items() if isinstance(names, dict) else ():
            if its_id == image_id:
                return text({"name": name}, "name")
    return None
