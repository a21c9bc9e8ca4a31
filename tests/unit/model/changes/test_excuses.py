"""The rules that need users, units or phases, which the live tests cannot have on any machine."""

import stat

import pytest
from hypothesis import given

from ebph.model.baselines import signs
from ebph.model.baselines.access import KINDS, Access
from ebph.model.changes import excuses
from ebph.model.changes.cases import Account, Activity, Caller, Case, Habits, Inode, Place, Settings
from ebph.model.changes.configuration import mentions_in
from ebph.model.changes.ownership import account_in
from ebph.model.changes.phases import Phase
from tests.accesses import (
    FOLDER,
    PRIVATE,
    PUBLIC,
    covers,
    histories,
    mkdir,
    read,
    shown,
    taught,
    write,
)

OLD, NEW, NOW = 0.0, 90.0, 100.0
ALICE, BOB = 1000, 1001
ACCOUNTS = {
    0: Account("root", "/root"),
    ALICE: Account("alice", "/home/alice"),
    BOB: Account("bob", "/home/bob"),
}
ORDERED = Phase(0, "", is_ordered=True, is_watched=True, last_order=0, settles=NOW)
TEACHING = Phase(0, "", True, True, 0, NOW, teaches_until=NOW, teaches=set(KINDS))
PROGRAM = stat.S_IFREG | 0o755


def place(path, mode=PUBLIC, owner=0, changed=OLD, owned_from=99):
    folders = [
        Inode(FOLDER, owner if at >= owned_from else 0, OLD) for at in range(path.count("/") - 1)
    ]
    return Place(path, (*folders, Inode(mode, owner, changed)), "root")


def settings(path, text, changed=OLD, package=None):
    return Settings(
        place(path, changed=changed)._replace(package=package), mentions_in(text.encode())
    )


def action(baseline, access, *files, caller=None, owned_from=99, changed=OLD, **more):
    access = access._replace(account=account_in(access.object, access.owner, ACCOUNTS))
    caller = caller or Caller("/usr/sbin/server")
    if not excuses.may_be_excused(access, caller.program):
        return None
    where = place(access.object, access.mode, access.owner, changed, owned_from)
    case = Case(
        access,
        NOW,
        NOW,
        Habits(baseline),
        Activity({0}),
        caller,
        place=where,
        accounts=ACCOUNTS,
        **more,
    )
    excuse = excuses.by_place(case) or excuses.by_settings(case, list(files))
    return excuse and excuse.action


def keys_of(owner, name="authorized_keys", **facts):
    return read(
        f"{ACCOUNTS[owner].home}/.ssh/{name}", PRIVATE, **{"owner": owner, "user": owner} | facts
    )


@pytest.mark.parametrize("known", [0, ALICE])
def test_a_new_users_keys_are_read_as_anothers_were(known):
    sshd = taught([keys_of(known)])
    assert action(sshd, keys_of(BOB)) == "learn"
    assert action(sshd, keys_of(BOB, user=0)) is action(sshd, keys_of(BOB, "id_rsa")) is None


def test_a_pattern_with_user_covers_real_users_only():
    baseline = taught([])
    baseline.add("read", "/home/{user}/.ssh/authorized_keys", 0)
    assert covers(baseline, keys_of(BOB, account="bob"))
    assert not covers(baseline, read("/home/nosuch/.ssh/authorized_keys", PRIVATE))
    assert not covers(baseline, read("/home/{user}/.ssh/authorized_keys", PRIVATE))


def test_a_first_mail_may_make_a_mailbox_but_nothing_else_in_a_home():
    postfix, as_bob = taught([write("/home/alice/Maildir/new/1")]), {"owner": BOB, "user": BOB}
    for access in (mkdir("/home/bob/Maildir"), write("/home/bob/Maildir/tmp/x", created=True)):
        assert action(postfix, access._replace(**as_bob), owned_from=1) == "ignore"
    for path in ("/home/bob/notes.txt", "/home/bob/.forward", "/home/bob/Maildir/a.sh"):
        assert action(postfix, write(path, created=True, **as_bob), owned_from=1) is None


