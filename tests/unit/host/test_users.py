"""Names from a passwd file."""

from ebph.host.users import parse_passwd, user_name


def test_only_the_first_real_line_of_a_uid_names_it():
    text = "#old:x:5:5\n+nis::6:6\nbroken\nalice:x:5:5::/:/bin/sh\nalias:x:5:5\n"
    assert parse_passwd(text) == {"5": ("alice", "/")}


def test_a_uid_without_a_name_is_its_number():
    assert (user_name(0), user_name(2**31 + 7)) == ("root", str(2**31 + 7))
