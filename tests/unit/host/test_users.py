"""Names from a passwd file."""

from ebph.host.users import User, is_real, parse_passwd, user_name


def test_only_the_first_real_line_of_a_uid_names_it():
    text = "#old:x:5:5\n+nis::6:6\nbroken\nalice:x:5:5::/:/bin/sh\nalias:x:5:5\n"
    assert parse_passwd(text) == {"5": ("alice", "/", "/bin/sh")}


def test_a_uid_without_a_name_is_its_number():
    assert (user_name(0), user_name(2**31 + 7)) == ("root", str(2**31 + 7))


def test_a_system_account_is_real_only_with_a_shell_and_a_home_like_a_persons():
    assert is_real(990, User("pull", "/home/pull", "/bin/sh"))
    assert not is_real(990, User("app", "/home/app", "/usr/sbin/nologin"))
    assert not is_real(990, User("postgres", "/var/lib/postgresql", "/bin/bash"))