def test_a_folder_that_a_unit_declares_is_its_own_before_it_has_written_there():
    data = write("/var/lib/app/a.db", created=True)
    assert action(taught([]), data, declared=("/var/lib/app",)) == "ignore"
    assert action(taught([]), data, declared=("/var/lib/ap",)) is None


def test_what_a_unit_names_is_expected_in_any_phase():
    kill = Access("run", "/usr/bin/kill", mode=PROGRAM)
    assert action(taught([]), kill, caller=Caller(is_command=True)) == "explain"


def test_a_jobs_rare_program_needs_settings_that_root_has_not_changed():
    client, hook = Access("run", "/usr/bin/client", mode=PROGRAM), "postrotate\n client flush\n"

    def given_hook(path="/etc/rotate.d/a", phase=ORDERED, **facts):
        return action(taught([]), client, settings(path, hook, **facts), phase=phase)

    assert given_hook() == given_hook(changed=NEW, package="a") == "explain"
    assert given_hook(changed=NEW) is given_hook(phase=None) is given_hook("/etc/services") is None


def test_changed_settings_explain_roots_key_and_port_only_in_a_server_and_never_a_door():
    site = settings("/etc/web/a.conf", "listen 8443; key /srv/a.key; file /etc/shadow", NEW)
    port, key = Access("listen", "tcp 0.0.0.0:8443"), read("/srv/a.key", PRIVATE)
    server = taught([Access("listen", "tcp 0.0.0.0:80")])
    assert action(server, port, site) == action(server, key, site) == "explain"
    assert action(taught([]), port, site) is action(taught([]), key, site) is None
    assert action(server, read("/etc/shadow", PRIVATE), site) is None
    assert action(server, port, site, caller=Caller("/usr/sbin/sshd"), phase=TEACHING) is None


def test_settings_that_a_root_service_may_write_explain_nothing_and_spoil_a_phase():
    site, port = (
        settings("/srv/web/a.conf", "listen 8443", NEW),
        Access("listen", "tcp 0.0.0.0:8443"),
    )
    server = taught([Access("listen", "tcp 0.0.0.0:80"), write("/srv/web/a.conf")])
    assert action(server, port, site) is action(server, port, site, phase=TEACHING) is None
    assert action(server, port, phase=TEACHING) == "phase"


def test_a_client_cannot_make_up_a_command_from_the_words_of_settings():
    action_file, shell = (
        settings("/etc/ban/a.conf", "ban = ip route add <ip>"),
        Access("run", "/usr/bin/dash", mode=PROGRAM),
    )

    def ran(command, listener="/run/ban.sock", user=0):
        caller = Caller(shell.object, ("sh", "-c", command), has_clients=True)
        return action(
            taught([Access("listen", listener)]),
            shell._replace(user=user),
            action_file,
            caller=caller,
        )

    assert ran("ip route add 192.0.2.1") == "allow"
    assert ran("ip route; id; uname") is ran("ip route add", user=33) is None
    assert ran("ip route add", "tcp 0.0.0.0:80") is None


def test_a_reload_does_not_open_the_folders_and_peers_in_old_settings_to_clients():
    site = settings("/etc/web/a.conf", "alias /srv/files/; key /srv/a.key; proxy 127.0.0.1:81")
    serving = {"caller": Caller("/usr/sbin/server", has_clients=True)}
    key = read("/srv/a.key", PRIVATE)
    assert action(taught([]), key, site, phase=TEACHING, **serving) == "phase"
    assert action(taught([]), key, site, phase=ORDERED, **serving) is None
    for access in (read("/srv/files/a.csv", PRIVATE), Access("connect", "tcp 127.0.0.1:81")):
        assert action(taught([]), access, site, phase=TEACHING, **serving) is None


