"""Secrets are masked in each usual form, and nothing else is touched."""

import asyncio
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.daemon.outputs.masks import Masks
from ebph.errors import UsageError
from ebph.masking import Masker
from ebph.settings.fields import Settings

MASKER = Masker()
# Each § is a secret, and nothing else in the line is.
FORMS = r"""
app --password=§ --verbose
app --password § --verbose
app -password § next
app --db-pass § --client-secret=§ --api-key § --apiKey=§ --auth-token §
app --password1=§ --key §
java -Djavax.net.ssl.keyStorePassword=§ -jar app.jar
env PGPASSWORD=§ MYSQL_PWD=§ AWS_SECRET_ACCESS_KEY=§ SECRET_KEY_BASE=§ STRIPE_KEY=§ psql
docker run -e DB_PASS=§ --env=GITHUB_TOKEN=§ -p 80:80 image
kubectl create secret generic db --from-literal=password=§
mount -o user=alice,password=§,vers=3 //host/share /mnt
app 'Server=db;User Id=sa;Pwd=§;Encrypt=true'
psql 'host=db password=§ user=alice'
psql postgres://alice:§@db:5432/app
app --broker=redis://:§@cache/0 amqp://a:§@one,amqp://a:§@two
sqlplus scott/§
git clone https://§@example.org/repo.git
git clone https://x-access-token:§@example.org/repo.git
app 'alice:§@tcp(db:3306)/app'
curl 'https://example.org/a?user=1&access_token=§&page=2'
curl 'https://example.org/a?key=§&sig=§&x=1'
curl -H 'Authorization: Bearer §' example.org
curl -H 'authorization:Basic §' -H 'X-Api-Key: §' -H 'Cookie: §' example.org
wget '--header=PRIVATE-TOKEN: §' example.org
git -c 'http.extraHeader=Authorization: Basic §' fetch
curl -d '{"user": "alice", "password": "§", "n": 1}' example.org
curl -d '{"token":"§","n":1}' example.org
curl -u alice:§ example.org
/usr/bin/curl -sSu alice:§ -ualice:§ --user alice:§ --proxy-user=bob:§ example.org
smbclient -U alice%§ //host/share
mysql -u root -p§ app
mysqladmin -u root password §
lftp -u me,§ host
sudo -u mysql /usr/bin/mysqldump -p§ app
sshpass -p § ssh -p 22 host
docker login -u alice -p § registry
redis-cli -h cache -a § ping
redis-cli config set requirepass §
aws configure set aws_secret_access_key §
ldapsearch -x -w § -b dc=example
openssl rsa -passin § -in a.pem
unzip -P § a.zip
htpasswd -b /etc/users alice §
/usr/bin/htpasswd -nbB -C 10 alice §
sh -c 'htpasswd -cb users alice § 2>/dev/null; ls'
mosquitto_passwd -b users alice §
openssl passwd -6 §
mkpasswd -m sha-512 §
rabbitmqctl add_user alice §
doveadm pw -p §
psql -c "alter user alice password '§'"
mysql -e "create user a identified by '§'"
sh -c 'TOKEN=§ run --password §; mkdir -p a && mysql -p§ | tee -p log'
sh -c 'curl -H "Authorization: Bearer §" example.org'
sh -c 'export PASSWORD="§"; run'
ssh host 'cd /;mysql -p§'
""".strip().splitlines()
HARMLESS = r"""
mkdir -p /a/b
ssh -p 22 -i key -o PasswordAuthentication=no git@host
cp -pr a b
sudo -u mysql mkdir -pv a
mysql -u root -p app
docker run --name mysql -p3306:3306 --user 1000:1000 -u 0:0 app:1@sha256:abc
app --password-file /run/a --password-stdin b --token-file=/run/c PASSWORD_FILE=/run/d
psql --no-password app --password --host db
sort --key 2,2 --key=3n -u a:b
curl --key client.pem -u alice http://host:8080/a/@b?page=1&keyboard=2 'http://[::1]:80/@'
git clone ssh://git@host/repo.git
env PWD=/root OLDPWD=/ AUTHOR=alice max_tokens=5 passes=2 bypass=1 run
grep password /etc/passwd
passwd alice
htpasswd -c /etc/users alice
openssl passwd -6 -stdin
echo hello | sudo tee /etc/motd
app.service ran /usr/bin/mkpasswd and /usr/bin/htpasswd, which it never did in 2 days
kubectl get secret db
cannot read /etc/passwd: Permission denied
nginx: worker process
""".strip().splitlines()

secrets = st.from_regex(r"Zq[0-9A-Za-z]{3,12}", fullmatch=True)
hostile = st.lists(
    st.sampled_from([*"'\"\\ =:@&?;,\n-", "password", "://", "mysql", "-p", "sh", "-c", "a", "..."])
    | st.text(max_size=2),
    max_size=30,
).map("".join)
seeded = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize("form", FORMS)
def test_a_usual_form_loses_its_secret_and_nothing_else(form):
    line, expected = form.replace("§", "hunter2"), form.replace("§", "***")
    assert MASKER.text(line) == expected
    assert MASKER.arguments(shlex.split(line)) == shlex.split(expected)


