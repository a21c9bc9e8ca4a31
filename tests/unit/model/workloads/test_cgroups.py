"""What a cgroup's path says, in the layouts of each runtime."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.workloads.cgroups import Placement, containers_in, place_of

ID, OTHER_ID = "a1" * 32, "b2" * 32
POD = "pod5f0c1a2b_7d3e_4c1f_9a55_0123456789ab"
TASK = "c3" * 16


@pytest.mark.parametrize(
    ("cgroup", "container"),
    [
        (f"/docker/{ID}", ID),
        (f"/system.slice/docker-{ID}.scope", ID),
        (f"/system.slice/containerd.service/system.slice:docker:{ID}", ID),
        (f"/machine.slice/libpod-{ID}.scope/container", ID),
        (f"/machine.slice/machine-libpod_pod_{OTHER_ID}.slice/libpod-{ID}.scope", ID),
        (f"/libpod_parent/libpod-{ID}", ID),
        (f"/system.slice/web.service/libpod-payload-{ID}", ID),
        (f"/kubepods/burstable/{POD}/{ID}", ID),
        (f"/kubepods/{POD}/crio-{ID}", ID),
        (f"/kubepods.slice/kubepods-{POD}.slice/crio-{ID}.scope/container", ID),
        (f"/kubepods.slice/kubepods-{POD}.slice/cri-containerd-{ID}.scope", ID),
        (f"/kubepods-besteffort-pod12_ab.slice:cri-containerd:{ID}", ID),
        (f"/system.slice/k3s.service/kubepods-burstable-{POD}.slice:cri-containerd:{ID}", ID),
        (f"/system.slice/nerdctl-{ID}.scope", ID),
        (f"/k8s.io/{ID}", ID),
        (f"/ecs/{TASK}/{ID}", ID),
        (f"/ecs/{TASK}/{TASK}-2495160603", f"{TASK}-2495160603"),
        ("/lxc/101/ns/system.slice/ssh.service", "101"),
        ("/lxc.payload.web/init.scope", "web"),
        ("/lxc.payload.my-conmon", "my-conmon"),
        ("/lxc.payload/web", "web"),
        ("/garden/6f265890-5165-7fab-6b52-18d1", "6f265890-5165-7fab-6b52-18d1"),
        ("/machine.slice/systemd-nspawn@web.service/payload/init.scope", "web"),
        (r"/machine.slice/machine-my\x2dweb.scope/payload", "my-web"),
        (r"/machine.slice/machine-lxc\x2d1234\x2dweb.scope/libvirt", "web"),
        ("/machine/web.libvirt-lxc", "web"),
        (f"/kubepods.slice/kubepods-{POD}.slice/crio-conmon-{ID}.scope", None),
        (f"/kubepods/{POD}/crio-conmon-{ID}", None),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
        (f"/machine.slice/machine-libpod_pod_{ID}.slice", None),
        ("/system.slice/web.service/runtime", None),
        ("/lxc", None),
        ("/lxc.monitor/101", None),
        ("/lxc.monitor.web", None),
        ("/system.slice/app.service/lxc/101", None),
        ("/machine.slice/systemd-nspawn@web.service/supervisor", None),
        (r"/machine.slice/machine-qemu\x2d1\x2dweb.scope/libvirt/emulator", None),
    ],
)
def test_every_layout(cgroup, container):
    assert list(containers_in(cgroup)) == ([container] if container else [])
    place = place_of(cgroup, lambda _: True)
    assert (place.name if place and place.kind == "container" else None) == container


@given(st.lists(st.sampled_from(["lxc", "payload", "lxc.payload.", ID, ""]) | st.text()))
def test_any_path_yields_only_its_own_parts(parts):
    assert all(it and it in "/".join(parts) for it in containers_in("/".join(parts)))


@pytest.mark.parametrize(
    ("cgroup", "place"),
    [
        ("/", None),
        ("/init.scope", None),
        ("/system.slice/nginx.service/workers", ("unit", "nginx.service")),
        ("/system.slice/system-getty.slice/getty@tty1.service", ("unit", "getty@.service")),
        ("/user.slice/user-7.slice/session-c2.scope", ("login", "session-c2.scope")),
        ("/user.slice/user-7.slice/user@7.service/a.slice/a.service", ("unit", "a.service", 7)),
        ("/user.slice/user-7.slice/user@7.service/init.scope", ("login", "user@7.service", 7)),
        (f"/user@7.service/user.slice/libpod-{ID}.scope/container", ("container", ID, 7)),
        (f"/user@7.service/user.slice/libpod-conmon-{ID}.scope", ("login", "user@7.service", 7)),
        (f"/system.slice/docker-{ID}.scope/system.slice/a.service", ("container", ID)),
        (f"/docker/{ID}/docker/{OTHER_ID}", ("container", ID)),
        ("/lxc.payload.web/init.scope", ("container", "web")),
        (f"/system.slice/{ID}-2b170170d53f0e61.service", ("unit", "podman-healthcheck@.service")),
        (f"/system.slice/{ID}.service", ("unit", "podman-healthcheck@.service")),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
        ("/machine.slice/machine-a.scope/payload/system.slice/nginx.service", None),
    ],
)
def test_places(cgroup, place):
    assert place_of(cgroup) == (place and Placement(*place))


def test_a_runtime_of_root_may_keep_containers_in_its_unit():
    unit = "/system.slice/runtime.service"
    cgroup = f"{unit}/kubepods-pod1_2.slice:cri-containerd:{ID}"
    assert place_of(cgroup, lambda path: path == unit) == Placement("container", ID)
    assert place_of(cgroup) == Placement("unit", "runtime.service")


@given(
    st.sampled_from(["/a.service", "/session-1.scope", "/a.scope", f"/docker/{ID}"]),
    st.lists(st.sampled_from(["b.service", "session-1.scope", OTHER_ID, ".."]) | st.text()),
)
def test_nothing_below_a_delegated_cgroup_changes_its_place(cgroup, below):
    assert place_of("/".join([cgroup, *below]), lambda _: False) == place_of(cgroup)


@given(st.lists(st.sampled_from(["b.service", "user@0.service", OTHER_ID, ".."]) | st.text()))
def test_whatever_is_below_a_users_manager_is_that_users(below):
    assert place_of("/".join(["/user@7.service", *below]), lambda _: True).user == 7