def test_sshd_as_a_person_is_that_persons_session():
    sshd, as_bob = {"caller": Caller("/usr/lib/sshd-session")}, {"owner": BOB, "user": BOB}
    assert action(taught([]), write("/srv/in/a.csv", **as_bob), **sshd) == "ignore"
    assert action(taught([]), write("/srv/in/a.csv"), **sshd) is None
    assert action(taught([]), write("/srv/in/a.csv", **as_bob)) is None
    assert action(taught([]), keys_of(BOB, "id_rsa"), **sshd) is None


@pytest.mark.parametrize(
    ("command", "is_plain"),
    [
        ("/usr/sbin/sendmail -t -i ", True),
        ("id", False),
        ("/bin/a; b", False),
        ("/bin/a $(b)", False),
        ("/bin/a\nb", False),
    ],
)
def test_a_shell_that_only_starts_one_program_is_medium(command, is_plain):
    assert signs.starts_one_program(["sh", "-c", "--", command]) == is_plain
    severity = signs.severity_of(Access("run", "/usr/bin/dash", starts_one_program=is_plain))
    assert severity == ("medium" if is_plain else "high")


def test_a_job_that_began_as_root_may_come_back_to_root():
    def came_back(began_as_root, **caller):
        activity, access = Activity({0}, began_as_root), Access("privilege", "root")
        case = Case(access, NOW, NOW, Habits(taught([])), activity, Caller(**caller), ORDERED)
        return excuses.by_settings(case, [])

    assert came_back(True).action == "lower"
    assert came_back(False) is came_back(True, has_clients=True) is None


def test_a_private_file_that_hints_at_a_secret_is_not_explained_by_its_neighbours():
    baseline = taught([read("/etc/app/a.conf")])
    assert action(baseline, read("/etc/app/b.conf", PRIVATE), changed=NEW) == "explain"
    assert action(baseline, read("/etc/app/creds.conf", PRIVATE), changed=NEW) is None


@given(histories)
def test_a_client_gets_no_program_peer_or_secret_from_a_phase(history):
    for access in history:
        if access.kind not in ("read", "write") or signs.severity_of(access) == "high":
            caller = Caller("/usr/sbin/server", has_clients=True)
            assert action(taught([]), access, caller=caller, phase=TEACHING) is None


@pytest.mark.parametrize(
    ("accesses", "entries"),
    [
        ([read("/etc/tls/privkey5.pem", PRIVATE)], ["/etc/tls/privkey{n}.pem"]),
        ([keys_of(BOB, account="bob")], ["/home/{user}/.ssh/authorized_keys"]),
        ([write("/srv/out/a.csv", created=True)], ["/srv/out/*.csv"]),
        ([read("/srv/in/a.csv", PRIVATE)], ["/srv/in/a.csv"]),
        ([read(f"/srv/in/{it}.csv", PRIVATE) for it in "ab"], ["/srv/in/*.csv {private}"]),
        (
            [mkdir("/srv/db/amber"), write("/srv/db/amber/a.ibd")],
            ["/srv/db/**/*.ibd", "/srv/db/**/*/"],
        ),
        (
            [read(f"/srv/in/{it}.conf", PRIVATE) for it in "ab"],
            ["/srv/in/a.conf", "/srv/in/b.conf"],
        ),
        ([write("/tmp/a.csv", created=True)], ["/tmp/a.csv"]),
        ([write("/srv/out/a.php", created=True)], ["/srv/out/a.php"]),
        (
            [write("/home/bob/.ssh/authorized_keys", account="bob")],
            ["/home/bob/.ssh/authorized_keys"],
        ),
    ],
)
def test_accept_adds_the_narrowest_pattern_for_the_repeats(accesses, entries):
    baseline = taught([])
    assert not any([covers(baseline, it) for it in accesses])  # noqa: C419
    baseline.accept([Access(*it[:2]) for it in accesses], 4.0, widens=True)
    assert shown(baseline, accesses[0].kind) == entries
    assert all(covers(baseline, it) for it in accesses)


