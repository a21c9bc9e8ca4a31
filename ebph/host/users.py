"""The names of users."""


def user_name(uid: int) -> str:
    """A user's name from /etc/passwd, or else the number. A directory service could hang."""
    try:
        with open("/etc/passwd", errors="replace") as users:
            rows = (line.split(":") for line in users)
            return next(row[0] for row in rows if row[2:3] == [str(uid)])
    except (OSError, StopIteration):
        return str(uid)