@pytest.mark.parametrize(
    "form",
    [
        "echo § | chpasswd",
        "echo -n § | sudo -S id",
        "printf %s § | docker login --password-stdin",
        "wpa_passphrase home §",
        "exec htpasswd -b users alice §",
    ],
)
def test_a_secret_is_known_by_its_place_and_masked_only_once(form):
    masked = form.replace("§", "***")
    assert MASKER.text(form.replace("§", "hunter2")) == masked
    assert MASKER.text(f"{masked}, which it never did") == f"{masked}, which it never did"


@pytest.mark.parametrize("line", HARMLESS)
def test_what_is_no_secret_stays(line):
    assert MASKER.text(line) == line
    assert MASKER.arguments(line.split()) == line.split()


@seeded
@given(st.sampled_from(FORMS), secrets, st.integers(0, 3))
def test_a_secret_is_found_within_any_shells(form, secret, shells):
    words = shlex.split(form.replace("§", secret))
    for _ in range(shells):
        words = ["sh", "-c", shlex.join(words)]
    assert "Zq" not in str(MASKER.arguments(words)) + MASKER.text(shlex.join(words))


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_found_in_a_title_and_before_any_cut(form):
    whole = "\0".join(shlex.split(form.replace("§", "ZZZZZZ")))
    assert "Z" not in MASKER.text("srv: " + whole.replace("\0", " "))
    for length in range(len(whole)):
        words = (whole[:length] + "...").split("\0")
        if not form.startswith("app 'alice:"):  # without its @, that is any two names
            assert "Z" not in MASKER.text(shlex.join(words))
            assert MASKER.arguments(words)[-1].endswith("...")


@seeded
@given(st.sampled_from(["--password=", "TOKEN=", "-p", "Authorization: "]), hostile)
def test_a_secret_may_have_any_characters(start, middle):
    words = ["mysql", f"{start}Zq{middle}Zq", "last"]
    assert MASKER.arguments(words)[:2] == ["mysql", f"{start}***"]
    assert "Zq" not in MASKER.text(shlex.join(words))


@pytest.mark.parametrize("password", ["a@b", "a/b", "a:b", "a#b?c", "a%20b&c"])
def test_a_password_in_a_url_need_not_be_escaped(password):
    assert MASKER.text(f"db://alice:{password}@host/x") == "db://alice:***@host/x"


def test_a_token_is_known_by_its_shape():
    tokens = "ghp_" + "a" * 36, "AKIA" + "A" * 16, "eyJhbGciOiJ9.eyJzdWIi.c2ln"
    assert MASKER.arguments(["app", *tokens]) == ["app", "***", "***", "***"]


@seeded
@given(hostile)
def test_masking_only_takes_away(text):
    rest = iter(text)
    assert all(each in rest for each in MASKER.text(text).replace("*", ""))


@seeded
@given(hostile)
def test_text_that_passes_the_quick_check_has_nothing_to_mask(text):
    if not MASKER.may_mask(text):
        assert MASKER.arguments(["sh", "-c", text])[2] == text


def test_a_flood_of_texts_that_are_slow_to_mask_omits_only_those():
    masks, hard = Masks([]), "--pass Zq " + "'a " * 300
    events = ({"cmdline": f"{count} {hard}", "reason": f"{count} calls"} for count in range(10**4))
    for event in events:
        masked = masks.for_event(event)
        assert (masked["reason"], "Zq" in masked["cmdline"]) == (event["reason"], False)
        if masked["cmdline"] == "***...":
            break
    assert masked["cmdline"] == "***..."
    assert asyncio.run(masks.for_reply(event))["cmdline"] == event["cmdline"].replace("Zq", "***")


def test_the_setting_adds_names_and_shapes():
    masker = Masker(Settings().changed({"redact": "--code, *_DSN, corp-*"}).redact)
    line = "app --code § --code=§ my_dsn=§ 'https://h/?a_dsn=§&b=1' % id=% --coder x"
    expected = line.replace("§", "***").replace("%", "***")
    assert masker.text(line.replace("§", "1234").replace("%", "CORP-a/b==")) == expected


@pytest.mark.parametrize("value", ["*", "(a+)+b", "a" * 65, ["a"] * 101, [1], ["a\n"]], ids=repr)
def test_the_setting_has_limits(value):
    with pytest.raises(UsageError):
        Settings().changed({"redact": value})


@pytest.mark.parametrize(
    "piece",
    ["a", "aA", "a=", "://a:", "a:", "'", '"\\', "eyJ-", "sk-", 'a="', "password ", "mysql"],
)
def test_hostile_text_takes_no_time_that_grows_with_its_square(piece):
    """This is a hundred times a real text, where such a rule would take minutes."""
    assert Masker(["*a*a*a*a*a*b"]).text("@ " + piece * (100_000 // len(piece)))