def test_a_servers_phase_teaches_again_once_root_has_edited_its_settings_or_its_unit():
    helper = Access("run", "/usr/bin/helper", mode=PROGRAM)
    server = taught([Access("listen", "tcp 0.0.0.0:80")])

    def after_editing(path, baseline=server, changed=NEW, phase=ORDERED, **more):
        return action(baseline, helper, settings(path, "a = b", changed), phase=phase, **more)

    path, unit = "/etc/web/a.conf", "/etc/systemd/system/web.service.d/a.conf"
    assert after_editing(path) == after_editing(unit) == "explain"
    assert after_editing(path, changed=OLD) is after_editing(path, phase=None) is None
    assert after_editing("/etc/passwd") is after_editing(path, taught([])) is None
    assert after_editing(path, caller=Caller(has_clients=True)) is None


def test_changed_settings_may_name_a_socket_without_its_folder():
    site = settings("/etc/mail/a.conf", "milter = unix:signer/signer.sock", NEW)
    signer, other = (
        Access("connect", f"/var/spool/signer/{it}.sock", user=33) for it in ("signer", "b")
    )
    assert (action(taught([]), signer, site), action(taught([]), other, site)) == ("explain", None)


def test_a_new_secret_is_only_doubtful_if_root_opened_it_to_a_group_alone():
    def reading(path, mode, changed=NEW):
        return action(
            taught([]), read(path, stat.S_IFREG | mode, owner=0, user=33), changed=changed
        )

    assert reading("/etc/shop/db.env", 0o640) == "doubt"
    assert reading("/etc/shop/db.env", 0o644) is reading("/etc/shop/db.env", 0o640, OLD) is None
    assert reading("/etc/shadow", 0o640) is None


def test_listing_a_closed_folder_is_low_for_its_owner_unless_it_holds_keys():
    def listing(path, user=BOB):
        return action(taught([]), read(path, stat.S_IFDIR | 0o700, owner=BOB, user=user))

    assert listing("/home/bob") == "lower"
    assert listing("/home/bob", user=0) is listing("/home/bob/.ssh") is None


def test_it_may_read_back_settings_that_it_is_known_to_write_in_its_own_folder():
    baseline = taught([write("/srv/db/a.ibd")])
    export = read("/srv/db/a.cfg", PRIVATE, owner=33, user=33)
    assert action(baseline, export, owned_from=1, changed=NEW) is None
    baseline.add("write", "/srv/db/*.cfg", 0)
    assert action(baseline, export, owned_from=1, changed=NEW) == "ignore"


def test_a_root_service_that_is_started_through_its_control_socket_may_run_a_shell():
    def in_phase(listener, user=0):
        shell = Access("run", "/usr/bin/dash", mode=PROGRAM, user=user)
        baseline = taught([Access("listen", listener)])
        return action(baseline, shell, caller=Caller(has_clients=True), phase=ORDERED)

    assert in_phase("/run/ban.sock") == "allow"
    assert in_phase("/run/ban.sock", user=33) is in_phase("tcp 0.0.0.0:80") is None


def test_a_queue_file_with_its_state_in_execute_bits_is_data_unless_anyone_may_run_it():
    def writing(mode):
        entry = write("/srv/queue/3/A1", mode=stat.S_IFREG | mode, owner=33, user=33)
        return action(taught([write("/srv/queue/a.pid")]), entry, owned_from=1, changed=NEW)

    assert (writing(0o710), writing(0o711)) == ("ignore", None)


def test_a_job_may_clear_others_private_files_out_of_a_shared_folder():
    session = write("/var/lib/app/sessions/a", mode=PRIVATE, owner=33, removed=True)
    in_shared = session._replace(shared_folder=True)
    assert action(taught([]), in_shared, phase=ORDERED) == "lower"
    assert action(taught([]), in_shared) is action(taught([]), session, phase=ORDERED) is None


def test_settings_that_it_wrote_spoil_a_phase_even_if_they_are_gone():
    baseline, peer = taught([]), Access("connect", "tcp 127.0.0.1:81")
    assert action(baseline, peer, phase=TEACHING) == "phase"
    baseline.depart(write("/var/lib/app/app.ini"), NEW)
    assert action(baseline, peer, phase=TEACHING) is None
